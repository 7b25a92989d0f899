"""Prints or writes what a command computed."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl
from rich.console import RenderableType

from tuiprof.analysis.arrange import Arrangement, arrange
from tuiprof.analysis.study import Study
from tuiprof.cli.options import Output, OutputFormat
from tuiprof.cli.terminal import end_progress, say, write
from tuiprof.model.selection import Selection
from tuiprof.model.units import counted
from tuiprof.report.columns import Column, column
from tuiprof.report.export import export
from tuiprof.report.formats import TEXT_FORMATS
from tuiprof.report.glyphs import to_ascii
from tuiprof.report.styles import plain_console
from tuiprof.report.text import text_table

TABLE_ROWS = 1000
PIPE_WIDTH = 160


def answer(
    view: str,
    table: pl.DataFrame,
    columns: Callable[[pl.DataFrame], Sequence[Column]],
    study: Study,
    selection: Selection,
    output: Output,
    sections: str | None = None,
) -> None:
    """`columns` and `sections` say how the table looks to people; the machine formats get every field."""
    table, fields = arranged(table, output), output.fields
    chosen = arrange(table, Arrangement(columns=fields))
    if output.file:
        export(chosen, output.file, study, selection, view)
        say(f"Wrote {counted(table.height, 'row')} to {output.file}")
    elif output.format != OutputFormat.table:
        write(TEXT_FORMATS[output.format](chosen))
    elif table.height:
        shown = table.head(TABLE_ROWS) if output.top is None else table
        looks = {one.field: replace(one, priority=1) for one in columns(shown)} if fields else {}
        wanted = [looks.get(field) or column(shown, field) for field in chosen.columns] if fields else columns(shown)
        show(text_table(shown, wanted, _width(), None if output.sort or fields else sections))
        if shown.height < table.height:
            say(f"Showing {shown.height:,} of {table.height:,} rows. Use --top N or --format csv for more.")
    if table.is_empty() and (selection or output.search):
        say(f"Nothing matches: {selection.describe() or output.search}.")
    if view not in ("warnings", "check") and (
        serious := [d for d in study.profile.diagnostics if d.severity != "info"]
    ):
        more = f" `tuiprof warnings` lists {len(serious) - 1} more." if len(serious) > 1 else ""
        say(f"{serious[0].severity}: {serious[0].message}{more}")


def arranged(table: pl.DataFrame, output: Output) -> pl.DataFrame:
    """The rows that were asked for, in order, with all their fields."""
    return arrange(table, Arrangement(output.search, output.sort, output.reverse, top=output.top))


def show(renderable: RenderableType) -> None:
    """Prints something meant for people."""
    end_progress()
    console = plain_console(width=_width())
    with console.capture() as capture:
        console.print(renderable, crop=False)
    write(capture.get() if console.encoding.startswith("utf") else to_ascii(capture.get()))


def _width() -> int:
    return shutil.get_terminal_size((PIPE_WIDTH, 0)).columns - (1 if sys.stdout.isatty() else 0)
