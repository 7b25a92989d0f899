"""The application: its first screen, themes and palette. It imports Polars only after that screen is drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from rich.theme import Theme
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.screen import Screen
from textual.widgets import Static

from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.settings import Settings, save_setting
from tuiprof.model.units import plain
from tuiprof.tui.background import Background
from tuiprof.tui.themes import AsciiOnly, load_themes, terminal_is_ascii
from tuiprof.tui.widgets.progress import ProgressLine

if TYPE_CHECKING:
    from tuiprof.tui.view import Context


@dataclass(frozen=True)
class Launch:
    title: str
    load: Callable[[], Context]
    arguments: Sequence[str] = ()  # the paths and reading options, for commands that reproduce a view
    settings: Settings = Settings()  # noqa: RUF009 (it is frozen)
    theme: str | None = None


class TuiprofApp(App[TuiprofError]):
    """Exits with the error if the profile cannot be opened."""

    CSS_PATH = "app.tcss"
    TITLE = "tuiprof"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit", "quit", id="quit", tooltip="Quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("escape", "cancel_loading", show=False),
    ]

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.launch = launch
        self.animation_level = "none"
        self._loading = Background()
        self._ascii = AsciiOnly()
        self.looks, self._theme_failures = load_themes()
        for name, look in self.looks.items():
            self.register_theme(look.as_textual(name))
        if launch.theme and launch.theme not in self.looks:
            advice = suggestion(launch.theme, self.looks, f"The themes are {', '.join(self.looks)}.")
            raise self._theme_failures.get(launch.theme) or TuiprofError("use the theme", "it is not found", advice)
        wanted = launch.theme or launch.settings.theme
        self._wear(wanted if wanted in self.looks else "dark")

    def compose(self) -> ComposeResult:
        yield Static(f" tuiprof  {plain(self.launch.title)}", id="title", markup=False)
        yield ProgressLine(self._loading, "Opening the profile", id="opening")

    def on_mount(self) -> None:
        self.set_keymap(self.launch.settings.keys)
        self.query_one(ProgressLine).start(delay=0)
        for failure in self._theme_failures.values():
            self.report(failure)
        self.call_after_refresh(lambda: self.run_worker(self._open()))

    async def _open(self) -> None:
        def load() -> Callable[[], Screen[None]]:
            from tuiprof.tui.explorer import Explorer
            from tuiprof.tui.navigation import Navigation
            from tuiprof.tui.sheet import compute_sheet

            navigation = Navigation.start(self.launch.load())
            return partial(Explorer, navigation, compute_sheet(navigation, self.size.width))

        try:
            explorer = await self._loading.run(load)
        except TuiprofError as error:
            self.exit(error)
            return
        self.query_one(ProgressLine).stop()
        await self.push_screen(explorer())
        if self.launch.theme:
            self.choose_theme(self.launch.theme)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "cancel_loading" or len(self.screen_stack) == 1

    def action_cancel_loading(self) -> None:
        self.exit()

    def report(self, error: TuiprofError) -> None:
        self.notify(plain(error), severity="error", timeout=8, markup=False)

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
        from tuiprof.tui.keys import active_keys

        for key in active_keys(screen):
            yield SystemCommand(key.help, f"Key: {key.keys}", partial(self.run_action, key.action, key.owner))
        for name in self.looks:
            yield SystemCommand(f"Theme: {plain(name)}", "Use it, and remember it", partial(self.choose_theme, name))
