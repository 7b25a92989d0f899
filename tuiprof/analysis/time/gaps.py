"""When a GPU had nothing to do, and what the host did meanwhile."""

from __future__ import annotations

import numpy as np
import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.analysis.time.activity import host_events
from tuiprof.analysis.time.gpu_time import GpuTime, gpu_times
from tuiprof.analysis.time.idle_causes import causes_of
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
    "operator": pl.String,  # one that ran for at least half of the gap
    "range": pl.String,
    "after": pl.String,  # the kernel or copy that the gap follows
    "before": pl.String,
    "dispatch_id": pl.Int64,  # of the kernel that ends the gap
    "cause": pl.String,
    "kind": pl.String,  # of the cause
    "queued_ns": pl.Int64,  # after the next work was launched, when it waited for something other than the host
}
_DEEPEST_RANGE = 16


def gaps(study: Study, selection: Selection, cause: str | None = None) -> pl.DataFrame:
    """Longest first. They add up to the breakdown's `idle`, or those of one `cause` to its row of `idle_causes`."""
    found = _all_gaps(study, selection, with_edges=cause is not None)
    return found if cause is None else found.filter(cause=cause)


def idle_causes(study: Study, selection: Selection) -> pl.DataFrame:
    """Longest first. This includes the idle time of steps before the first GPU event and after the last."""
    duration = pl.col("duration_ns")
    groups = _all_gaps(study, selection, with_edges=True).group_by("cause", "kind", maintain_order=True)
    table = groups.agg(
        total_ns=duration.sum(),
        pct=pl.sum("pct"),
        gaps=pl.len().cast(pl.Int64),
        max_ns=duration.max(),
        queued_ns=pl.sum("queued_ns"),
    )
    return table.sort("total_ns", descending=True, maintain_order=True)


def _all_gaps(study: Study, selection: Selection, with_edges: bool) -> pl.DataFrame:
    def compute() -> pl.DataFrame:
        parts = (_gaps(study, one, one.elapsed if with_edges else one.span) for one in gpu_times(study, selection))
        duration = pl.col("duration_ns")
        found = pl.concat([pl.DataFrame(schema=dict(GAPS)), *parts])
        return found.with_columns(
            pl.col("after", "before").replace(study.short_names), pct=100 * divide(duration, duration.sum())
        ).sort(duration, descending=True, maintain_order=True)

    return study.remember(("gaps", selection, with_edges), compute)


def _gaps(study: Study, time: GpuTime, span: Spans) -> pl.DataFrame:
    work = time.work.select("name", "dispatch_id", "correlation_id", "start_ns", "end_ns")
    idle, (starts, ends) = span - Spans.of(work), times(work)
    following, reach = np.searchsorted(starts, idle.ends), np.maximum.accumulate(ends)
    preceding = np.where(following > 0, np.searchsorted(reach, reach[following - 1]), work.height)
    work = pl.concat([work, work.clear(1)])  # a gap at an edge has nothing on one side
    earlier, later = work[preceding], work[following]
    calls, operators = (host_events(study, category, time.process) for category in ("api", "operator"))
    call, call_ns = main_occupants(calls, idle.starts, idle.ends)
    operator, operator_ns = main_occupants(operators, idle.starts, idle.ends)
    found = {
        "start_ns": idle.starts,
        "end_ns": idle.ends,
        "duration_ns": idle.ends - idle.starts,
        "host_call": calls["name"].gather(call),
        "host_call_ns": call_ns,
        "operator": operators["name"].gather(operator),
        "operator_ns": operator_ns,
        "range": _innermost(host_events(study, "marker", time.process), idle),
        "after": earlier["name"],
        "after_ns": earlier["end_ns"] - earlier["start_ns"],
        "before": later["name"],
        "dispatch_id": later["dispatch_id"],
        "correlation_id": later["correlation_id"],
    }
    run, rank = time.process
    table = pl.DataFrame(found)
    table = table.hstack(causes_of(study, time.process, table, time.has_siblings)).with_columns(
        pl.when(2 * pl.col("operator_ns") >= pl.col("duration_ns")).then("operator"),
        run=pl.lit(run),
        rank=pl.lit(rank),
        gpu=time.gpu,
    )
    return schema.conform(table, GAPS)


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
