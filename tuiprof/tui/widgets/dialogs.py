"""Help, confirmation and the column chooser."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import SelectionList, Static

from tuiprof.model.units import plain
from tuiprof.tui.keys import Key

_LEGEND = "Marks:  ! a fault   ? doubtful   i some left out   – missing, never 0"
# All bindings have priority, so that they run before the next key is routed.
_bind = partial(Binding, priority=True)


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        _bind("escape,question_mark,q,enter", "dismiss"),
        _bind("j", "scroll(1)"),
        _bind("k", "scroll(-1)"),
    ]

    def __init__(self, title: str, keys: Sequence[Key]) -> None:
        super().__init__()
        self._title, self._keys = title, keys

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        table.add_column(style=self.app.console.get_style("accent"), no_wrap=True)
        for key in self._keys:
            table.add_row(Text(" ".join(key.keys)), Text(key.help))
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = f"Help: {self._title}", "arrows scroll, Esc closes"
            yield Static(_LEGEND)
            yield Static(table)

    def action_scroll(self, by: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=by, animate=False)


class Confirm(ModalScreen[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [_bind("y,Y", "dismiss(True)"), _bind("n,N,escape,q", "dismiss(False)")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        yield Static(f"{plain(self._question)}\n\ny yes   n no", classes="dialog", markup=False)


class Chooser(ModalScreen[list[str] | None]):
    """Gives the ticked fields; none means the usual ones."""

    BINDINGS: ClassVar[list[BindingType]] = [
        _bind("enter", "accept"),
        _bind("escape,q", "dismiss(None)"),
        _bind("r", "dismiss([])"),
        _bind("j,down", "step(1)"),
        _bind("k,up", "step(-1)"),
        _bind("space", "tick"),
    ]

    def __init__(self, fields: Sequence[str], shown: Sequence[str]) -> None:
        super().__init__()
        self._fields = list(dict.fromkeys((*shown, *fields)))
        options = [(Text(plain(field)), field, field in shown) for field in self._fields]
        self._list = SelectionList[str](*options, classes="dialog")
        self._list.border_title = "Columns"
        self._list.border_subtitle = "Space ticks, Enter applies, r resets, Esc cancels"

    def compose(self) -> ComposeResult:
        yield self._list

    def action_step(self, by: int) -> None:
        self._list.highlighted = ((self._list.highlighted or 0) + by) % len(self._fields)

    def action_tick(self) -> None:
        self._list.toggle(self._fields[self._list.highlighted or 0])

    def action_accept(self) -> None:
        self.dismiss([field for field in self._fields if field in self._list.selected])
