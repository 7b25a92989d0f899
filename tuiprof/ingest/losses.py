"""Names the counters that were asked for and are absent, blank or filled in."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import polars as pl

from tuiprof.ingest.gaps import MISSING_PASS
from tuiprof.ingest.names import workload_pass
from tuiprof.model.profile import Diagnostic
from tuiprof.model.units import counted
from tuiprof.readers.base import Pass

BLANK_COLUMN, MULTIPLEXED = "blank-column", "multiplexed"
_NAMED = 4


def unmet_requests(
    requested: Mapping[str, Sequence[str]], present: Collection[str], passes_read: Collection[str]
) -> Iterator[Diagnostic]:
    """A request for TCC_HIT is met by its channels, and one for a level counter by what it accumulates."""
    have = {*present, *(name.partition("[")[0].removesuffix("_ACCUM") for name in present)}
    lost = {name: [one for one in counters if one not in have] for name, counters in requested.items()}
    lost = {name: counters for name, counters in lost.items() if counters}
    if lost and not present:
        message = f"None of the {counted(len(lost), 'pass')} left any counters. Check the profiler's log."
        yield Diagnostic(MISSING_PASS, "warning", message, counters=tuple(one for v in lost.values() for one in v))
        return
    short = {name: counters for name, counters in lost.items() if workload_pass(name) in passes_read}
    for name, counters in lost.items():
        if name not in short:
            message = f"Pass {name} left no results, so these are missing: {_some(counters)}."
            yield Diagnostic(MISSING_PASS, "warning", message, counters=tuple(counters))
    if short:
        names = sorted({one for counters in short.values() for one in counters}, key=lambda one: ("[" in one, one))
        passes = f"{'pass' if len(short) == 1 else 'passes'} {_some(list(short))}"
        message = f"{counted(len(names), 'counter')} requested in {passes} left no values: {_some(names)}."
        yield Diagnostic(BLANK_COLUMN, "warning", message, counters=tuple(names))


def blank_columns(read: Pass) -> Iterator[Diagnostic]:
    nulls = read.dispatches.null_count().row(0, named=True)
    blank = [counter for name, counter in read.counters.items() if nulls[name] == read.dispatches.height]
    for file, counters in groupby(blank, lambda counter: counter.file):
        names = [counter.name for counter in counters]
        message = f"{file} has no values for {counted(len(names), 'counter')}: {_some(names)}."
        yield Diagnostic(BLANK_COLUMN, "warning", message, counters=tuple(names))


def filled_counters(read: Pass) -> Iterator[Diagnostic]:
    filled = [counter for counter in read.counters.values() if counter.filled]
    if not filled:
        return
    sets = {counter.pass_name: counter.name for counter in filled}
    message = (
        f"{Path(filled[0].file).name} is multiplexed: each launch measured one of {len(sets)} sets of counters, and "
        "the others are filled in from the nearest launches of the same kernel and shape."
    )
    lacks_a_set = pl.any_horizontal(pl.selectors.by_name(*sets.values()).is_null())
    if short := read.dispatches.select(lacks_a_set.sum()).item():
        message += f" Some stay missing for {counted(short, 'dispatch')} with too few such launches."
    yield Diagnostic(MULTIPLEXED, "info", message)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
