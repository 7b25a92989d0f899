"""The columns that people see of the hotspots."""

from __future__ import annotations

import re
from collections.abc import Callable

import polars as pl
from rich.text import Text

from tuiprof.analysis.samples.totals import FEW_SAMPLES
from tuiprof.model import units
from tuiprof.model.samples import FRAME_SEPARATOR
from tuiprof.report.columns import Column, Row, bar, column
from tuiprof.report.stalls import key, stacked_bar, swatch

FEW_MARK = "~"
FEW_NOTE = f"{FEW_MARK} marks a share that rests on fewer than {FEW_SAMPLES} samples."
NO_INSTRUCTION, NO_KERNEL, NO_SOURCE = "(not decoded)", "(no kernel)", "(no source line)"

# Fields in order, each with its priority. Those that a table lacks, or has no value for, are left out.
_CYCLES = "stall_cycles:2 hits:3 idle_cycles:7"
_LAYOUTS = {
    "instruction": f"heat instruction source:2 top_stall:2 states:4 {_CYCLES} address:5 active_lanes:6 short_name:3",
    "address": f"heat address instruction source:3 top_stall:2 states:4 {_CYCLES} active_lanes:6 short_name:5",
    "lanes": "heat active_lanes lanes_pct instruction source:2 address:4 short_name:3",
    "line": f"heat source code:3 top_stall:2 states:4 {_CYCLES} instructions:6 active_lanes:6",
    "source": f"heat inlined_pct:2 line code top_stall:3 states:4 {_CYCLES}",
    "stall": "stall_reason samples pct pct_of_all:3 meaning:2",
    "opcode": f"heat supported opcode class:4 shape:5 precision:5 issued_pct:3 stalled_pct:3 top_stall:2 {_CYCLES}"
    " instructions:7",
    "class": f"heat class states top_stall:2 issued:4 stalled:4 {_CYCLES} instructions:5 active_lanes:6",
    "kernel": f"heat short_name states top_stall:2 issued:4 stalled:4 {_CYCLES} active_lanes:5",
}


def hotspot_columns(table: pl.DataFrame, by: str = "instruction") -> list[Column]:
    layout = _LAYOUTS["line" if by == "call-site" else by]
    sampled = table["samples"].count() > 0
    layout = layout.replace("heat", "pct samples latency_cycles:2" if sampled else "pct latency_cycles")
    if "supported" in table.columns:
        layout = layout.replace("instructions:7", "instructions:2")
    chosen = []
    for word in layout.split():
        field, _, priority = word.partition(":")
        if _tells_something(table, field, essential=not priority):
            chosen.append(_column(table, field, int(priority or 1), by))
    return chosen


def reading_aids(table: pl.DataFrame, by: str) -> list[str]:
    """What the marks in a printed table mean."""
    aids = [FEW_NOTE] if table["few_samples"].any() else []
    if by not in ("stall", "lanes") and table["issued"].count():
        aids.append(key(table.select(pl.selectors.integer().sum()).row(0, named=True)))
    return aids


def short_source(source: str) -> str:
    """`file:line` of the leaf, without folders."""
    return re.split(r"[/\\]", source.partition(FRAME_SEPARATOR)[0])[-1]


def tidy(instruction: str) -> str:
    return " ".join(instruction.split())


def share(row: Row) -> str:
    return FEW_MARK * bool(row["few_samples"]) + units.percent(row["pct"]) if row["pct"] else ""


def _tells_something(table: pl.DataFrame, field: str, essential: bool) -> bool:
    if field == "states":
        return table["issued"].count() > 0
    if field not in table.columns:
        return False
    if field == "short_name" and not essential:
        return table[field].n_unique() > 1
    return table[field].count() > 0 or (essential and field not in ("address", "code", "lanes_pct"))


def _column(table: pl.DataFrame, field: str, priority: int, by: str) -> Column:
    if field == "states":
        return Column(
            "stalled_pct",
            "Issued, stalls",
            lambda row: stacked_bar(row, 20 if priority == 1 else 15),
            priority=priority,
        )
    usual = column(table, field, priority=priority)
    hottest = max(table["pct"].drop_nulls().sort().tail(1), default=0) or 1

    def text(absent: str = "", show: Callable[[str], str] = str) -> Callable[[Row], str | Text]:
        return lambda row: Text(absent, "muted") if row[field] is None else show(row[field])

    looks: dict[str, dict[str, object]] = {
        # Bars are relative to the hottest row, since a single instruction seldom has over a few percent.
        "pct": {"draw": lambda row: bar(100 * (row["pct"] or 0) / hottest, 4) + f"{share(row):>7}", "right": False},
        "instruction": {"draw": text(NO_INSTRUCTION, tidy), "shrink_to": 16},
        "opcode": {"draw": text(NO_INSTRUCTION), "shrink_to": 20},
        "short_name": {"draw": text(NO_KERNEL), "shrink_to": 16},
        "source": {"draw": text(NO_SOURCE * (priority == 1), short_source), "shrink_to": 16 if priority == 1 else 10},
        "line": {"draw": text(show=str)}
        if "code" in table and table["code"].count()
        else {"draw": _place, "right": False},
        "code": {"draw": _code if by == "source" else text(), "shrink_to": 30 if by == "source" else 14},
        "address": {"draw": text(show=hex)},  # type: ignore[arg-type]
        "top_stall": {"shrink_to": 8},
        "stall_reason": {"draw": _reason, "shrink_to": None},
        "active_lanes": {"title": "Lanes"},
        "lanes_pct": {"title": "Of wave"},
        "inlined_pct": {"title": "Inlined"},
        "issued_pct": {"title": "Issued"},
        "stalled_pct": {"title": "Stalled"},
        "pct_of_all": {"title": "Of all"},
        "latency_cycles": {"title": "Cycles"},
        "stall_cycles": {"title": "Stalled"},
        "idle_cycles": {"title": "Idle"},
        "supported": {"draw": text(show=lambda yes: "yes" if yes else "NO")},
    }
    # A listing is mostly cold, and a dash or 0 in every cell would hide the heat.
    blank_if_cold = {"draw": lambda row: usual.draw(row) if row[field] or (row["pct"] and row[field] == 0) else ""}
    return column(table, field, priority=priority, **(blank_if_cold | looks.get(field, {})))


def _place(row: Row) -> str:
    return short_source(row["source"]) if row["source"] else NO_SOURCE


def _code(row: Row) -> str | Text:
    return Text(units.plain(_place(row)), "muted") if row["code"] is None else str(row["code"])


def _reason(row: Row) -> Text:
    return Text.assemble(swatch(row["kind"]), " ", units.plain(row["stall_reason"] or "(not recorded)")[:40])
