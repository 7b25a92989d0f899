"""A view's table, computed, arranged and fitted, ready to be drawn."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from tuiprof.analysis.arrange import Arrangement, arrange
from tuiprof.report.columns import Column, column, fit
from tuiprof.tui.chrome import Headline, headline
from tuiprof.tui.navigation import Navigation
from tuiprof.tui.view import Context, View

GUTTER = 3
SIDE_PANEL_FROM = 140
SIDE_PANEL_WIDTH = 58
_OUTLINE_NOTE = "A rank's dispatches are read and checked only once that rank is chosen"
_CHOOSE_A_RANK = (
    "This needs dispatches, and the job has too many to load unasked.\n\n"
    "Choose a rank: 1 and then r list them, and Enter opens one.\n"
    "To load every rank, start tuiprof with --detail."
)


@dataclass(frozen=True, eq=False)
class Sheet:
    view: View
    context: Context
    arrangement: Arrangement
    table: pl.DataFrame
    shown: pl.DataFrame
    columns: Sequence[Column]
    note: str
    empty: str
    first_row: int
    headline: Headline

    def command(self, paths: Sequence[str]) -> str:
        """The shell command that prints this table."""
        options = (*self.context.selection.arguments(), *self.arrangement.arguments())
        return shlex.join(("tuiprof", *self.view.command(self.context), *paths, *options))


def has_detail(view: View) -> bool:
    return type(view).detail is not View.detail


def detail_is_beside(view: View, width: int) -> bool:
    return view.layout == "table" and has_detail(view) and width >= SIDE_PANEL_FROM


def columns_key(view: View) -> str:
    """Names the view in the settings file."""
    return " ".join(filter(None, (view.pane, view.title()))).lower()


def compute_sheet(navigation: Navigation, width: int, earlier: Sheet | None = None) -> Sheet:
    """Reuses as much of an earlier sheet as still holds."""
    view, arrangement, context = navigation.place.view, navigation.place.arrangement, navigation.context
    if earlier and (earlier.view, earlier.context) != (view, context):
        earlier = None
    table = earlier.table if earlier else view.table(context)
    if arrangement.sort not in table.columns:
        arrangement = replace(arrangement, sort=None)
    unchanged = earlier and replace(earlier.arrangement, columns=()) == arrangement
    shown = earlier.shown if earlier and unchanged else arrange(table, arrangement)
    wanted = view.columns(context, table) if table.height else []
    saved = context.study.settings.columns.get(columns_key(view), ())
    if fields := tuple(field for field in dict.fromkeys((*saved, *context.metric_columns)) if saved and field in table):
        usual = {one.field: one for one in wanted}
        wanted = [replace(usual.get(field) or column(table, field), priority=1) for field in fields]
    room = width - GUTTER - 1 - (SIDE_PANEL_WIDTH if detail_is_beside(view, width) else 0)
    empty = f"No row contains '{arrangement.search}'. Esc clears the search." if table.height else view.empty(context)
    note = view.note(context, table) if table.height else ""
    if context.study.is_outline:
        note, empty = note or _OUTLINE_NOTE, empty if table.height else _CHOOSE_A_RANK
    return Sheet(
        view,
        context,
        replace(arrangement, columns=fields),
        table,
        shown,
        fit(table, wanted, room),
        note,
        empty if shown.is_empty() else "",
        view.first_row(context, shown) if shown.height else 0,
        headline(context),
    )
