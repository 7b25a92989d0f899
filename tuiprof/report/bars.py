"""Bars drawn in eighths of a cell."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rich.text import Text

_WIDTHS, _HEIGHTS = " ▏▎▍▌▋▊▉", " ▁▂▃▄▅▆▇█"


def bar(share: float | None, width: int, style: str = "bar") -> Text:
    """`share` runs from 0 to 100."""
    eighths = 0 if share is None else round(min(max(share, 0), 100) * width * 8 / 100)
    return Text(("█" * (eighths // 8) + _WIDTHS[eighths % 8].strip()).ljust(width), style)


def upright_bars(values: Sequence[float], top: float, height: int) -> list[str]:
    """The lines of a chart with a cell across for each value. Any value above 0 shows."""
    eighths = [math.ceil(8 * height * value / top - 1e-9) for value in values]
    return ["".join(_HEIGHTS[min(max(one - 8 * line, 0), 8)] for one in eighths) for line in reversed(range(height))]
