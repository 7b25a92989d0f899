"""The application: its first screen, themes and palette. It imports Polars only after that screen is drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from rich.theme import Theme
from textual import on
from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.screen import Screen
from textual.widgets import Static

from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.settings import Settings, save_setting
from tuiprof.model.units import plain
from tuiprof.tui.background import Background
from tuiprof.tui.jobs import Jobs
from tuiprof.tui.themes import AsciiOnly, load_themes, terminal_is_ascii
from tuiprof.tui.type_ahead import Turn, TypeAheadApp
from tuiprof.tui.widgets.progress import ProgressLine

if TYPE_CHECKING:
    from tuiprof.tui.explorer import Explorer
    from tuiprof.tui.view import Context

_MESSAGE_SECONDS = 15  # the next key also takes a message away


@dataclass(frozen=True)
class Launch:
    title: str
    load: Callable[[], Context]
    arguments: Sequence[str] = ()  # the paths and reading options, for commands that reproduce a view
    settings: Settings = Settings()  # noqa: RUF009 (it is frozen)
    theme: str | None = None


class TuiprofApp(TypeAheadApp[TuiprofError]):
    """Exits with the error if the profile cannot be opened."""

    CSS_PATH = "app.tcss"
    TITLE = "tuiprof"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("escape,q", "cancel_loading", show=False),
    ]

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.launch = launch
        self.animation_level = "none"
        self.explorer: Explorer | None = None
        self._loading = Background()
        self._ascii = AsciiOnly()
        self.looks, self._theme_failures = load_themes()
        for name, look in self.looks.items():
            self.register_theme(look.as_textual(name))
        if launch.theme and launch.theme not in self.looks:
            advice = suggestion(launch.theme, self.looks, f"The themes are {', '.join(self.looks)}.")
            raise self._theme_failures.get(launch.theme) or TuiprofError("use the theme", "it is not found", advice)
        wanted = launch.theme or launch.settings.theme
        if wanted not in self.looks and wanted not in self._theme_failures:
            advice = suggestion(wanted, self.looks, "Choose another in the palette.")
            self._theme_failures[wanted] = TuiprofError("use the theme", f"'{wanted}' is not found", advice)
        self._wear(wanted if wanted in self.looks else "dark")

    def compose(self) -> ComposeResult:
        yield Static(f" tuiprof  {plain(self.launch.title)}", id="title", markup=False)
        yield ProgressLine(self._loading, "Opening the profile", id="opening")

    def on_mount(self) -> None:
        self.query_one(ProgressLine).start(delay=0)
        self.call_after_refresh(lambda: self.run_worker(self._open()))

    async def _open(self) -> None:
        def load() -> tuple[Callable[[], Explorer], list[TuiprofError]]:
            from tuiprof.tui.explorer import Explorer
            from tuiprof.tui.keys import remapped
            from tuiprof.tui.navigation import Navigation
            from tuiprof.tui.sheet import compute_sheet

            navigation = Navigation.start(self.launch.load())
            bindings, failures = remapped(self.launch.settings.keys)
            width = self.size.width
            return partial(Explorer.bound_to(bindings), navigation, compute_sheet(navigation, width), width), failures

        try:
            make_explorer, key_failures = await self._loading.run(load)
        except TuiprofError as error:
            self.exit(error)
            return
        self.query_one(ProgressLine).stop()
        await self.push_screen(explorer := make_explorer())
        self.explorer = explorer
        for failure in (*self._theme_failures.values(), *key_failures):
            self.report(failure)
        if self.launch.theme:
            self.choose_theme(self.launch.theme)
        self.post_message(Jobs.Done())

    def turn_of(self, key: str) -> Turn:
        if key == "ctrl+c":
            return "at once"
        if self.explorer is None:
            return "at once" if key in ("escape", "q") else "wait"
        return self.explorer.turn_of(key) if self.screen is self.explorer else "in order"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "cancel_loading" or self.explorer is None

    def action_cancel_loading(self) -> None:
        self.exit()

    @on(Jobs.Done)
    async def _take_held_keys(self) -> None:
        await self.release_keys()

    @on(Jobs.Failed)
    def _report_failure(self, failed: Jobs.Failed) -> None:
        self.report(failed.error)

    def report(self, error: TuiprofError) -> None:
        self.notify(plain(error), severity="error", timeout=_MESSAGE_SECONDS, markup=False)

    def tell(self, message: str) -> None:
        if message:
            self.clear_notifications()
            self.notify("\n".join(map(plain, message.split("\n"))), timeout=_MESSAGE_SECONDS, markup=False)

    def choose_theme(self, name: str) -> None:
        self._wear(name)
        try:
            save_setting(("theme",), name)
        except TuiprofError as error:
            self.report(error)

    def _wear(self, name: str) -> None:
        self.look = self.looks[name]
        self._ascii.enabled = self.look.ascii or terminal_is_ascii()
        self.console.push_theme(Theme(self.look.styles))
        self.theme = name

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *([self._ascii] if self._ascii.enabled else [])]

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for key in self.explorer.current_keys() if self.explorer else ():
            about = f"Key: {' '.join(key.keys) or 'none'}   id: {key.id}"
            yield SystemCommand(key.help, about, partial(self.run_action, key.action, self.explorer))
        for name in self.looks:
            yield SystemCommand(f"Theme: {plain(name)}", "Use it, and remember it", partial(self.choose_theme, name))
