"""Checks every dispatch against the rules."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import polars as pl

from tuiprof.analysis.rules.base import WARNINGS, Limits, Rule
from tuiprof.analysis.rules.cycles import BAD_TIMESTAMPS, CLOCK_MISMATCH, ZERO_ACTIVE_CYCLES
from tuiprof.analysis.rules.dead import DEAD_COUNTER
from tuiprof.analysis.rules.device import DEVICE_SPEC
from tuiprof.analysis.rules.inspection import Inspection
from tuiprof.analysis.rules.notices import NOTICES, diagnostics, notices
from tuiprof.analysis.rules.overlap import OVERLAPPING_DISPATCHES
from tuiprof.analysis.rules.passes import PASS_MISMATCH
from tuiprof.analysis.rules.peers import DURATION_OUTLIER, UNSTABLE_COUNTER
from tuiprof.analysis.rules.ranges import OUT_OF_RANGE
from tuiprof.analysis.rules.waves import WAVE_COUNT_MISMATCH
from tuiprof.analysis.study import Study
from tuiprof.model import schema
from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.profile import SEVERITIES
from tuiprof.model.progress import checkpoint
from tuiprof.model.settings import settings_path

__all__ = ["RULES", "SEVERITY", "WARNINGS", "all_warnings", "require_rules", "suspect_rows"]

# Causes come before their symptoms, since a rule does not see the values that an earlier one found faulty.
RULES = {
    rule.id: rule
    for rule in (
        DEAD_COUNTER, BAD_TIMESTAMPS, ZERO_ACTIVE_CYCLES, DEVICE_SPEC, OVERLAPPING_DISPATCHES, CLOCK_MISMATCH,
        WAVE_COUNT_MISMATCH, PASS_MISMATCH, OUT_OF_RANGE, UNSTABLE_COUNTER, DURATION_OUTLIER,
    )
}  # fmt: skip
SEVERITY = pl.col("severity").cast(pl.Enum(SEVERITIES))


def all_warnings(study: Study) -> pl.DataFrame:
    """For the whole profile, whatever is selected. A dispatch has at most one row for each rule."""
    return study.remember("warnings", lambda: _find(study))


def suspect_rows(study: Study, rules: Sequence[str] = (), faults: bool = True) -> pl.Series:
    """The dispatches that break one of `rules` or, with `faults`, have a measurement fault."""
    require_rules(study, rules, "exclude a rule's dispatches")
    wanted = pl.col("rule").is_in(pl.Series(rules, dtype=pl.String).implode()) | (pl.col("fault") & faults)
    return all_warnings(study).filter(wanted)["row"].drop_nulls().unique()


def require_rules(study: Study, ids: Iterable[str], operation: str) -> None:
    if unknown := [id for id in ids if id not in RULES and id not in NOTICES]:
        known = sorted({*RULES, *NOTICES, *(one.rule for one in diagnostics(study))})
        for id in unknown:
            if id not in known:
                advice = suggestion(id, known, f"The rules are {', '.join(known)}.")
                raise TuiprofError(operation, f"there is no rule '{id}'", advice)


def _find(study: Study) -> pl.DataFrame:
    require_rules(study, study.settings.ignore, "ignore a rule")
    limits = _limits(study)
    seen, found = Inspection(study), [notices(study)]
    for done, rule in enumerate(RULES.values() if study.dispatch_count else ()):
        checkpoint("Checking the measurements", done, len(RULES))
        if parts := [part for part in rule.find(seen, limits[rule.id]) if part.height]:
            warnings = _one_for_each_dispatch(pl.concat(map(_conformed, parts)))
            fault = (pl.col("severity") != "info") & rule.fault
            found.append(warnings := warnings.with_columns(rule=pl.lit(rule.id), fault=fault))
            seen.distrust(warnings.filter("fault"))
            if rule is ZERO_ACTIVE_CYCLES:
                seen.set_aside(warnings)
    ignored = pl.Series(study.settings.ignore, dtype=pl.String).implode()
    return pl.concat(map(_conformed, found)).filter(~pl.col("rule").is_in(ignored))


def _conformed(warnings: pl.DataFrame) -> pl.DataFrame:
    return schema.conform(warnings, WARNINGS)


def _one_for_each_dispatch(warnings: pl.DataFrame) -> pl.DataFrame:
    """Keeps the first of the gravest messages, and all the doubts."""
    overall, single = warnings.filter(pl.col("row").is_null()), warnings.drop_nulls("row")
    if not single["row"].is_unique().all():
        groups = single.sort(SEVERITY, descending=True, maintain_order=True).group_by("row", maintain_order=True)
        single = groups.agg(pl.exclude("doubts").first(), pl.col("doubts").explode().unique(maintain_order=True))
    return pl.concat([overall.unique(maintain_order=True), _conformed(single.sort("row"))])


def _limits(study: Study) -> dict[str, Limits]:
    """Each rule's thresholds, with the user's changes."""
    for id, changes in study.settings.thresholds.items():
        if id not in RULES:
            advice = suggestion(id, RULES, f"Those with thresholds are among {', '.join(RULES)}.")
            raise TuiprofError("use the thresholds in", f"there is no rule '{id}'", advice, settings_path())
        _check_thresholds(RULES[id], changes)
    return {id: {**rule.thresholds, **study.settings.thresholds.get(id, {})} for id, rule in RULES.items()}


def _check_thresholds(rule: Rule, changes: Limits) -> None:
    for name, figure in changes.items():
        if name not in rule.thresholds:
            advice = suggestion(name, rule.thresholds, f"It has {', '.join(rule.thresholds) or 'none'}.")
            raise TuiprofError("use the thresholds in", f"{rule.id} has no threshold '{name}'", advice, settings_path())
        if not 0 <= figure < math.inf:
            cause = f"{name} of {rule.id} is {figure}"
            raise TuiprofError("use the thresholds in", cause, "Give a number that is 0 or more.", settings_path())
