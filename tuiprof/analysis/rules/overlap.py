"""Dispatches that ran at the same time on one GPU."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from tuiprof.analysis.rules.base import EVERY_COUNTER, Limits, Rule, flag
from tuiprof.analysis.rules.inspection import Inspection
from tuiprof.analysis.rules.wording import time
from tuiprof.model.schema import PROCESS_KEY

_GPU = (*PROCESS_KEY, "gpu")


def _find(seen: Inspection, limits: Limits) -> Iterator[pl.DataFrame]:
    if not seen.amd_devices:
        return
    dispatches = seen.dispatches(["gpu", "queue", "start_ns", "end_ns", "duration_ns", "merged", "arch"])
    dispatches = dispatches.filter(~pl.col("merged"), seen.runs_on("amd")).drop_nulls(["start_ns", "duration_ns"])
    shared = pl.col("shared_ns")
    overlapping = _overlaps(dispatches, _GPU).filter(shared > limits["min_share"] * pl.col("duration_ns"))
    if overlapping.is_empty():
        return
    counted = pl.col("row").is_in(_rows_with_counters(seen).implode())
    message = pl.format(
        "dispatch {} ran on the same GPU for {} of its {}, so its counters include that work",
        *("other", time(shared), time(pl.col("duration_ns"))),
    )
    yield flag(overlapping, counted, "warning", message, [EVERY_COUNTER])
    # In a trace, work from several queues is meant to overlap, and a queue may start a kernel as the last one ends.
    nested = _overlaps(dispatches.drop_nulls("queue"), (*_GPU, "queue")).filter("nested")
    message = pl.format(
        "it ran wholly within dispatch {} of the same queue, so their times add up to too much", "other"
    )
    yield flag(nested, ~counted, "info", message)


def _overlaps(dispatches: pl.DataFrame, place: tuple[str, ...]) -> pl.DataFrame:
    """Adds the `other` dispatch that shares most time with each, that `shared_ns`, and whether it is `nested` in it."""
    start, end, id = pl.col("start_ns"), pl.col("end_ns"), pl.col("dispatch_id")
    dispatches = dispatches.sort(start, end, descending=[False, True]).with_columns(
        earlier_end=end.cum_max().shift().over(place),
        earlier=pl.when(end == end.cum_max()).then(id).forward_fill().shift().over(place),
        with_next=(pl.min_horizontal(end, end.shift(-1)) - start.shift(-1)).over(place).fill_null(0),
        next=id.shift(-1).over(place),
    )
    with_earlier = (pl.col("earlier_end").clip(upper_bound=end) - start).fill_null(0)
    nested = (pl.col("earlier_end") >= end).fill_null(False)
    return dispatches.with_columns(
        shared_ns=pl.max_horizontal(with_earlier, "with_next"),
        other=pl.when(with_earlier >= pl.col("with_next")).then("earlier").otherwise("next"),
        nested=nested,
    )


def _rows_with_counters(seen: Inspection) -> pl.Series:
    totals = [name for name in seen.counters if "[" not in name] or list(seen.counters)
    if not totals:
        return pl.Series(dtype=pl.UInt32)
    collected = pl.any_horizontal(pl.selectors.by_name(*totals).is_not_null())
    return seen.study.profile.dispatches.select(collected).collect().to_series().arg_true()


OVERLAPPING_DISPATCHES = Rule(
    "overlapping-dispatches",
    _find,
    "shared the GPU with another",
    "shared the GPU with others",
    cause="Counters belong to the whole GPU, so they cannot tell apart kernels that run together. Profilers "
    "normally run one kernel at a time while they count.",
    advice="Profile again with AMD_SERIALIZE_KERNEL=3, or from one stream. The times are left as recorded, and "
    "busy time counts an overlap once.",
    thresholds={"min_share": 0.05},
    evidence=("start_ns", "end_ns", "duration_ns", "queue", "SQ_WAVES"),
)
