"""One metric's explanation, and the keys that it shares with the list of metrics."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl
from rich.console import RenderableType

from tuiprof.analysis.metrics import DIVISORS
from tuiprof.analysis.metrics.explain import explain
from tuiprof.report.columns import Column
from tuiprof.report.explanation import explanation
from tuiprof.tui.view import Context, Cursor, Move, View, action, after


@dataclass(frozen=True)
class MetricView(View):
    pane = "Metrics"
    per: str = "kernel"
    focus: str = field(default="", compare=False)  # the id of the metric that the cursor keeps to

    def per_option(self) -> list[str]:
        return ["--per", self.per] if DIVISORS[self.per] else []

    def current(self, cursor: Cursor) -> str:
        raise NotImplementedError

    @action("p", "pin")
    def pin_metric(self, context: Context, cursor: Cursor) -> Move | None:
        """Make this metric a column of Kernels and Dispatches, or take it away again."""
        if not (id := self.current(cursor)):
            return None
        if id in context.metric_columns:
            return Move(metric_columns=tuple(one for one in context.metric_columns if one != id), message="Unpinned.")
        return Move(metric_columns=(*context.metric_columns, id), message=f"{id} is a column of panes 1 and 2.")

    @action("w", "per")
    def next_divisor(self, context: Context, cursor: Cursor) -> Move:
        """Show counts per kernel, wave, cycle or second."""
        per = after(self.per, list(DIVISORS))
        return Move(replace(self, per=per, focus=self.current(cursor)), deeper=False)


@dataclass(frozen=True)
class ExplanationView(MetricView):
    layout = "text"
    id: str = ""

    def title(self) -> str:
        return "explanation"

    def command(self, context: Context) -> list[str]:
        return ["metrics", "--explain", self.id, *self.per_option()]

    def table(self, context: Context) -> pl.DataFrame:
        return explain(context.study, context.selection, self.id, self.per)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return ()

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType:
        return explanation(cursor.table)

    def current(self, cursor: Cursor) -> str:
        return self.id
