"""Lines of text that are wrapped or cut to a width."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

_WRAPPER = Console()
_HANG = 2


@dataclass(frozen=True)
class Hanging:
    """Wrapped text whose later lines are indented further. Rich's Padding would leave spaces at the line ends."""

    text: Text
    indent: int = 0

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        return self.lines(options.max_width)

    def lines(self, width: int) -> list[Text]:
        if self.indent + self.text.cell_len <= width:
            return [Text.assemble(" " * self.indent, self.text)]
        wrapped = self.text.wrap(_WRAPPER, max(width - self.indent - _HANG, 10))
        for line in wrapped:
            line.rstrip()
        return [Text.assemble(" " * (self.indent + _HANG * bool(number)), line) for number, line in enumerate(wrapped)]


def one_line(text: Text) -> Text:
    return Text.assemble(text, no_wrap=True, overflow="ellipsis")


def clipped(lines: Iterable[Text], width: int) -> Text:
    """Joined, with each cut at the width."""
    copies = [line.copy() for line in lines]
    for line in copies:
        line.truncate(width, overflow="ellipsis")
        line.rstrip()
    return Text("\n", no_wrap=True).join(copies)
