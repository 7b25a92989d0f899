"""What limits each kernel, with the evidence and one thing to try."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.findings.checks import CHECKS, READINGS
from tuiprof.analysis.findings.launches import LIMIT, usual_launches
from tuiprof.analysis.findings.loads import LATENCY, LOADS, MIXED, with_bounds
from tuiprof.analysis.findings.trust import withheld, without_suspects
from tuiprof.analysis.findings.wording import in_nvidia_words
from tuiprof.analysis.samples.findings import stall_findings
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.expr.compile import known_sum
from tuiprof.model.progress import checkpoint
from tuiprof.model.schema import DISPATCH_KEY, conform
from tuiprof.model.selection import Selection

OURS = "tuiprof"
_FOUND = {**dict.fromkeys(("finding", "kernel", "evidence", "advice", "metric", "credit"), pl.String), "tier": pl.Int32}
_CAUSE, _BOUND, _STALL, _ASIDE, _BORROWED = range(5)
_RUNTIME_HELPER = "__amd_rocclr_"  # not the user's to change


def findings(study: Study, selection: Selection) -> pl.DataFrame:
    """The longest kernel first; within it the flaws that bear on its bound, then the bound, then the rest."""
    return study.remember(("findings", selection), lambda: _findings(study, selection))


def findings_left_out(study: Study, selection: Selection) -> str:
    return withheld(study, selection, (*LOADS, *READINGS, LIMIT))


def kernel_readings(study: Study, selection: Selection) -> pl.DataFrame:
    """All that the findings rest on, for each kernel that has a sound dispatch."""

    def read() -> pl.DataFrame:
        checkpoint("Diagnosing kernels")
        measured = with_bounds(study, selection, ["kernel"], READINGS)
        return measured.join(usual_launches(study, without_suspects(study, selection)), "kernel", maintain_order="left")

    return study.remember(("kernel readings", selection), read)


def _findings(study: Study, selection: Selection) -> pl.DataFrame:
    kernels = kernel_readings(study, selection)
    stalls = stall_findings(study, without_suspects(study, selection)).with_columns(credit=pl.lit(OURS), tier=_STALL)
    found = [_diagnose(study, kernels), conform(stalls, _FOUND), conform(_profilers_advice(study, selection), _FOUND)]
    groups = selected(study, selection, ["kernel", "duration_ns"]).group_by("kernel", maintain_order=True)
    times = groups.agg(total_ns=known_sum("duration_ns")).with_row_index("appears")
    table = pl.concat(found).join(times, "kernel", "left", maintain_order="left")
    table = table.sort(-pl.col("total_ns"), "appears", "kernel", "tier", nulls_last=True, maintain_order=True)
    return table.select("finding", "kernel", study.short_name(), "evidence", "advice", "metric", "credit", "total_ns")


def _diagnose(study: Study, kernels: pl.DataFrame) -> pl.DataFrame:
    rows = []
    translate = in_nvidia_words if study.vendor.is_nvidia else str
    for row in kernels.with_columns(**{check.finding: check.applies for check in CHECKS}).iter_rows(named=True):
        for check in CHECKS:
            if not row[check.finding] or (check.burdens is not None and row["kernel"].startswith(_RUNTIME_HELPER)):
                continue
            bears_on_bound = row["bound"] in (None, LATENCY, MIXED, *(check.burdens or ()))
            tier = _BOUND if check.burdens is None else _CAUSE if bears_on_bound else _ASIDE
            metric, evidence, advice = check.describe(row)
            rows.append((check.finding, row["kernel"], translate(evidence), translate(advice), metric, OURS, tier))
    return pl.DataFrame(rows, _FOUND, orient="row")


def _profilers_advice(study: Study, selection: Selection) -> pl.DataFrame:
    """Each of the profiler's own rules once for a kernel, as worded for the longest dispatch that it concerns."""
    advice = study.profile.advice.collect()
    if advice.is_empty():
        return pl.DataFrame(schema=_FOUND)
    dispatches = selected(study, without_suspects(study, selection), [*DISPATCH_KEY, "kernel", "duration_ns"])
    advice = advice.join(dispatches, DISPATCH_KEY, maintain_order="left")
    advice = advice.sort("duration_ns", "speedup_pct", descending=True, nulls_last=True, maintain_order=True)
    advice = advice.unique(["kernel", "rule"], keep="first", maintain_order=True)
    advice = advice.sort("speedup_pct", descending=True, nulls_last=True, maintain_order=True)
    # The evidence runs to the first sentence with a figure, since a rule may open with a definition.
    parts = pl.col("text").str.extract_groups(r"(?s)^(?P<lead>(?:\D*\d)?.*?)(?:\.\s+(?P<rest>[A-Z].*)|\.?)$").struct
    gain = pl.format("Estimated speedup {}%. ", pl.col("speedup_pct").round().cast(pl.Int64, strict=False))
    return advice.select(
        finding="rule",
        kernel="kernel",
        evidence=gain.fill_null("") + parts["lead"],
        advice=parts["rest"].fill_null(""),
        credit="credit",
        tier=pl.lit(_BORROWED, pl.Int32),
    )
