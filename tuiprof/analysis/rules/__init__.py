"""Checks every dispatch against the rules."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.model import schema
from tuiprof.model.errors import TuiprofError, suggestion

# `row` is the dispatch's position in the study. A `fault` is one of measurement, not merely slow execution.
WARNINGS: schema.Schema = {
    "rule": pl.String,
    "severity": pl.String,
    "run": pl.String,
    "rank": pl.String,
    "dispatch_id": pl.Int64,
    "kernel": pl.String,
    "message": pl.String,
    "fault": pl.Boolean,
    "row": pl.UInt32,
}
RULES = ("zero-active-cycles", "bad-timestamps")


def all_warnings(study: Study) -> pl.DataFrame:
    """For the whole profile, whatever is selected."""
    return study.remember("warnings", lambda: _find(study))


def suspect_rows(study: Study, rules: Sequence[str] = (), faults: bool = True) -> pl.Series:
    """The dispatches that break one of `rules` or, with `faults`, have a measurement fault."""
    for rule in rules:
        if rule not in RULES:
            raise TuiprofError("exclude", f"there is no rule '{rule}'", suggestion(rule, RULES))
    wanted = pl.col("rule").is_in(pl.Series(rules, dtype=pl.String).implode()) | (pl.col("fault") & faults)
    return all_warnings(study).filter(wanted)["row"].drop_nulls().unique()


def _find(study: Study) -> pl.DataFrame:
    cycles = [name for name in ("GRBM_GUI_ACTIVE",) if name in study.profile.counters]
    dispatches = study.columns(["row", *schema.DISPATCH_KEY, "kernel", "time_fault", *cycles])
    checks = {"bad-timestamps": pl.col("time_fault") + ", so rates over time leave this dispatch out"}
    if cycles:
        message = "GRBM_GUI_ACTIVE is 0 although the kernel ran, so utilisations leave this dispatch out"
        checks["zero-active-cycles"] = pl.when(pl.col("GRBM_GUI_ACTIVE") == 0).then(pl.lit(message))
    found = [
        dispatches.with_columns(rule=pl.lit(rule), severity=pl.lit("error"), message=message, fault=True).drop_nulls(
            "message"
        )
        for rule, message in checks.items()
    ]
    noticed = [
        (d.rule, d.severity, d.run, d.rank, d.dispatch_id, None, d.message, False, None)
        for d in study.profile.diagnostics
    ]
    return pl.concat(
        [*(schema.conform(f, WARNINGS) for f in found), pl.DataFrame(noticed, dict(WARNINGS), orient="row")]
    )
