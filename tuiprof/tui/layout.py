"""How a terminal's cells are shared between the table, its details and the lines around them."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

from tuiprof.model.units import plain
from tuiprof.tui.sheet import SIDE_PANEL_WIDTH, Sheet, detail_is_beside

_ROOMY_FROM = 24  # lines in the terminal
_NOTE_LINES = 3
# A low terminal does without these lines; each is shown from this height on.
_SHOWN_FROM = {"title": 10, "note": 8, "status": 6, "tabs": 4}
_DETAIL_LINES = 6
_CHART_TABLE_LINES = 5
_SMALLEST_SPLIT = 10  # a body with fewer lines shows only the table


@dataclass(frozen=True)
class Layout:
    header: tuple[str, ...]  # which of the title, tabs and status are shown
    note: tuple[str, ...]
    table: bool
    detail: bool
    beside: bool
    detail_size: tuple[int, int]

    @property
    def stacked(self) -> bool:
        return self.table and self.detail and not self.beside


def footer_lines(height: int) -> int:
    return 2 if height >= _ROOMY_FROM else 1


def layout_of(sheet: Sheet, enlarged: bool, width: int, height: int, footer: int) -> Layout:
    header = tuple(name for name in ("title", "tabs", "status") if height >= _SHOWN_FROM[name])
    note = _wrapped(sheet.note, width, height)
    body = height - len(header) - len(note) - footer
    is_chart = sheet.view.layout == "chart"
    table = not (enlarged or sheet.view.layout == "text" or (sheet.empty and not is_chart))
    split = table and sheet.view.overrides("detail") and body >= _SMALLEST_SPLIT
    beside = split and detail_is_beside(sheet.view, width)
    if split and not beside:
        most = max(_CHART_TABLE_LINES, body // 4) if is_chart else body - 1 - max(_DETAIL_LINES, body // 4)
        body -= min(sheet.table.height + 1, most) + 1
    size = (SIDE_PANEL_WIDTH - 3 if beside else max(width - 2, 10), max(body, 1))
    return Layout(header, note, table, split or not table, beside, size)


def _wrapped(note: str, width: int, height: int) -> tuple[str, ...]:
    if height < _SHOWN_FROM["note"]:
        return ()
    most = _NOTE_LINES if height >= _ROOMY_FROM else 1
    return tuple(textwrap.wrap(plain(note), max(width - 1, 10), max_lines=most, placeholder="…"))
