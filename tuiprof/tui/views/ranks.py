"""The ranks of a job, as a view of the Kernels pane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl
from rich.console import RenderableType

from tuiprof.analysis.jobs import in_detail
from tuiprof.analysis.narrowing import matching, only_process
from tuiprof.analysis.ranks import ranks, typical_rank
from tuiprof.analysis.ranks.absent import absence_notes
from tuiprof.model.schema import PROCESS_KEY
from tuiprof.model.selection import Selection
from tuiprof.report.columns import Column, Row
from tuiprof.report.ranks import rank_columns, rank_detail
from tuiprof.tui.view import Baseline, Context, Cursor, Move, View
from tuiprof.tui.views.compare import CompareView


@dataclass(frozen=True)
class RanksView(View):
    pane = "Kernels"
    then: View  # to which `v` leads

    def title(self) -> str:
        return "ranks"

    def command(self, context: Context) -> list[str]:
        return ["ranks"]

    def table(self, context: Context) -> pl.DataFrame:
        return ranks(context.study, context.selection)

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return rank_columns(table)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        return ". ".join(absence_notes(context.study.whole.profile))

    def marked(self, row: Row) -> str | None:
        return "warning" if row["straggler"] else None

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        return rank_detail(context.study, context.selection, cursor.row, width, height) if cursor.row else None

    def open(self, context: Context, row: Row) -> Move:
        typical = typical_rank(context.study, context.selection, row["run"], unlike=row["rank"])
        if typical is None:
            return Move(message="This run has no other rank to compare with.")
        usual = self.only(context, {**row, "rank": typical})
        baseline = Baseline(in_detail(context.study, usual), usual, f"typical rank {typical}")
        return Move(CompareView(), self.only(context, row), baseline)

    def next_view(self, context: Context) -> View:
        return self.then

    def only(self, context: Context, row: Row) -> Selection:
        return only_process(context.study.whole, context.selection, row)

    def without(self, context: Context, row: Row) -> Move:
        selection = context.selection
        return Move(selection=replace(selection, where=(*selection.where, f"not ({matching(row, PROCESS_KEY)})")))
