"""What each of the explorer's keys does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import events, on
from textual.binding import BindingType

from tuiprof.analysis.moved import moved_figures
from tuiprof.report.columns import Row
from tuiprof.tui import keys, questions
from tuiprof.tui.navigation import Navigation
from tuiprof.tui.sheet import has_detail
from tuiprof.tui.view import ACTIONS, Ask, Baseline, Context, Move, View
from tuiprof.tui.widgets.dialogs import Help
from tuiprof.tui.widgets.table import FrameTable
from tuiprof.tui.workbench import Workbench

# Keys that apply only to views which override the method behind them.
_NEEDS = {"open": "open", "next_view": "next_view", "exclude": "without"}
_ON_TABLES = ("search", "sort", "reverse", "columns")


class Explorer(Workbench):
    BINDINGS: ClassVar[list[BindingType]] = keys.BINDINGS

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if (action == "prompt") != (self.prompt.question is not None):
            return False
        if self.busy and self.app.screen is self and not self.listing_keys:
            return True  # a key typed ahead is meant for a view that is not there yet
        view = type(self.sheet.view)
        if action == "view_action":
            return self._has_action(parameters[0])
        if action in _NEEDS:
            return getattr(view, _NEEDS[action]) is not getattr(View, _NEEDS[action])
        if action in _ON_TABLES:
            return view.layout != "text"
        here = self.navigation
        return {
            "undo": bool(here.exclusions),
            "back": bool(len(here.trail) > 1 or here.step.selection or here.place.arrangement.search or self.enlarged),
            "enlarge": has_detail(self.sheet.view) and view.layout != "text",
            "baseline": view.only is not View.only or here.base.baseline is not None,
        }.get(action, True)

    def action_move(self, unit: str, direction: int) -> None:
        async def move() -> None:
            self._move(unit, direction)

        if self.busy and not self.progress.display:
            self.later(move)
        else:
            self._move(unit, direction)

    def action_sideways(self, direction: int) -> None:
        self.table.move_sideways(direction)

    def action_pane(self, pane: str) -> None:
        if self.progress.display:
            self.cancel()
        self.navigate(lambda here: here.on_pane(pane))

    def action_back(self) -> None:
        if self.progress.display:
            self.cancel()
            self.tell("Cancelled.")
        elif self.enlarged:
            self.action_enlarge()
        else:
            self.navigate(Navigation.back)

    @on(FrameTable.Opened)
    def action_open(self) -> None:
        self.later(partial(self._follow, self._on_row(lambda view, context, row: view.open(context, row))))

    def action_next_view(self) -> None:
        def following() -> Move | None:
            view = self.sheet.view.next_view(self.sheet.context)
            return Move(view, deeper=False) if view else None

        self.later(partial(self._follow, following))

    def action_view_action(self, index: int) -> None:
        def outcome() -> Move | Ask | None:
            pressed = [one for n, one in enumerate(ACTIONS) if one.keys == ACTIONS[index].keys and self._has_action(n)]
            return pressed[0].method(self.sheet.view, self.sheet.context, self.cursor) if pressed else None

        self.later(partial(self._follow, outcome))

    def action_sort(self) -> None:
        """Steps through the columns, and then back to the view's own order."""

        def next_column(here: Navigation) -> Navigation:
            fields = [None, *(column.field for column in self.sheet.columns if column.field in self.sheet.table)]
            sort = here.place.arrangement.sort
            following = fields[(fields.index(sort) + 1) % len(fields)] if sort in fields else None
            return here.arranged(replace(here.place.arrangement, sort=following, reverse=False))

        self.navigate(next_column)

    def action_reverse(self) -> None:
        self.navigate(lambda here: here.arranged(replace(now := here.place.arrangement, reverse=not now.reverse)))

    @on(FrameTable.HeadingClicked)
    def _sort_by_heading(self, clicked: FrameTable.HeadingClicked) -> None:
        now = self.navigation.place.arrangement
        wanted = replace(now, sort=clicked.field, reverse=now.sort == clicked.field and not now.reverse)
        self.navigate(lambda here: here.arranged(wanted))

    def on_click(self, event: events.Click) -> None:
        if (pane := self.tab_at(event)) and not self.prompt.question:
            self.action_pane(pane)

    def action_exclude(self) -> None:
        async def exclude() -> None:
            move = await self.background.run(self._on_row(lambda view, context, row: view.without(context, row)))
            if move:
                await self._reselect(self.here().excluding(move), "Excluded; u undoes it.", move.message)
            else:
                self.tell("This row stands for no dispatches that could be excluded.")

        self.later(exclude)

    def action_undo(self) -> None:
        self.later(lambda: self._reselect(self.here().undone(), "Undone."))

    def action_baseline(self) -> None:
        async def choose() -> None:
            here, view, row = self.here(), self.sheet.view, self.cursor.row
            only = await self.background.run(lambda: view.only(here.context, row)) if row else None
            baseline = None if only is None else Baseline(here.base.study, only, only.describe() or "everything")
            if baseline in (None, here.base.baseline):
                baseline = here.given_baseline
                message = f"The baseline is {baseline.label}." if baseline else "No baseline."
            else:
                message = "Baseline set. Select something else, then see Metrics or Compare."
            await self.go(replace(here, base=replace(here.base, baseline=baseline)))
            self.tell(message)

        self.later(choose)

    def action_enlarge(self) -> None:
        self.enlarged = not self.enlarged
        self.lay_out()

    def action_help(self) -> None:
        async def show() -> None:
            self.app.push_screen(Help(self.sheet.view.pane, self.current_keys()))

        self.later(show)

    def action_search(self) -> None:
        questions.search(self)

    def action_filter(self) -> None:
        questions.filter_dispatches(self)

    def action_export(self) -> None:
        questions.export_view(self)

    def action_nickname(self) -> None:
        questions.nickname(self)

    def action_columns(self) -> None:
        self.later(partial(questions.choose_columns, self))

    def action_copy(self) -> None:
        async def copy() -> None:
            command = self.sheet.command(self.tuiprof.launch.arguments)
            self.app.copy_to_clipboard(command)
            self.tell(f"Copied: {command}")

        self.later(copy)

    async def action_prompt(self, key: str) -> None:
        if key == "tab":
            self.prompt.input.call_later(self.prompt.complete)
        elif key in ("up", "down") and self.prompt.question and self.prompt.question.change:
            self.action_move("row", -1 if key == "up" else 1)
        elif key in ("up", "down"):
            self.prompt.recall(-1 if key == "up" else 1)
        else:
            question, text = await self.prompt.close()
            self.draw_chrome()
            if key == "enter":
                question.accept(text)
            elif question.cancel:
                question.cancel()

    def _has_action(self, index: object) -> bool:
        assert isinstance(index, int)
        return getattr(type(self.sheet.view), ACTIONS[index].id, None) is ACTIONS[index].method

    def _move(self, unit: str, direction: int) -> None:
        if self.table.display:
            step = {"row": 1, "page": self.table.page, "all": self.sheet.shown.height}[unit]
            self.table.move_to(self.table.cursor + direction * step)
        else:
            self.panel.move(direction * {"row": 1, "page": self.panel.size.height, "all": len(self.panel.lines)}[unit])

    def _on_row(self, ask: Callable[[View, Context, Row], Move | None]) -> Callable[[], Move | None]:
        def outcome() -> Move | None:
            row = self.cursor.row
            return None if row is None else ask(self.sheet.view, self.sheet.context, row)

        return outcome

    async def _follow(self, decide: Callable[[], Move | Ask | None]) -> None:
        outcome = await self.background.run(decide)
        if isinstance(outcome, Ask):
            questions.ask(self, outcome, lambda answer: self.later(partial(self._follow, answer)))
        elif outcome:
            await self.go(self.here().moved(outcome))
            self.tell(outcome.message)

    async def _reselect(self, navigation: Navigation, *messages: str) -> None:
        before = self.sheet.context
        await self.go(navigation)
        after = self.sheet.context
        moved = await self.background.run(lambda: moved_figures(after.study, before.selection, after.selection))
        self.tell("\n".join(filter(None, (" ".join(filter(None, messages)), moved))))
