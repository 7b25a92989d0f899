"""The warnings that concern a selection."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.rules import all_warnings
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.model.profile import SEVERITIES
from tuiprof.model.selection import Selection


def warnings(study: Study, selection: Selection) -> pl.DataFrame:
    """Worst first. Those about the whole profile are always included."""
    rows = selected(study, selection, ["row"])["row"]
    found = all_warnings(study).filter(pl.col("row").is_null() | pl.col("row").is_in(rows.implode()))
    severity = pl.col("severity").cast(pl.Enum(SEVERITIES))
    found = found.sort(severity, "rule", "row", descending=[True, False, False], maintain_order=True)
    return found.drop("row").with_columns(study.short_name())


def warning_counts(study: Study, dispatches: pl.DataFrame) -> pl.DataFrame:
    """Adds to dispatches with a `row` the number of their `warnings` above info, and whether they are `suspect`."""
    serious = all_warnings(study).filter(pl.col("severity") != "info")
    counts = serious.group_by("row").agg(warnings=pl.len().cast(pl.Int64), suspect=pl.col("fault").any())
    dispatches = dispatches.join(counts, "row", "left", maintain_order="left")
    return dispatches.with_columns(pl.col("warnings").fill_null(0), pl.col("suspect").fill_null(False))


def marked_metrics(study: Study, selection: Selection) -> dict[str, str]:
    """The rule that puts each doubtful metric in doubt, by metric id."""
    return {}
