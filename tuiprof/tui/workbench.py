"""The explorer's screen: lays out a sheet, and works through the user's requests in order, in the background."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING, cast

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
from tuiprof.tui.background import Background
from tuiprof.tui.keys import Key, active_keys
from tuiprof.tui.navigation import Navigation
from tuiprof.tui.sheet import SIDE_PANEL_WIDTH, Sheet, compute_sheet, detail_is_beside, has_detail
from tuiprof.tui.view import Cursor
from tuiprof.tui.views import PANES
from tuiprof.tui.widgets.lines import Line, Panel, render_lines
from tuiprof.tui.widgets.progress import ProgressLine
from tuiprof.tui.widgets.prompt import Prompt, Question
from tuiprof.tui.widgets.table import FrameTable

if TYPE_CHECKING:
    from tuiprof.tui.app import TuiprofApp

Job = Callable[[], Awaitable[object]]

_HEADER_LINES = 3
_FOOTER = ("keys", "more-keys")
_TWO_LINE_FOOTER_FROM = 24  # lines in the terminal
_DETAIL_LINES = 6
_CHART_TABLE_LINES = 5
_SMALLEST_SPLIT = 11  # a body with fewer lines shows only the table
_DETAIL_DELAY_SECONDS = 0.04  # lets a held key run on without computing the rows that it passes


class Workbench(Screen[None]):
    AUTO_FOCUS = ""

    def __init__(self, navigation: Navigation, sheet: Sheet) -> None:
        super().__init__()
        self.navigation, self.sheet = navigation, sheet
        self.enlarged = self.listing_keys = False
        self.background = Background()
        self.table, self.panel, self.prompt = FrameTable(sheet), Panel(), Prompt()
        self.progress = ProgressLine(self.background, "Computing")
        self.lines = {name: Line(id=name) for name in ("title", "tabs", "status", "note", "rule", *_FOOTER)}
        self._body = Container(self.table, self.lines["rule"], self.panel, id="body")
        self._sheets: dict[str, Sheet] = {}
        self._jobs: deque[Job] = deque()
        self._worker: Worker[None] | None = None
        self._detail_worker: Worker[None] | None = None
        self._detail_is_stale = False
        self._detail_size = (0, 0)
        self._tab_ends: dict[str, int] = {}
        self._width = 0

    @property
    def tuiprof(self) -> TuiprofApp:
        return cast("TuiprofApp", self.app)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.sheet.shown, self.table.cursor)

    def compose(self) -> ComposeResult:
        yield from (self.lines[name] for name in ("title", "tabs", "status", "note"))
        yield from (self._body, self.progress, self.prompt, *(self.lines[name] for name in _FOOTER))

    def on_mount(self) -> None:
        self._width = self.app.size.width
        self._present(self.navigation, self.sheet)
        self.app.theme_changed_signal.subscribe(self, lambda theme: self.lay_out())

    def on_resize(self) -> None:
        self.lay_out()
        if self.app.size.width != self._width:
            self._width = self.app.size.width
            self.navigate(lambda here: here)

    def on_screen_resume(self) -> None:
        self.draw_chrome()

    def here(self) -> Navigation:
        """The navigation, with the cursor where the user has left it."""
        return self.navigation.with_place(replace(self.navigation.place, cursor=self.table.cursor))

    def later(self, job: Job) -> None:
        """Each job sees the place that the earlier ones led to, so keys can be typed ahead."""
        self._jobs.append(job)
        if len(self._jobs) == 1:
            self.progress.start()
            self._worker = self.run_worker(self._work_through(self._jobs))

    def cancel(self) -> None:
        if self._worker:
            self._worker.cancel()
        self._jobs = deque()
        self.progress.stop()

    async def go(self, navigation: Navigation) -> None:
        """Nothing changes unless the new sheet can be computed."""
        earlier, width, before = self._sheets.get(navigation.step.pane), self.app.size.width, self.table.cursor
        sheet = await self.background.run(lambda: compute_sheet(navigation, width, earlier))
        if self.table.cursor != before and sheet.shown is self.sheet.shown:
            navigation = navigation.with_place(replace(navigation.place, cursor=self.table.cursor))
        self._present(navigation, sheet)

    def navigate(self, change: Callable[[Navigation], Navigation]) -> None:
        self.later(lambda: self.go(change(self.here())))

    def ask(self, question: Question, error: TuiprofError | None = None) -> None:
        self.app.clear_notifications()
        self.prompt.ask(question, error)
        self.draw_chrome()

    def tell(self, message: str) -> None:
        if message:
            self.app.clear_notifications()
            self.notify("\n".join(map(plain, message.split("\n"))), markup=False, timeout=3 + len(message) / 40)

    async def _work_through(self, jobs: deque[Job]) -> None:
        while jobs:
            try:
                await jobs[0]()
            except TuiprofError as error:
                self.tuiprof.report(error)
            jobs.popleft()
        self.progress.stop()

    def _present(self, navigation: Navigation, sheet: Sheet) -> None:
        if type(sheet.view) is not type(self.sheet.view):
            self.enlarged = False
            self.panel.show(())
        self.navigation, self.sheet = navigation, sheet
        self._sheets[navigation.step.pane] = sheet
        self.table.show(sheet, sheet.first_row if navigation.place.cursor is None else navigation.place.cursor)
        self.lay_out()

    def lay_out(self) -> None:
        sheet, (width, height) = self.sheet, self.app.size
        height -= _HEADER_LINES + bool(sheet.note) + len(self._footer())
        is_chart = sheet.view.layout == "chart"
        only_text = self.enlarged or sheet.view.layout == "text" or (bool(sheet.empty) and not is_chart)
        split = not only_text and has_detail(sheet.view) and height >= _SMALLEST_SPLIT
        beside = split and detail_is_beside(sheet.view, width)
        if split and not beside:
            most = max(_CHART_TABLE_LINES, height // 4) if is_chart else height - 1 - max(_DETAIL_LINES, height // 4)
            height -= min(sheet.table.height + 1, most) + 1
        self.table.display, self.panel.display = not only_text, only_text or split
        self.lines["rule"].display, self.lines["note"].display = split and not beside, bool(sheet.note)
        self._body.set_class(beside, "beside")
        self.panel.styles.width = SIDE_PANEL_WIDTH if beside else "1fr"
        self.panel.styles.height = height if split and not beside else "1fr"
        self._detail_size = (SIDE_PANEL_WIDTH - 3 if beside else max(width - 2, 10), max(height, 1))
        self.draw_chrome()
        self._request_detail()

    def current_keys(self) -> list[Key]:
        """Those of the view that is shown, although more are accepted while the next one is computed."""
        self.listing_keys = True
        keys = active_keys(self)
        self.listing_keys = False
        return keys

    def draw_chrome(self) -> None:
        width, sheet = self.app.size.width, self.sheet
        tabs, self._tab_ends = chrome.tab_line(PANES, self.navigation.step.pane, width)
        self.lines["title"].show(chrome.title_line(self.tuiprof.launch.title, sheet.headline.overview, width))
        self.lines["tabs"].show(tabs)
        self.lines["note"].show(Text(f" {plain(sheet.note)}", "warning"))
        self.lines["rule"].show(Text(" " + "─" * (width - 2), "muted"))
        for name, keys in zip_longest(_FOOTER, () if self.prompt.question else self._footer()):
            self.lines[name].display = keys is not None
            self.lines[name].show(keys or Text())
        self._draw_status()

    def _footer(self) -> list[Text]:
        keys = [(key.keys.split()[0], key.label) for key in self.current_keys() if key.label]
        return chrome.key_lines(keys, self.app.size.width, 2 if self.app.size.height >= _TWO_LINE_FOOTER_FROM else 1)

    def _draw_status(self) -> None:
        sheet, rows = self.sheet, self.sheet.shown.height
        position = f"{self.table.cursor + 1:,}/{rows:,}" if rows and sheet.view.layout != "text" else ""
        title = "  ".join(filter(None, (sheet.view.title(), "from summaries" * sheet.context.study.is_outline)))
        line = chrome.status_line(sheet.headline, title, sheet.arrangement.search, position, self._width)
        self.lines["status"].show(line)

    @on(FrameTable.Moved)
    def _follow_cursor(self) -> None:
        self._draw_status()
        self._request_detail()

    def tab_at(self, click: events.Click) -> str | None:
        on_tabs = click.widget is self.lines["tabs"]
        return next((pane for pane, end in self._tab_ends.items() if on_tabs and click.screen_x < end), None)

    def _request_detail(self) -> None:
        self._detail_is_stale = True
        if self.panel.display and (self._detail_worker is None or self._detail_worker.is_finished):
            self._detail_worker = self.run_worker(self._draw_details())

    async def _draw_details(self) -> None:
        while self._detail_is_stale:
            self._detail_is_stale = False
            sheet, cursor = self.sheet, self.cursor
            lines = await Background().run(lambda s=sheet, c=cursor: self._detail(s, c))  # type: ignore[misc]
            if sheet is self.sheet:
                self.panel.show(lines, keep_place=not self.table.display)
            while self._detail_is_stale and self.table.cursor != cursor.index:
                cursor = self.cursor
                await asyncio.sleep(_DETAIL_DELAY_SECONDS)

    def _detail(self, sheet: Sheet, cursor: Cursor) -> list[Strip]:
        width, height = self._detail_size
        try:
            no_rows = sheet.empty and sheet.view.layout == "table"
            detail = None if no_rows else sheet.view.detail(sheet.context, cursor, width, height)
        except TuiprofError as error:
            detail = Text(plain(error), "error")
        message = Text("\n" + "\n".join(map(plain, sheet.empty.split("\n"))))
        return render_lines(message if detail is None else detail, width, self.tuiprof.look.styles)
