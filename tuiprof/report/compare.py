"""How a comparison of kernels looks to people."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl
from rich.text import Text

from tuiprof.analysis.compare.comparison import Comparison
from tuiprof.analysis.compare.pairing import kernels_of
from tuiprof.model import units
from tuiprof.model.symbols import elide
from tuiprof.report.columns import Column, Row, column

GUESS = "≈"
_STYLES = {"slower": "error", "faster": "good", "added": "warning", "removed": "info", "unsure": "muted", "same": ""}
_PAIRINGS = {
    "hand": "Paired by hand",
    "bare name": "Guessed from the name without arguments",
    "template": "Guessed from the name without template numbers",
    "function": "Guessed from the function's name",
    "operator": "Guessed from the operator",
    "similar name": "Guessed from a similar name",
    "only kernel": "Guessed, as the only kernels",
}


def signed(value: float | None, show: Callable[[float], str]) -> str:
    return units.MISSING if value is None else ("+" if value > 0 else "-" if value < 0 else "") + show(abs(value))


def signed_percent(value: float | None) -> str:
    return signed(value if value is None else round(value, 1), units.percent)


def calls(row: Row) -> str:
    old, now = units.number(row["base_calls"]), units.number(row["new_calls"])
    return now if old == now else f"{old}→{now}"


def interval(row: Row) -> str:
    return "" if row["low_pct"] is None else f"{signed_percent(row['low_pct'])} to {signed_percent(row['high_pct'])}"


def comparison_columns(table: pl.DataFrame) -> list[Column]:
    recounted = (table["base_calls"] != table["new_calls"]).any()

    def verdict(row: Row) -> Text:
        return Text.assemble((row["verdict"], _STYLES[row["verdict"]]), (f" {GUESS}" * row["guessed"], "warning"))

    return [
        column(table, "short_name", shrink_to=18),
        Column("new_calls", "Calls", calls, right=True, priority=2 if recounted else 4),
        column(table, "base_ns", priority=3),
        column(table, "new_ns"),
        Column("delta_ns", "Change", lambda row: signed(row["delta_ns"], units.duration), right=True),
        Column("change_pct", "Per call", lambda row: signed_percent(row["change_pct"]), right=True),
        Column("verdict", "Verdict", verdict),
        *([Column("low_pct", "Within", interval, right=True, priority=6)] if table["low_pct"].count() else []),
        *([column(table, "note", draw=lambda row: row["note"] or "", priority=5)] if table["note"].count() else []),
    ]


def summary(table: pl.DataFrame) -> str:
    """The answer in one line."""
    base, new = (float(table[side].sum()) if table[side].count() else None for side in ("base_ns", "new_ns"))
    change = f" ({signed_percent(100 * (new / base - 1))})" if base and new else ""
    counts = dict(table["verdict"].value_counts().rows())
    verdicts = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _STYLES if verdict in counts)
    return f"Total {units.duration(base)} → {units.duration(new)}{change}: {verdicts}"


def guesses(table: pl.DataFrame) -> str:
    count = int(table["guessed"].sum())
    return f"{GUESS} marks {units.counted(count, 'guessed pair')}; --match OLD=NEW overrules a guess." if count else ""


def pairing(comparison: Comparison, row: Row, width: int) -> str:
    """How the pair came about and who is in it, unless the names are simply equal."""
    pair = comparison.pairs[row["short_name"]]
    if pair.paired_by not in _PAIRINGS:
        return ""
    sides = ((comparison.base, kernels_of(pair.base)), (comparison.new, kernels_of(pair.new)))
    names = [
        elide(side.study.short_names[kernels[0]], width) if len(kernels) == 1 else units.counted(len(kernels), "kernel")
        for side, kernels in sides
    ]
    return f"{_PAIRINGS[pair.paired_by]}: {' → '.join(names)}"


def judgement(row: Row) -> Text:
    """The verdict with what it rests on."""
    verdict = row["verdict"]
    if verdict in ("added", "removed"):
        where = "the new side" if verdict == "added" else "the baseline"
        grounds = f"only {where} has it"
    else:
        change = "" if row["change_pct"] is None else signed_percent(row["change_pct"])
        change += f" ({interval(row)})" if interval(row) else ""
        launches = f"{calls(row)} call{'s' * (calls(row) != '1')}"
        grounds = ", ".join(filter(None, (change, launches, row["note"])))
    return Text.assemble((verdict.capitalize(), _STYLES[verdict] or "heading"), f": {grounds}")


def pair_detail(comparison: Comparison, row: Row, width: int) -> list[Text]:
    paired = pairing(comparison, row, max(width // 3, 24))
    return [
        judgement(row),
        *([Text(units.plain(paired), "warning" if row["guessed"] else "")] if paired else []),
        *(Text(units.plain(caveat), "muted") for caveat in comparison.caveats),
    ]
