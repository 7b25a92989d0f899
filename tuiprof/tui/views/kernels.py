"""The Kernels pane."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl
from rich.console import RenderableType

from tuiprof.analysis.kernels import kernels, useful_groupings
from tuiprof.analysis.narrowing import only_group, without_group
from tuiprof.analysis.ranks import has_several_ranks
from tuiprof.analysis.time.ranges import ANY_RANGE
from tuiprof.model.selection import Selection
from tuiprof.report.columns import Column, Row
from tuiprof.report.kernel_summary import kernel_summary
from tuiprof.report.kernels import group_detail, kernel_columns
from tuiprof.report.ranks import job_note
from tuiprof.tui.view import Context, Cursor, Move, View, action, after
from tuiprof.tui.views.charts import FindingsView
from tuiprof.tui.views.dispatches import NO_DISPATCHES, DispatchesView, gravest_warning, metric_options
from tuiprof.tui.views.ranks import RanksView


@dataclass(frozen=True)
class KernelsView(View):
    pane = "Kernels"
    by: str = "kernel"

    def idle_keys(self, context: Context) -> Collection[str]:
        return () if has_several_ranks(context.study) else ("show_ranks",)

    def title(self) -> str:
        return "" if self.by == "kernel" else f"by {self.by}"

    def command(self, context: Context) -> list[str]:
        grouping = ("--by", self.by) if self.title() else ()
        return ["kernels", *grouping, *(["--bound"] if _has_counters(context) else []), *metric_options(context)]

    def table(self, context: Context) -> pl.DataFrame:
        return kernels(context.study, context.selection, self.by, context.metric_columns, _has_counters(context))

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return kernel_columns(context.study, table, context.metric_columns)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        if self.by == "kernel" and (job := job_note(context.study, context.selection)):
            return f"{job}; r lists the ranks"
        if self.by == "range" and round(table["pct"].sum()) > 100:
            return "A dispatch counts in every range around it, so shares overlap"
        calls, timed = table.select("calls", "timed").sum().row(0)
        if timed < calls and self.by != "range":
            return f"Times leave out {calls - timed:,} of {calls:,} calls, which have no usable duration"
        return ""

    def empty(self, context: Context) -> str:
        return super().empty(context) if context.selection else NO_DISPATCHES

    def marked(self, row: Row) -> str | None:
        return gravest_warning(row)

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        if not (row := cursor.row):
            return None
        describe = kernel_summary if "kernel" in row else group_detail
        return describe(context.study, self.only(context, row), width, height)

    def open(self, context: Context, row: Row) -> Move:
        return Move(DispatchesView() if "kernel" in row else KernelsView(), self.only(context, row))

    def next_view(self, context: Context) -> View:
        if self.by == "kernel" and has_several_ranks(context.study):
            return RanksView(then=KernelsView("rank"))
        return KernelsView(after(self.by, useful_groupings(context.study)))

    def only(self, context: Context, row: Row) -> Selection:
        if self.by == "range" and row["range"] is None:
            return context.selection + Selection(excluded_ranges=(ANY_RANGE,))
        return only_group(context.study, context.selection, row)

    def without(self, context: Context, row: Row) -> Move:
        if self.by == "range" and row["range"] is None:
            return Move(selection=replace(context.selection, ranges=(ANY_RANGE,)))
        return Move(selection=without_group(context.selection, row))

    @action("w", "why")
    def why_this_kernel(self, context: Context, cursor: Cursor) -> Move | None:
        """Show what limits this kernel."""
        return Move(FindingsView(), self.only(context, cursor.row)) if cursor.row else None

    @action("r", "ranks")
    def show_ranks(self, context: Context, cursor: Cursor) -> Move:
        """Show which rank lags."""
        if not has_several_ranks(context.study):
            return Move(message="This profile has one rank. Open the folder that holds those of the whole job.")
        return Move(RanksView(then=KernelsView("rank")))


def _has_counters(context: Context) -> bool:
    return bool(context.study.profile.counters)
