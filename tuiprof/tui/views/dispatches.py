"""The Dispatches pane."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl
from rich.console import RenderableType

from tuiprof.analysis.dispatches import dispatches
from tuiprof.analysis.narrowing import only_dispatch, without_dispatch
from tuiprof.analysis.samples.attribution import has_samples
from tuiprof.model.selection import Selection
from tuiprof.report.columns import Column, Row
from tuiprof.report.kernel_summary import kernel_summary
from tuiprof.report.tables import dispatch_columns
from tuiprof.tui.view import Context, Cursor, Move, View, action
from tuiprof.tui.views.charts import FindingsView
from tuiprof.tui.views.metrics import MetricsView

NO_DISPATCHES = "This profile lists no dispatches. Record them with\n\n  rocprofv3 --kernel-trace -- ./your_program"


def gravest_warning(row: Row) -> str | None:
    return "error" if row["suspect"] else "warning" if row["warnings"] else None


def metric_options(context: Context) -> list[str]:
    return [word for id in context.metric_columns for word in ("--metric", id)]


@dataclass(frozen=True)
class DispatchesView(View):
    pane = "Dispatches"
    counters: bool = False

    def idle_keys(self, context: Context) -> Collection[str]:
        return () if context.study.profile.counters else ("next_view", "counters_of_dispatch")

    def title(self) -> str:
        return "with counters" if self.counters else ""

    def command(self, context: Context) -> list[str]:
        return ["dispatches", *(["--counters"] if self.counters else []), *metric_options(context)]

    def table(self, context: Context) -> pl.DataFrame:
        return dispatches(context.study, context.selection, self.counters, context.metric_columns)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        counters = context.study.profile.counters if self.counters else ()
        return dispatch_columns(context.study, table, list(dict.fromkeys((*context.metric_columns, *counters))))

    def empty(self, context: Context) -> str:
        return super().empty(context) if context.study.dispatch_count else NO_DISPATCHES

    def marked(self, row: Row) -> str | None:
        return gravest_warning(row)

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        return kernel_summary(context.study, self.only(context, cursor.row), width, height) if cursor.row else None

    def open(self, context: Context, row: Row) -> Move:
        only_samples = not context.study.profile.counters and has_samples(context.study)
        return Move("Hotspots" if only_samples else "Metrics", self.only(context, row))

    def next_view(self, context: Context) -> View | None:
        return DispatchesView(not self.counters) if context.study.profile.counters else None

    def only(self, context: Context, row: Row) -> Selection:
        return only_dispatch(context.study, context.selection, row)

    def without(self, context: Context, row: Row) -> Move:
        return Move(selection=without_dispatch(context.study, context.selection, row))

    @action("w", "why")
    def why_this_dispatch(self, context: Context, cursor: Cursor) -> Move | None:
        """Show what limits this dispatch."""
        return Move(FindingsView(), self.only(context, cursor.row)) if cursor.row else None

    @action("r", "raw")
    def counters_of_dispatch(self, context: Context, cursor: Cursor) -> Move | None:
        """List the raw counters of this dispatch."""
        return Move(MetricsView(counters=True), self.only(context, cursor.row)) if cursor.row else None
