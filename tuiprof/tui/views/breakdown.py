"""The Timeline pane's tables: where the time went, and the idle gaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl
from rich.console import RenderableType

from tuiprof.analysis.narrowing import only_process
from tuiprof.analysis.time.breakdown import breakdown
from tuiprof.analysis.time.caveats import COLLECT_TRACE, caveats, no_timeline, unrecorded
from tuiprof.analysis.time.focus import gpu_times
from tuiprof.analysis.time.gaps import gaps
from tuiprof.model.selection import Selection
from tuiprof.report.columns import Column, Row
from tuiprof.report.time import breakdown_columns, category_detail, gap_columns, gap_detail
from tuiprof.tui.view import Context, Cursor, Move, View
from tuiprof.tui.views.timeline import TimelineView, TimeView


@dataclass(frozen=True)
class BreakdownView(TimeView):
    by: str = "category"
    timeline: TimelineView = field(default_factory=TimelineView)  # to which `v` comes round again

    def title(self) -> str:
        return "breakdown" if self.by == "category" else f"breakdown by {self.by}"

    def command(self, context: Context) -> list[str]:
        return ["breakdown", *(() if self.by == "category" else ("--by", self.by))]

    def table(self, context: Context) -> pl.DataFrame:
        return breakdown(context.study, context.selection, self.by)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return breakdown_columns(table)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        return next(iter(caveats(context.study, context.selection)), "")

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType:
        noted, lacking = caveats(context.study, context.selection), unrecorded(context.study, context.selection)
        notes = [*noted[1:], *lacking, COLLECT_TRACE] if noted or lacking else []
        return category_detail(cursor.row, notes)

    def open(self, context: Context, row: Row) -> Move:
        selection = self.only(context, row)
        if row["category"] == "idle":
            return Move(GapsView(self.timeline), selection)
        if row["category"] in ("kernel", "communication"):
            return Move("Kernels", selection)
        return Move(replace(self.timeline, host=row["category"] in ("api", "overlap")), selection)

    def next_view(self, context: Context) -> View:
        if no_timeline(context.study, context.selection):
            return self.timeline
        if self.by == "category" and len(gpu_times(context.study, context.selection)) > 1:
            return replace(self, by="gpu")
        return GapsView(self.timeline)

    def only(self, context: Context, row: Row) -> Selection | None:
        if "gpu" not in row:
            return None
        selection = only_process(context.study, context.selection, row)
        return selection if row["gpu"] is None else replace(selection, gpus=(row["gpu"],))


@dataclass(frozen=True)
class GapsView(TimeView):
    timeline: TimelineView = field(default_factory=TimelineView)

    def title(self) -> str:
        return "idle gaps"

    def command(self, context: Context) -> list[str]:
        return ["gaps"]

    def table(self, context: Context) -> pl.DataFrame:
        return gaps(context.study, context.selection)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return gap_columns(context.study, table)

    def empty(self, context: Context) -> str:
        return "The GPU was never idle." if gpu_times(context.study, context.selection) else super().empty(context)

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        return gap_detail(context.study, cursor.row) if cursor.row else None

    def open(self, context: Context, row: Row) -> Move:
        return Move(self.timeline.around(context, row))

    def next_view(self, context: Context) -> View:
        return self.timeline
