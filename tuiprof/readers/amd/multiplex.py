"""Iteration multiplexing: each launch collects one set of counters, and takes the others from its siblings."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from tuiprof.model import schema
from tuiprof.model.profile import Counter
from tuiprof.readers.base import Pass


def demultiplexed(sets: Sequence[Pass]) -> Pass:
    """A sibling has the same kernel and shape. It comes from the same round of sets if it can, else the nearest."""
    launches = pl.concat(
        one.dispatches.drop(pl.selectors.by_name(*one.counters)).with_row_index("row").with_columns(set=number)
        for number, one in enumerate(sets)
    ).sort("dispatch_id", maintain_order=True)
    alike = [name for name in ("guid", "kernel", *schema.LAUNCH_SHAPE) if name in launches]
    launches = launches.with_columns(round=pl.int_range(pl.len()).over(alike) // len(sets))
    counters: dict[str, Counter] = {}
    columns: dict[str, pl.Series] = {}
    for number, one in enumerate(sets):
        own = launches.with_columns(donor=pl.when(pl.col("set") == number).then("row"))
        in_round = own.with_columns(pl.coalesce("donor", pl.col("donor").min().over(*alike, "round")))
        donors = in_round.select(pl.col("donor").forward_fill().backward_fill().over(alike)).to_series()
        is_own = own["donor"].is_not_null()
        for name, counter in one.counters.items():
            values = one.dispatches[name].gather(donors)
            if name in columns:  # in several sets: a launch's own reading comes first
                values = values.zip_with(is_own | columns[name].is_null(), columns[name])
            counters.setdefault(name, replace(counter, filled=True))
            columns[name] = values
    return Pass(launches.drop("row", "set", "round").hstack(list(columns.values())), counters)
