"""Time by kernel."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from tuiprof.analysis.evaluate import needed, pool
from tuiprof.analysis.metrics import metric_formulas
from tuiprof.analysis.selecting import selected, selected_rows
from tuiprof.analysis.study import Study
from tuiprof.analysis.warnings import warning_counts
from tuiprof.expr.compile import divide
from tuiprof.model.errors import TuiprofError
from tuiprof.model.schema import LAUNCH_SHAPE, PROCESS_KEY
from tuiprof.model.selection import Selection

GROUPINGS = {
    "kernel": ("kernel",),
    "shape": ("kernel", *LAUNCH_SHAPE),
    "rank": ("kernel", *PROCESS_KEY),
    "gpu": ("kernel", "gpu"),
    "operator": ("operator",),
}
_FIGURES = ("calls", "total_ns", "mean_ns", "median_ns", "min_ns", "max_ns", "pct", "warnings", "timed")


def kernels(study: Study, selection: Selection, by: str = "kernel", metrics: Sequence[str] = ()) -> pl.DataFrame:
    """Longest first. `timed` is the number of calls that have a duration."""
    if by not in GROUPINGS:
        raise TuiprofError("group kernels", f"'{by}' is no grouping", f"Use {', '.join(GROUPINGS)}.")
    keys, formulas = GROUPINGS[by], metric_formulas(study, metrics)
    dispatches = warning_counts(study, selected(study, selection, ["row", "duration_ns", *keys]))
    duration = pl.col("duration_ns")
    table = dispatches.group_by(keys, maintain_order=True).agg(
        calls=pl.len().cast(pl.Int64),
        timed=duration.count().cast(pl.Int64),
        total_ns=duration.sum(),
        median_ns=duration.median(),
        min_ns=duration.min(),
        max_ns=duration.max(),
        warnings=pl.col("warnings").sum(),
    )
    if formulas:
        values = pool(selected(study, selection, [*keys, *needed(formulas.values())]), formulas, keys)
        table = table.hstack(values.drop(keys).get_columns())
    table = _with_summaries(study, selection, table, keys)
    total = pl.when(pl.col("timed") > 0).then("total_ns")
    table = table.with_columns(total, mean_ns=divide(total, pl.col("timed")), pct=100 * divide(total, total.sum()))
    names = [pl.col(keys[0]), *([study.short_name()] if keys[0] == "kernel" else []), *map(pl.col, keys[1:])]
    table = table.select(*names, pl.selectors.by_name(*_FIGURES, *formulas))
    return table.sort("total_ns", "calls", descending=True, nulls_last=True, maintain_order=True)


def _with_summaries(study: Study, selection: Selection, table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Adds the kernels that are known only from a summary file."""
    rows = study.profile.totals.with_columns(dispatch_id=pl.lit(None, pl.Int64))
    totals = selected_rows(study, selection, rows).with_columns(timed="calls", warnings=0).collect()
    if totals.is_empty():
        return table
    both = pl.concat([table, totals], how="diagonal_relaxed").select(pl.selectors.by_name(*table.columns))
    sums, extremes = ("calls", "timed", "total_ns", "warnings"), ("min_ns", "max_ns")
    unsummable = pl.exclude(*keys, *sums, *extremes)
    return both.group_by(keys, maintain_order=True).agg(
        pl.col(sums).sum(), pl.min("min_ns"), pl.max("max_ns"), pl.when(pl.len() == 1).then(unsummable.first())
    )
