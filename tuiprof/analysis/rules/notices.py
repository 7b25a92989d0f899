"""What was noticed while reading files and checking samples, as warnings."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.rules.affected import metrics_needing
from tuiprof.analysis.rules.base import WARNINGS
from tuiprof.analysis.rules.wording import listed
from tuiprof.analysis.study import Study
from tuiprof.model.profile import Diagnostic
from tuiprof.model.schema import DISPATCH_KEY
from tuiprof.model.units import counted

# Listed so that settings can name them even when a profile has none.
NOTICES = (
    "ambiguous-gpu", "bad-cell", "blank-column", "damaged-file", "halved-registers", "idle-units", "missing-pass",
    "missing-rank", "multiplexed", "no-samples", "profiler-message", "program-output", "sample-inconsistent",
    "truncated-file", "unattributed-samples", "unknown-opcode", "unreadable-file", "whole-graphs",
)  # fmt: skip


def diagnostics(study: Study) -> tuple[Diagnostic, ...]:
    from tuiprof.analysis.samples.checks import sample_diagnostics  # samples are selected, and selections use rules

    return (*study.profile.diagnostics, *sample_diagnostics(study))


def notices(study: Study) -> pl.DataFrame:
    rows = [
        (one.rule, one.severity, one.run, one.rank, one.dispatch_id, _message(study, one), list(one.counters))
        for one in diagnostics(study)
    ]
    fields = ("rule", "severity", *DISPATCH_KEY, "message", "doubts")
    found = pl.DataFrame(rows, {name: WARNINGS[name] for name in fields}, orient="row").with_columns(fault=False)
    if found["dispatch_id"].count():
        dispatches = study.columns(["row", *DISPATCH_KEY, "kernel"]).unique(DISPATCH_KEY, keep="first")
        found = found.join(dispatches, DISPATCH_KEY, "left", maintain_order="left")
    return found


def _message(study: Study, diagnostic: Diagnostic) -> str:
    lost = metrics_needing(study, diagnostic.counters) if diagnostic.counters else []
    if not lost:
        return diagnostic.message
    names = list(dict.fromkeys(study.scope.metrics[id].name for id in lost))
    return f"{diagnostic.message.rstrip('.')}. This affects {counted(len(names), 'metric')}: {listed(names)}"
