"""The spread of a kernel's durations, as a histogram."""

from __future__ import annotations

from rich.text import Text

from tuiprof.analysis.charts.durations import Spread
from tuiprof.model import units
from tuiprof.report.bars import upright_bars
from tuiprof.report.columns import Row
from tuiprof.report.kernel_summary.gauges import GAP


def _histogram(spread: Spread, rows: int) -> list[Text]:
    lines = [Text(line, "bar") for line in upright_bars(spread.counts, max(spread.counts), rows)]
    if spread.own_bin is not None:
        for line in lines:
            line.stylize("warning", spread.own_bin, spread.own_bin + 1)
    return lines


def _typical(spread: Spread) -> str:
    if spread.calls == 1:
        return f"{units.duration(spread.median_ns)}, its only call"
    if spread.own_ns is None:
        return f"median {units.duration(spread.median_ns)}"
    return f"this one {spread.own_ns / spread.median_ns:,.2f}× median"


def short_durations(spread: Spread) -> Text:
    if not spread.counts:
        every = _typical(spread) if spread.calls == 1 else f"{units.duration(spread.min_ns)} in every call"
        return Text(f"Duration {every}")
    low, high = units.duration(spread.min_ns), units.duration(spread.max_ns)
    return Text.assemble(f"Durations {low} ", *_histogram(spread, 1), f" {high}{GAP}{_typical(spread)}")


def tall_durations(spread: Spread) -> list[Text]:
    if not spread.counts:
        return [short_durations(spread)]
    low, high = units.duration(spread.min_ns), units.duration(spread.max_ns)
    middle = ("log scale" if spread.logarithmic else "").center(len(spread.counts) - len(low) - len(high))
    pointer = [] if spread.own_bin is None else [Text(" " * spread.own_bin + "▲", "warning")]
    heading = Text(f"Durations of {units.counted(spread.calls, 'call')}: {_typical(spread)}")
    return [heading, *_histogram(spread, 3), *pointer, Text(low + middle + high, "muted")]


def only_totals(total: Row) -> list[Text]:
    """Of a kernel that only a summary file lists."""
    if not total.get("calls"):
        return []
    line = f"{units.counted(total['calls'], 'call')}, {units.duration(total['mean_ns'])} on average"
    if total["min_ns"] is not None and total["max_ns"] is not None:
        line += f", from {units.duration(total['min_ns'])} to {units.duration(total['max_ns'])}"
    return [Text(line), Text("The profile has only totals, no single dispatches.", "muted")]
