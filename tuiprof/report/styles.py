"""The named styles that reports draw with. The explorer's themes give them their own colours."""

from __future__ import annotations

from typing import Any

from rich.console import Console
from rich.theme import Theme

STYLES = {
    "heading": "bold",
    "muted": "dim",
    "accent": "cyan",
    "bar": "blue",
    "good": "green",
    "info": "cyan",
    "warning": "yellow",
    "error": "red",
    "series1": "blue",
    "series2": "yellow",
    "series3": "green",
    "series4": "magenta",
    "series5": "cyan",
    "series6": "red",
}


def plain_console(styles: dict[str, str] = STYLES, **options: Any) -> Console:
    """A console that never takes text for markup, emoji codes or something to highlight."""
    return Console(theme=Theme(styles), markup=False, emoji=False, highlight=False, **options)
