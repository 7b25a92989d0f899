"""When a GPU had nothing to do, and what the host did meanwhile."""

from __future__ import annotations

import numpy as np
import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.analysis.time.activity import host_events
from tuiprof.analysis.time.gpu_time import GpuTime, gpu_times
from tuiprof.analysis.time.spans import Spans, main_occupants, nesting_depths, times
from tuiprof.expr.compile import divide
from tuiprof.model import schema
from tuiprof.model.selection import Selection

GAPS: schema.Schema = {
    "run": pl.String,
    "rank": pl.String,
    "gpu": pl.Int64,
    "start_ns": pl.Int64,
    "end_ns": pl.Int64,
    "duration_ns": pl.Int64,
    "pct": pl.Float64,  # of all the idle time
    "host_call": pl.String,  # the one that ran for most of the gap
    "host_call_ns": pl.Int64,  # its time within the gap
    "operator": pl.String,
    "range": pl.String,
    "after": pl.String,  # the kernel or copy that the gap follows
    "before": pl.String,
    "dispatch_id": pl.Int64,  # of the kernel that ends the gap
}
_DEEPEST_RANGE = 16


def gaps(study: Study, selection: Selection) -> pl.DataFrame:
    """Longest first. They add up to the breakdown's `idle`."""

    def compute() -> pl.DataFrame:
        found = pl.concat(
            [pl.DataFrame(schema=dict(GAPS)), *(_gaps(study, one) for one in gpu_times(study, selection))]
        )
        duration = pl.col("duration_ns")
        return found.with_columns(
            pl.col("after", "before").replace(study.short_names), pct=100 * divide(duration, duration.sum())
        ).sort(duration, descending=True, maintain_order=True)

    return study.remember(("gaps", selection), compute)


def _gaps(study: Study, time: GpuTime) -> pl.DataFrame:
    idle, work = time.idle, time.work
    starts, ends = times(work)
    following = np.searchsorted(starts, idle.ends)  # the span begins and ends with work, so both neighbours exist
    reach = np.maximum.accumulate(ends)
    calls, operators = (host_events(study, category, time.process) for category in ("api", "operator"))
    call, call_ns = main_occupants(calls, idle.starts, idle.ends)
    found = {
        "start_ns": idle.starts,
        "end_ns": idle.ends,
        "duration_ns": idle.ends - idle.starts,
        "host_call": calls["name"].gather(call),
        "host_call_ns": call_ns,
        "operator": operators["name"].gather(main_occupants(operators, idle.starts, idle.ends)[0]),
        "range": _innermost(host_events(study, "marker", time.process), idle),
        "after": work["name"].gather(np.searchsorted(reach, reach[following - 1])),
        "before": work["name"].gather(following),
        "dispatch_id": work["dispatch_id"].gather(following),
    }
    run, rank = time.process
    return schema.conform(pl.DataFrame(found).with_columns(run=pl.lit(run), rank=pl.lit(rank), gpu=time.gpu), GAPS)


def _innermost(ranges: pl.DataFrame, idle: Spans) -> pl.Series:
    """The deepest range that was open for at least half of each gap."""
    names = pl.repeat(None, len(idle), dtype=pl.String, eager=True)
    depths = nesting_depths(ranges).clip(max=_DEEPEST_RANGE)
    for depth in np.unique(depths):
        level = ranges.filter(pl.Series(depths == depth))
        row, filled = main_occupants(level, idle.starts, idle.ends)
        holds = (2 * filled >= pl.Series(idle.ends - idle.starts)).fill_null(False)
        names = level["name"].gather(row).zip_with(holds, names)
    return names
