"""How the changes within one pair look to people."""

from __future__ import annotations

import polars as pl
from rich.text import Text

from tuiprof.analysis.compare.changes import METRIC, RESOURCE, STALL
from tuiprof.model import units
from tuiprof.report.columns import Column, Row, column, columns
from tuiprof.report.compare import signed, signed_percent

_SCALED_UNITS = ("%", "ns", "bytes")
_MOVED = pl.col("base") != pl.col("new")
_STALLS_SHOWN = 3
_TIMES_FROM_PCT = 900
NO_METRICS = "No metrics on both sides: use `rocprof-compute profile` or `ncu --set full`."


def change_columns(table: pl.DataFrame) -> list[Column]:
    def unit(row: Row) -> str:
        return "" if row["unit"] in _SCALED_UNITS else row["unit"]

    return [
        column(table, "section", shrink_to=14),
        column(table, "name", shrink_to=32, cut="middle"),
        Column("base", "Base", lambda row: _amount(row, "base"), right=True),
        Column("new", "New", lambda row: _amount(row, "new"), right=True),
        Column("unit", "Unit", unit, priority=2, shrink_to=8),
        Column("change_pct", "Change", _change, right=True),
        *columns(table, "suspect:3"),
    ]


def resource_line(table: pl.DataFrame) -> str:
    resources = table.filter(kind=RESOURCE)
    moved = _listed(resources.filter(_MOVED))
    return f"Resources: {moved or 'unchanged'}" if resources.height else ""


def stall_line(table: pl.DataFrame, count: int = _STALLS_SHOWN) -> str:
    stalls = table.filter(kind=STALL)
    return f"Wave time: {_listed(stalls.head(count))}" if stalls.height else ""


def metric_note(table: pl.DataFrame, comparable_only: bool) -> str:
    if table.filter(kind=METRIC).is_empty():
        return NO_METRICS
    return "Different hardware: only metrics that carry over are compared." if comparable_only else ""


def legend(table: pl.DataFrame) -> list[str]:
    """What the marks on these rows mean."""
    rules = ", ".join(table["suspect"].drop_nulls().unique().sort())
    return [
        *(["(In parentheses): no more than the launches of one side differ."] if table["within_spread"].any() else []),
        *([f"? marks a value in doubt: {rules}."] if rules else []),
    ]


def highlights(table: pl.DataFrame, count: int) -> pl.DataFrame:
    """The resources, the metrics that moved most without those that repeat another, and the stalls."""
    moved = table.filter(_MOVED, kind=METRIC).unique(["base", "new"], keep="first", maintain_order=True)
    return pl.concat([table.filter(kind=RESOURCE), moved.head(count), table.filter(kind=STALL)])


def _listed(rows: pl.DataFrame) -> str:
    moves = (f"{row['name']} {_amount(row, 'base')} → {_amount(row, 'new')}" for row in rows.iter_rows(named=True))
    return units.plain(" · ".join(moves))


def _amount(row: Row, side: str) -> str:
    if row["unit"] in _SCALED_UNITS:
        return units.quantity(row[side], row["unit"])
    return units.number(row[side]) if row["kind"] == RESOURCE else units.compact(row[side])


def _change(row: Row) -> Text:
    """Shares change by points."""
    change = row["change_pct"]
    if row["base"] == row["new"]:
        return Text("none", "muted")
    if row["unit"] == "%":
        text = signed(round(row["new"] - row["base"], 1), lambda points: f"{points:,.1f} pt")
    elif change is None:
        text = "from 0"
    else:
        text = f"{units.compact(1 + change / 100)}×" if change > _TIMES_FROM_PCT else signed_percent(change)
    text = "? " * bool(row["suspect"]) + text
    return Text(f"({text})", "muted") if row["within_spread"] else Text(text)
