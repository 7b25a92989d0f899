"""Metrics over a selection."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from tuiprof.analysis.evaluate import needed, pool, summarise
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.expr.compile import divide, finite
from tuiprof.expr.tree import Node
from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.selection import Selection

FIELDS = (
    "id", "section", "name", "unit", "value", "mean", "min", "max",
    "peak", "pct_of_peak", "valid", "excluded", "reason", "above_peak",
)  # fmt: skip


def metrics(study: Study, selection: Selection) -> pl.DataFrame:
    return study.remember(("metrics", selection), lambda: _metrics(study, selection))


def metric_formulas(study: Study, ids: Iterable[str]) -> dict[str, Node]:
    """By metric id or counter name; `all` stands for every metric."""
    scope = study.scope
    formulas: dict[str, Node] = {}
    for wanted in ids:
        if wanted != "all" and wanted not in study.catalog.metrics and wanted not in scope.counters:
            advice = suggestion(wanted, [*scope.metrics, *scope.counters], "`tuiprof metrics` lists the ids.")
            raise TuiprofError("compute", f"there is no metric '{wanted}'", advice)
        formulas |= {id: scope.named(id) for id in (scope.metrics if wanted == "all" else (wanted,))}
    return formulas


def _metrics(study: Study, selection: Selection) -> pl.DataFrame:
    listed = study.scope.metrics.values()
    formulas = metric_formulas(study, ["all"])
    peaks = {metric.id: peak for metric in listed if (peak := study.scope.peak(metric))}
    dispatches = selected(study, selection, needed([*formulas.values(), *peaks.values()]))
    peak_values = pool(dispatches, peaks).row(0, named=True) if peaks else {}
    described = pl.DataFrame(
        [(metric.section, metric.name, metric.unit, peak_values.get(metric.id)) for metric in listed],
        {"section": pl.String, "name": pl.String, "unit": pl.String, "peak": pl.Float64},
        orient="row",
    )
    table = summarise(dispatches, formulas).hstack(described)
    table = table.with_columns(pct_of_peak=finite(100 * divide(pl.col("value"), pl.col("peak"))))
    return table.with_columns(above_peak=(pl.col("pct_of_peak") > 100 + 1e-6).fill_null(False)).select(FIELDS)
