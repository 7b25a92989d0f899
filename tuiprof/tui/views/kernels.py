"""The Kernels pane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from tuiprof.analysis.kernels import kernels
from tuiprof.analysis.narrowing import only_group, without_group
from tuiprof.analysis.overview import process_counts
from tuiprof.model.selection import Selection
from tuiprof.model.units import plain
from tuiprof.report.columns import Column, Row
from tuiprof.report.tables import kernel_columns
from tuiprof.tui.view import Context, Cursor, Move, View
from tuiprof.tui.views.dispatches import NO_DISPATCHES, DispatchesView, metric_options


@dataclass(frozen=True)
class KernelsView(View):
    pane = "Kernels"
    by: str = "kernel"

    def title(self) -> str:
        return "" if self.by == "kernel" else f"by {self.by}"

    def command(self, context: Context) -> list[str]:
        return ["kernels", *(("--by", self.by) if self.title() else ()), *metric_options(context)]

    def table(self, context: Context) -> pl.DataFrame:
        return kernels(context.study, context.selection, self.by, context.metric_columns)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return kernel_columns(context.study, table, context.metric_columns)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        calls, timed = table.select("calls", "timed").sum().row(0)
        return f"Times leave out {calls - timed:,} of {calls:,} calls, which have no usable duration" * (timed < calls)

    def empty(self, context: Context) -> str:
        return super().empty(context) if context.selection else NO_DISPATCHES

    def marked(self, row: Row) -> str | None:
        return "warning" if row["warnings"] else None

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        return Text(plain(cursor.row.get("kernel", ""))) if cursor.row else None

    def open(self, context: Context, row: Row) -> Move:
        return Move(DispatchesView(), self.only(context, row))

    def next_view(self, context: Context) -> View:
        study = context.study
        present = study.columns(["operator", "gpu"])
        groupings = {
            "kernel": True,
            "shape": True,
            "operator": present["operator"].count() > 0,
            "gpu": present["gpu"].n_unique() > 1,
            "rank": process_counts(study) != (1, 1),
        }
        cycle = [by for by, useful in groupings.items() if useful or by == self.by]
        return KernelsView(cycle[(cycle.index(self.by) + 1) % len(cycle)])

    def only(self, context: Context, row: Row) -> Selection:
        return only_group(context.study, context.selection, row)

    def without(self, context: Context, row: Row) -> Move:
        return Move(selection=without_group(context.selection, row))
