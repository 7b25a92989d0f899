"""The explorer's screen: computes a sheet in the background, and draws it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.containers import Container
from textual.screen import Screen
from textual.strip import Strip
from textual.worker import Worker

from tuiprof.model.errors import TuiprofError
from tuiprof.model.units import plain
from tuiprof.tui import chrome
from tuiprof.tui.keys import Key
from tuiprof.tui.layout import footer_lines, layout_of
from tuiprof.tui.navigation import Navigation
from tuiprof.tui.sheet import SIDE_PANEL_WIDTH, Sheet, compute_sheet
from tuiprof.tui.shell import Shell
from tuiprof.tui.tasks import Background, ProgressLine, Tasks
from tuiprof.tui.view import Cursor
from tuiprof.tui.views.panes import PANES
from tuiprof.tui.widgets.lines import Lines, Panel, render_lines
from tuiprof.tui.widgets.prompt import Prompt, Question
from tuiprof.tui.widgets.table import FrameTable

# Lets a held key run on without computing the rows that it passes. Slow details wait longer, since they slow the keys.
_LEAST_DELAY_SECONDS, _MOST_DELAY_SECONDS = 0.04, 0.2


class SheetScreen(Screen[None]):
    AUTO_FOCUS = ""

    def __init__(self, navigation: Navigation, sheet: Sheet, width: int) -> None:
        """The sheet was fitted to `width`."""
        super().__init__()
        self.navigation, self.sheet = navigation, sheet
        self.enlarged = False
        self.background = Background()
        self.table, self.panel, self.prompt = FrameTable(sheet), Panel(), Prompt()
        self._progress = ProgressLine(self.background, "Computing")
        self.tasks = Tasks(self._progress)
        self._lines = {name: Lines(id=name) for name in ("title", "tabs", "status", "note", "rule", "keys")}
        self._body = Container(self.table, self._lines["rule"], self.panel, id="body")
        self._sheets: dict[str, Sheet] = {}
        self._detail_worker: Worker[None] | None = None
        self._detail_is_stale = False
        self._tab_ends: dict[str, int] = {}
        self._width = width

    @property
    def tuiprof(self) -> Shell:
        return cast("Shell", self.app)

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.sheet.shown, self.table.cursor)

    def current_keys(self) -> list[Key]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from (self._lines[name] for name in ("title", "tabs", "status", "note"))
        yield from (self._body, self._progress, self.prompt, self._lines["keys"])

    def on_mount(self) -> None:
        self._present(self.navigation, self.sheet)
        self.app.theme_changed_signal.subscribe(self, lambda theme: self.lay_out())

    def on_resize(self) -> None:
        self.lay_out()
        if self.app.size.width != self._width:
            self._width = self.app.size.width
            self.navigate(lambda here: here)

    def here(self) -> Navigation:
        """The navigation, with the cursor where the user has left it."""
        return self.navigation.with_pane_state(replace(self.navigation.pane_state, cursor=self.table.cursor))

    async def go(self, navigation: Navigation) -> None:
        """Nothing changes unless the new sheet can be computed."""
        earlier, width, before = self._sheets.get(navigation.step.pane), self.app.size.width, self.table.cursor
        sheet = await self.background.run(lambda: compute_sheet(navigation, width, earlier))
        if self.table.cursor != before and sheet.shown is self.sheet.shown:
            navigation = navigation.with_pane_state(replace(navigation.pane_state, cursor=self.table.cursor))
        self._present(navigation, sheet)

    def navigate(self, change: Callable[[Navigation], Navigation]) -> None:
        self.tasks.add(lambda: self.go(change(self.here())))

    def ask(self, question: Question, error: TuiprofError | None = None) -> None:
        self.prompt.ask(question, error)
        self.lay_out()

    def _present(self, navigation: Navigation, sheet: Sheet) -> None:
        if type(sheet.view) is not type(self.sheet.view):
            self.enlarged = False
            self.panel.show(())
        self.navigation, self.sheet = navigation, sheet
        self._sheets[navigation.step.pane] = sheet
        self.table.show(
            sheet, sheet.first_row if navigation.pane_state.cursor is None else navigation.pane_state.cursor
        )
        self.lay_out()

    def lay_out(self) -> None:
        (width, height), sheet = self.app.size, self.sheet
        keys = [key for key in self.current_keys() if key.label and key.keys and key.id not in sheet.idle_keys]
        footer = chrome.key_lines([(key.keys[0], key.label) for key in keys], width, footer_lines(height))
        self._plan = plan = layout_of(sheet, self.enlarged, width, height, len(footer))
        self.table.display, self.panel.display = plan.table, plan.detail
        self._body.set_class(plan.beside, "beside")
        self.panel.styles.width = SIDE_PANEL_WIDTH if plan.beside else "1fr"
        self.panel.styles.height = plan.detail_size[1] if plan.stacked else "1fr"
        tabs, self._tab_ends = chrome.tab_line(PANES, self.navigation.step.pane, width)
        title = chrome.title_line(self.tuiprof.launch.title, sheet.headline.overview, width)
        self._lines["title"].show([title] if "title" in plan.header else [])
        self._lines["tabs"].show([tabs] if "tabs" in plan.header else [])
        self._lines["note"].show([Text(f" {line}", "warning") for line in plan.note])
        self._lines["rule"].show([Text(" " + "─" * (width - 2), "muted")] if plan.stacked else [])
        self._lines["keys"].show([] if self.prompt.question else footer)
        self._follow_cursor()

    def _draw_status(self) -> None:
        sheet, rows = self.sheet, self.sheet.shown.height
        position = f"{self.table.cursor + 1:,}/{rows:,}" if rows and sheet.view.layout != "text" else ""
        title = "  ".join(
            filter(
                None,
                (sheet.view.title(), "from summaries" * bool(sheet.result and sheet.result.subject.study.is_outline)),
            )
        )
        line = chrome.status_line(sheet.headline, title, sheet.arrangement.search, position, self.app.size.width)
        self._lines["status"].show([line] if "status" in self._plan.header else [])

    @on(FrameTable.Moved)
    def _follow_cursor(self) -> None:
        self._draw_status()
        self._request_detail()

    def tab_at(self, click: events.Click) -> str | None:
        on_tabs = click.widget is self._lines["tabs"]
        return next((pane for pane, end in self._tab_ends.items() if on_tabs and click.screen_x < end), None)

    def _request_detail(self) -> None:
        self._detail_is_stale = True
        if self.panel.display and (self._detail_worker is None or self._detail_worker.is_finished):
            self._detail_worker = self.run_worker(self._draw_details())

    async def _draw_details(self) -> None:
        while self._detail_is_stale:
            self._detail_is_stale = False
            sheet, cursor, started = self.sheet, self.cursor, time.monotonic()
            lines = await Background().run(partial(self._detail, sheet, cursor))
            if sheet is self.sheet:
                self.panel.show(lines, keep_place=not self.table.display)
            if sheet.view.overrides("related"):
                marks = await Background().run(partial(sheet.view.related, sheet.context, cursor))
                self.table.relate(marks if sheet is self.sheet and cursor.index == self.table.cursor else {})
            delay = min(max(time.monotonic() - started, _LEAST_DELAY_SECONDS), _MOST_DELAY_SECONDS)
            while self._detail_is_stale and self.table.cursor != cursor.index:
                cursor = self.cursor
                await asyncio.sleep(delay)

    def _detail(self, sheet: Sheet, cursor: Cursor) -> list[Strip]:
        width, height = self._plan.detail_size
        try:
            no_rows = sheet.empty and sheet.view.layout == "table"
            detail = None if no_rows else sheet.view.detail(sheet.context, cursor, width, height)
        except TuiprofError as error:
            detail = Text(plain(error), "error")
        message = Text("\n" + "\n".join(map(plain, sheet.empty.split("\n"))))
        return render_lines(message if detail is None else detail, width, self.tuiprof.look.styles)
