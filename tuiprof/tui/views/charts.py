"""The views of the Metrics pane that interpret its numbers: findings, roofline, memory chart and L2 channels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl
from rich.console import RenderableType

from tuiprof.analysis.charts.channels import channels
from tuiprof.analysis.charts.memory_flow import memory_caveat, memory_flow
from tuiprof.analysis.charts.roofline import LEVELS, precisions_in_use, roofline, roofline_caveat
from tuiprof.analysis.findings import OURS, findings, findings_left_out
from tuiprof.analysis.findings.sound import included_doubts
from tuiprof.analysis.narrowing import only_dispatch, only_group, without_dispatch, without_group
from tuiprof.model.selection import Selection
from tuiprof.report.channels import channel_chart, channel_columns, no_channels
from tuiprof.report.columns import Column, Row
from tuiprof.report.findings import finding_columns, findings_in_full, no_findings
from tuiprof.report.memory_chart import has_traffic, memory_chart, memory_columns, no_traffic
from tuiprof.report.roofline import no_roofline, placed, roofline_chart, roofline_columns
from tuiprof.tui.view import Context, Cursor, Move, View, action, after
from tuiprof.tui.views.explanation import ExplanationView


@dataclass(frozen=True)
class _Interpretation(View):
    pane = "Metrics"

    def next_view(self, context: Context) -> View | str:
        place = [type(view) for view in CHART_VIEWS].index(type(self))
        return CHART_VIEWS[place + 1] if place + 1 < len(CHART_VIEWS) else self.pane


@dataclass(frozen=True)
class FindingsView(_Interpretation):
    def title(self) -> str:
        return "findings"

    def command(self, context: Context) -> list[str]:
        return ["findings"]

    def table(self, context: Context) -> pl.DataFrame:
        return findings(context.study, context.selection)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return finding_columns(table)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        return findings_left_out(context.study, context.selection)

    def empty(self, context: Context) -> str:
        return no_findings(context.study, context.selection)

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        return findings_in_full(cursor.table.slice(cursor.index, 1)) if cursor.row else None

    def open(self, context: Context, row: Row) -> Move:
        kernel = self.only(context, row)
        if row["metric"]:
            return Move(ExplanationView(id=row["metric"]), kernel)
        return Move("Hotspots" if row["credit"] == OURS else self.pane, kernel)

    def only(self, context: Context, row: Row) -> Selection:
        return only_group(context.study, context.selection, row)

    def without(self, context: Context, row: Row) -> Move:
        return Move(selection=without_group(context.selection, row))


@dataclass(frozen=True)
class RooflineView(_Interpretation):
    layout = "chart"
    finding_rows = ("next_precision", "next_memory_level")
    precision: str = "float"
    level: str = "hbm"
    by: str = "kernel"

    def title(self) -> str:
        return f"roofline, {self.precision} over {self.level.upper()}"

    def command(self, context: Context) -> list[str]:
        return ["roofline", "--precision", self.precision, "--level", self.level, "--by", self.by]

    def table(self, context: Context) -> pl.DataFrame:
        table = roofline(context.study, context.selection, self.precision, self.level, self.by)
        return table if placed(table).height else table.clear()

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return roofline_columns(table)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        return roofline_caveat(context.study, context.selection, self.precision, self.level)

    def empty(self, context: Context) -> str:
        return no_roofline(context.study, context.selection, self.precision, self.level)

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        return roofline_chart(cursor.table, cursor.row, width, height) if placed(cursor.table).height else None

    def first_row(self, context: Context, table: pl.DataFrame) -> int:
        return table["reason"].is_null().arg_max() or 0

    def open(self, context: Context, row: Row) -> Move:
        return Move(FindingsView(), self.only(context, row))

    def only(self, context: Context, row: Row) -> Selection:
        return (only_group if self.by == "kernel" else only_dispatch)(context.study, context.selection, row)

    def without(self, context: Context, row: Row) -> Move:
        if self.by == "kernel":
            return Move(selection=without_group(context.selection, row))
        return Move(selection=without_dispatch(context.study, context.selection, row))

    @action("p", "precision")
    def next_precision(self, context: Context, cursor: Cursor) -> Move:
        """Count the operations of the next precision."""
        precision = after(self.precision, precisions_in_use(context.study, context.selection))
        return Move(replace(self, precision=precision), cursor=cursor.index, deeper=False)

    @action("m", "memory")
    def next_memory_level(self, context: Context, cursor: Cursor) -> Move:
        """Count the bytes of the next level of memory."""
        return Move(replace(self, level=after(self.level, list(LEVELS))), cursor=cursor.index, deeper=False)

    @action("d", "dispatches")
    def point_for_each_dispatch(self, context: Context, cursor: Cursor) -> Move:
        """Draw a point for each dispatch, or for each kernel again."""
        return Move(replace(self, by=after(self.by, ("kernel", "dispatch"))), deeper=False)


@dataclass(frozen=True)
class MemoryView(_Interpretation):
    layout = "chart"

    def title(self) -> str:
        return "memory chart"

    def command(self, context: Context) -> list[str]:
        return ["memory"]

    def table(self, context: Context) -> pl.DataFrame:
        table = memory_flow(context.study, context.selection)
        return table if has_traffic(table) else table.clear()

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return memory_columns(table)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        return memory_caveat(context.study, context.selection)

    def empty(self, context: Context) -> str:
        return no_traffic(context.study, context.selection)

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        return memory_chart(self.table(context), cursor.row["level"], width) if cursor.row else None

    def open(self, context: Context, row: Row) -> Move:
        return Move(ExplanationView(id=row["metric"]))


@dataclass(frozen=True)
class ChannelsView(_Interpretation):
    layout = "chart"

    def title(self) -> str:
        return "L2 channels"

    def command(self, context: Context) -> list[str]:
        return ["channels"]

    def table(self, context: Context) -> pl.DataFrame:
        return channels(context.study, context.selection)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return channel_columns(table)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        return included_doubts(context.study, context.selection)

    def empty(self, context: Context) -> str:
        return no_channels(context.study, context.selection)

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        return channel_chart(self.table(context), cursor.row["channel"], width, height) if cursor.row else None


# `v` leads from each to the next, and from the last back to the pane's first view.
CHART_VIEWS: tuple[View, ...] = (FindingsView(), RooflineView(), MemoryView(), ChannelsView())
