"""Finds the framework operator that launched each kernel."""

from __future__ import annotations

import polars as pl

from tuiprof.model import schema
from tuiprof.readers.arrays import np

_NEVER = -(2**63)


def with_operators(dispatches: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Sets `operator` and `input_shapes` from the innermost operator around the launch call.

    Both frames need `pid` and `correlation_id`."""
    events = schema.padded(events, {"input_shapes": pl.String})
    key = ("pid", "correlation_id")
    calls = events.filter(pl.col("category") == "api", pl.col("correlation_id") > 0)
    calls = calls.join(dispatches.select(key), key, "semi", nulls_equal=True).sort("start_ns")
    launches = _enclosed(calls.unique(key, keep="first"), events.filter(pl.col("category") == "operator"))
    launches = launches.select(*key, "operator", "input_shapes")
    return dispatches.join(launches, key, "left", nulls_equal=True, maintain_order="left")


def _enclosed(calls: pl.DataFrame, operators: pl.DataFrame) -> pl.DataFrame:
    """The calls, each with the last operator of its thread that began before it and was still running."""
    start, end = pl.col("start_ns"), pl.col("end_ns")
    middle = start + (end - start) // 2  # rounded times can put the edges of a call outside its operator
    calls = calls.select("pid", "thread", "correlation_id", start_ns=middle, end_ns=middle, is_call=True)
    operators = operators.select("pid", "thread", "name", "input_shapes", start, end, is_call=False)
    items = pl.concat([operators, calls], how="diagonal").drop_nulls(["start_ns", "end_ns"])
    items = items.sort("pid", "thread", start, "is_call", -end, maintain_order=True)
    opens_thread = items.select(pl.struct("pid", "thread").is_first_distinct()).to_series().to_numpy()
    ends = items["end_ns"].to_numpy()
    reach = np.where(items["is_call"].to_numpy(), _NEVER, ends)
    parent = np.where(opens_thread, -1, np.arange(items.height) - 1)
    # Each item leaps back over its predecessor's own leap, so the rounds are few however long the trace is.
    pending = np.arange(items.height)
    while len(pending := pending[(parent[pending] >= 0) & (reach[parent[pending]] < ends[pending])]):
        parent[pending] = parent[parent[pending]]
    around = items.select("input_shapes", operator="name").select(pl.all().gather(pl.Series(parent).replace(-1, None)))
    return items.with_columns(around).filter("is_call")
