"""The Hotspots pane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from tuiprof.analysis.hotspots import hotspots
from tuiprof.report.columns import Column, columns
from tuiprof.tui.view import Context, View


@dataclass(frozen=True)
class HotspotsView(View):
    pane = "Hotspots"

    def command(self, context: Context) -> list[str]:
        return ["hotspots"]

    def table(self, context: Context) -> pl.DataFrame:
        return hotspots(context.study, context.selection)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return columns(table, *table.columns[:6])
