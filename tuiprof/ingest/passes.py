"""Merges the passes of one rank into one table of dispatches."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl
from msgspec.structs import replace

from tuiprof.expr.compile import column, divide
from tuiprof.model import schema
from tuiprof.model.profile import Counter
from tuiprof.readers.base import Pass

_MATCH = ("kernel", *schema.LAUNCH_SHAPE, "occurrence")


def merge_passes(passes: Sequence[Pass]) -> Pass:
    """Matches launches by kernel, shape and occurrence. The first pass names them, and the duration is the mean."""
    if len(passes) == 1:
        return passes[0]
    launches = pl.concat([_numbered(one.dispatches.select(*schema.DISPATCHES)) for one in passes])
    duration = pl.col("duration_ns")
    fields = [name for name in schema.DISPATCHES if name not in (*_MATCH, "duration_ns")]
    merged = launches.group_by(_MATCH, maintain_order=True).agg(
        pl.col(fields).first(), duration.mean(), spread=divide(duration.max(), duration.min())
    )
    merged = merged.with_columns(
        merged=True, pass_spread="spread", time_fault=pl.when(duration.is_null()).then("time_fault")
    )
    return _with_counters(merged, {}, passes)


def add_side_passes(main: Pass, sides: Sequence[Pass]) -> Pass:
    """Adds the counters of side files to a table that is already merged and alone supplies the times."""
    fresh = [side for side in sides if any(n.endswith("_ACCUM") and n not in main.counters for n in side.counters)]
    return _with_counters(_numbered(main.dispatches), dict(main.counters), fresh) if fresh else main


def join_execution(parts: Sequence[Pass]) -> Pass:
    """Files of one execution, such as a kernel trace and its counters, describe the same dispatch ids."""
    joined, *others = sorted(parts, key=lambda part: not part.counters)
    for other in others:
        counters = {**other.counters, **joined.counters}
        both = joined.dispatches.join(
            other.dispatches, "dispatch_id", "full", suffix="#other", coalesce=True, maintain_order="left_right"
        )
        repeated = [name.removesuffix("#other") for name in both.columns if name.endswith("#other")]
        both = both.with_columns(pl.coalesce(column(name), column(f"{name}#other")) for name in repeated)
        joined = Pass(schema.conform(both, schema.DISPATCHES, tuple(counters)), counters, joined.name)
    return joined


def _numbered(dispatches: pl.DataFrame) -> pl.DataFrame:
    order = pl.struct(pl.col("dispatch_id"), row=pl.int_range(pl.len()))
    return dispatches.with_columns(occurrence=order.rank("ordinal").over(_MATCH[:-1]))


def _with_counters(dispatches: pl.DataFrame, counters: dict[str, Counter], passes: Sequence[Pass]) -> Pass:
    keys, columns = dispatches.select(_MATCH), []
    for number, one in enumerate(passes):
        theirs = _numbered(one.dispatches.select("dispatch_id", *_MATCH[:-1])).with_row_index("row")
        rows = keys.join(theirs, _MATCH, "left", nulls_equal=True, maintain_order="left")["row"]
        for name, counter in one.counters.items():
            pass_name = counter.pass_name or one.name or f"pass_{number}"
            names = (name, f"{name}@{pass_name}", f"{name}@{pass_name}_{number}")
            free = next(candidate for candidate in names if candidate not in counters)
            counters[free] = replace(counter, name=free, pass_name=pass_name)
            columns.append(one.dispatches[name].gather(rows).alias(free))
    return Pass(schema.conform(dispatches.hstack(columns), schema.DISPATCHES, tuple(counters)), counters)
