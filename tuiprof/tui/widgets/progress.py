"""A one-line progress bar for background work."""

from __future__ import annotations

from rich.text import Text
from textual.timer import Timer
from textual.widget import Widget

from tuiprof.model.symbols import elide
from tuiprof.model.units import plain
from tuiprof.tui.background import Background

_BAR = 20
_TICK_SECONDS = 0.1


class ProgressLine(Widget):
    """Ticks only while work runs, so that an idle explorer sends nothing to the terminal."""

    def __init__(self, work: Background, label: str, id: str | None = None) -> None:
        super().__init__(id=id)
        self._work, self._label = work, label
        self._timer: Timer | None = None
        self._ticks = 0
        self.display = False

    def start(self, delay: float = 0.2) -> None:
        """Quick work is over before the bar appears."""
        self._ticks = -round(delay / _TICK_SECONDS)
        self.display = not delay
        self._timer = self._timer or self.set_interval(_TICK_SECONDS, self._tick)

    def stop(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer, self.display = None, False

    def _tick(self) -> None:
        self._ticks += 1
        self.display = self._ticks >= 0
        self.refresh()

    def render(self) -> Text:
        label, done, total = self._work.progress
        first, last = (0, _BAR * done // total) if total > 1 else (self._ticks % _BAR, self._ticks % _BAR + 3)
        bar = "".join("█" if first <= cell < last else "░" for cell in range(_BAR))
        label = elide(plain(label or self._label), max(self.size.width - _BAR - 18, 8))
        style = self.app.console.get_style
        return Text.assemble(" ", (bar, style("bar")), f" {label}  ", ("Esc cancels", style("muted")), no_wrap=True)
