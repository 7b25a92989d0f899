"""The Dispatches pane."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from rich.console import RenderableType

from tuiprof.analysis.narrowing import only_dispatch, without_dispatch
from tuiprof.analysis.samples.attribution import has_samples
from tuiprof.model.selection import Selection
from tuiprof.queries.kernels import Dispatches
from tuiprof.report.columns import Row
from tuiprof.report.kernel_detail import kernel_summary
from tuiprof.tui.view import Context, Cursor, Move, View, action
from tuiprof.tui.views.charts import FindingsView
from tuiprof.tui.views.metrics import MetricsView
from tuiprof.tui.views.timeline import launch_in_timeline


def worst_warning(row: Row) -> str | None:
    return "error" if row["suspect"] else "warning" if row["warnings"] else None


@dataclass(frozen=True)
class DispatchesView(View):
    pane = "Dispatches"
    counters: bool = False

    def name(self) -> str:
        return "with counters" if self.counters else "dispatches"

    def idle_keys(self, context: Context) -> Collection[str]:
        return () if context.study.profile.counters else ("counters_of_dispatch",)

    def title(self) -> str:
        return "with counters" if self.counters else ""

    def query(self, context: Context) -> Dispatches:
        return Dispatches(context.metric_columns, self.counters)

    def marked(self, row: Row) -> str | None:
        return worst_warning(row)

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        return kernel_summary(context.study, self.only(context, cursor.row), width, height) if cursor.row else None

    def open(self, context: Context, row: Row) -> Move:
        only_samples = not context.study.profile.counters and has_samples(context.study)
        return Move("Hotspots" if only_samples else "Metrics", self.only(context, row))

    def only(self, context: Context, row: Row) -> Selection:
        return only_dispatch(context.study, context.selection, row)

    def without(self, context: Context, row: Row) -> Move:
        return Move(selection=without_dispatch(context.study, context.selection, row))

    @action("w", "why")
    def why_this_dispatch(self, context: Context, cursor: Cursor) -> Move | None:
        """Show what limits this dispatch."""
        return Move(FindingsView(), self.only(context, cursor.row)) if cursor.row else None

    @action("t", "timeline")
    def show_launch(self, context: Context, cursor: Cursor) -> Move | None:
        """Show the launch in the timeline."""
        return launch_in_timeline(context, cursor.row) if cursor.row else None

    @action("a", "raw")
    def counters_of_dispatch(self, context: Context, cursor: Cursor) -> Move | None:
        """List the raw counters of this dispatch."""
        return Move(MetricsView(counters=True), self.only(context, cursor.row)) if cursor.row else None
