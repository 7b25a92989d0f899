"""A table as text for people."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl
from rich.text import Text

from tuiprof.model.units import plain
from tuiprof.report.columns import GAP, Column, fit


def text_table(table: pl.DataFrame, columns: Sequence[Column], width: int, sections: str | None = None) -> Text:
    """With `sections`, the value of that field heads each run of rows that share it."""
    shown = fit(table, columns, width)
    gap = Text(" " * GAP)
    lines = [Text(gap.plain.join(column.heading() for column in shown), "heading")]
    section = None
    for row in table.iter_rows(named=True):
        if sections and row[sections] != section:
            section = row[sections]
            lines += [Text(), Text(plain(section), "accent")]
        lines.append(gap.join(column.cell(row) for column in shown))
    for line in lines:
        line.rstrip()
    return Text("\n", no_wrap=True, overflow="ignore").join(lines)
