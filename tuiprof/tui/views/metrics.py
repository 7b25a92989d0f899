"""The Metrics pane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from tuiprof.analysis.metrics import metrics
from tuiprof.report.columns import Column, columns
from tuiprof.tui.view import Context, View


@dataclass(frozen=True)
class MetricsView(View):
    pane = "Metrics"

    def command(self, context: Context) -> list[str]:
        return ["metrics"]

    def table(self, context: Context) -> pl.DataFrame:
        return metrics(context.study, context.selection)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return columns(table, *table.columns[:6])
