"""How warnings look to people."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tuiprof.analysis.rules import RULES
from tuiprof.model.symbols import elide
from tuiprof.model.units import plain
from tuiprof.report.columns import Column, Row, column, columns
from tuiprof.report.lines import Hanging
from tuiprof.report.tables import process_columns

NO_WARNINGS = "No warnings: nothing in the measurements looks wrong."
_NAME_WIDTH = 32


def warning_columns(table: pl.DataFrame) -> list[Column]:
    return [_severity_column(table), column(table, "rule", shrink_to=None), *offender_columns(table)]


def offender_columns(table: pl.DataFrame) -> list[Column]:
    """For the warnings of one rule."""
    return [
        *process_columns(table),
        *columns(table, "dispatch_id:1 short_name:1"),
        column(table, "message", shrink_to=30),
    ]


def summary_columns(table: pl.DataFrame) -> list[Column]:
    return [_severity_column(table), column(table, "rule", shrink_to=None), column(table, "summary", title="Found")]


def labelled(*rows: tuple[str | Text, str | Text]) -> Table:
    """Text that wraps beside its label."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in rows:
        grid.add_row(
            Text(label, "muted") if isinstance(label, str) else label,
            Text(plain(text)) if isinstance(text, str) else text,
        )
    return grid


def explanation(rule: str) -> list[tuple[str, str]]:
    """Rows for `labelled`. What was noticed while reading explains itself."""
    return [("Cause", RULES[rule].cause), ("To do", RULES[rule].advice)] if rule in RULES else []


def warnings_report(summary: pl.DataFrame, warnings: pl.DataFrame, most: int, advice: bool = True) -> RenderableType:
    """Each rule with its first `most` warnings. Messages wrap, since their ends say what to do."""
    places = [one.field for one in process_columns(warnings)]
    parts: list[RenderableType] = []
    for group in summary.iter_rows(named=True):
        listed = warnings.filter(rule=group["rule"])
        heading = Text.assemble((f"{group['severity']:<7}", group["severity"]), "  ", (plain(group["rule"]), "heading"))
        if group["dispatches"] and group["rule"] in RULES:
            heading.append(f": {group['summary']}")
        lines = [*_lines(listed.head(most), places, group["severity"])]
        if listed.height > most:
            more = f"and {listed.height - most:,} more: tuiprof warnings --rule {plain(group['rule'])} lists them"
            lines.append(Text(more, "muted"))
        if advice and group["dispatches"] and group["severity"] != "info" and group["rule"] in RULES:
            lines.append(Text(RULES[group["rule"]].advice, "muted"))
        parts += [*([Text()] if parts else []), heading, *(Hanging(line, 2) for line in lines)]
    return Group(*parts)


def _lines(warnings: pl.DataFrame, places: list[str], gravest: str) -> Iterator[Text]:
    for row in warnings.iter_rows(named=True):
        milder = f"({row['severity']}) " if row["severity"] != gravest else ""
        where = place_of(row, places)
        yield Text.assemble((milder, "muted"), (f"{where}: " if where else "", "accent"), plain(row["message"]))


def place_of(warning: Row, fields: list[str]) -> str:
    """As in "rank 3, dispatch 17, gemm"."""
    words = [f"{field} {warning[field]}" for field in fields if warning[field] is not None]
    if warning["dispatch_id"] is not None:
        words += [f"dispatch {warning['dispatch_id']}", elide(warning["short_name"] or "", _NAME_WIDTH)]
    return plain(", ".join(filter(None, words)))


def _severity_column(table: pl.DataFrame) -> Column:
    return column(table, "severity", shrink_to=None, draw=lambda row: Text(row["severity"], row["severity"]))
