"""Finds the launch calls that left no record on the GPU."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from tuiprof.model.keys import distinct
from tuiprof.model.profile import MISSING_GPU_RECORDS, Diagnostic, Severity
from tuiprof.model.schema import PROCESS_KEY
from tuiprof.model.units import counted

_LAUNCH = r"^(?:hip|cuda|cu)\w*(?:Launch\w*Kernel|GraphLaunch|LaunchByPtr|LaunchGrid)|^cudaLaunch(?:_ptsz)?$"
_CAPTURE = r"Stream(Begin|End)Capture"
_FEW = 0.001  # of the launches
_LAST_MOMENTS = 0.02  # of the time in which kernels were launched
_CAUSES = "Check that the profiler traces kernels and graphs, and record a shorter period in case its buffer was full."


def unrecorded_launches(dispatches: pl.DataFrame, events: pl.DataFrame) -> Iterator[Diagnostic]:
    """One for each process. `run` and `rank` are null where the plan is to supply them."""
    key = (*PROCESS_KEY, "correlation_id")
    if "api" not in events["category"] or (dispatches.height and not dispatches["correlation_id"].count()):
        return
    names = distinct(events, ["name"])["name"]
    wanted = names.filter(names.str.contains(f"{_LAUNCH}|{_CAPTURE}"))
    wanted_calls = events.lazy().filter(pl.col("category") == "api", pl.col("name").is_in(wanted.implode()))
    # Mostly every call has its kernel, which shows without putting the calls in order.
    telling = [name for name in key if name not in PROCESS_KEY or _is_known(name, events, dispatches)]
    alone = wanted_calls.select(telling).join(dispatches.lazy().select(telling), telling, "anti", nulls_equal=True)
    if alone.collect().is_empty():
        return
    recorded = pl.concat([dispatches.select(key), events.filter(category="copy").select(key)]).unique()
    calls = _launch_calls(wanted_calls.select(*key, "thread", "name", "start_ns", "end_ns").collect())
    calls = calls.join(recorded.with_columns(recorded=True), key, "left", nulls_equal=True)
    launches = calls.group_by(*PROCESS_KEY, "launch").agg(
        pl.any("graph"), pl.min("start_ns"), lost=~pl.col("recorded").any()
    )
    lost, start = pl.col("lost"), pl.col("start_ns")
    ends = dispatches.group_by(PROCESS_KEY).agg(kernels=pl.len(), gpu_end=pl.max("end_ns"))
    # A profiler that stops while the GPU is still working loses what was queued, and no idle time results.
    to_the_end = pl.col("last") - pl.col("gpu_end") < _LAST_MOMENTS * (pl.col("last") - pl.col("first"))
    tally = launches.group_by(PROCESS_KEY).agg(
        total=pl.len(),
        count=lost.sum(),
        graphs=(pl.col("graph") & lost).sum(),
        trailing=start.filter(lost).min() > start.filter(~lost).max(),
        first=start.min(),
        last=start.max(),
    )
    tally = tally.filter(pl.col("count") > 0).join(ends, PROCESS_KEY, "left", nulls_equal=True).sort(PROCESS_KEY)
    tally = tally.select(*PROCESS_KEY, "total", "count", "graphs", "kernels", pl.col("trailing") & to_the_end)
    for run, rank, total, count, graphs, kernels, queued in tally.rows():
        if count == total:  # early versions of rocprofv3 give a kernel the id of an HSA call
            count -= _unclaimed(dispatches, events)
        if count > 0:
            severity, effect = _consequence(bool(kernels), bool(queued), graphs > 0 or count > _FEW * total)
            kinds = f", of which {graphs:,} launch{'es' * (graphs == 1)} a graph" if graphs else ""
            amount = f"{count:,} of {counted(total, 'launch call')} {'has' if count == 1 else 'have'} no GPU record"
            yield Diagnostic(MISSING_GPU_RECORDS, severity, f"{amount}{kinds}. {effect}", run, rank)


def _is_known(name: str, *frames: pl.DataFrame) -> bool:
    return any(frame[[name]].null_count().item() < frame.height for frame in frames)


def _consequence(has_kernels: bool, were_queued: bool, are_many: bool) -> tuple[Severity, str]:
    if not has_kernels:
        return "error", f"No kernel was recorded at all. {_CAUSES}"
    if were_queued:
        return "info", "They were still queued when the profiler stopped. Synchronise before it stops to record them."
    return "warning" if are_many else "info", f"Kernel totals are too low, and idle time is too high. {_CAUSES}"


def _unclaimed(dispatches: pl.DataFrame, events: pl.DataFrame) -> int:
    """How many launches left kernels whose id no runtime call has."""
    calls = events.filter(pl.col("category") == "api", ~pl.col("name").str.starts_with("hsa_"))
    return dispatches.join(calls, "correlation_id", "anti")["correlation_id"].n_unique()


def _launch_calls(calls: pl.DataFrame) -> pl.DataFrame:
    """A runtime call and the driver call within it share a `launch`. Calls that only build a graph are left out."""
    name, thread = pl.col("name"), (*PROCESS_KEY, "thread")
    calls = calls.sort(*thread, "start_ns", -pl.col("end_ns")).with_columns(edge=name.str.extract(_CAPTURE))
    edge = pl.col("edge")
    # Tracing can begin, and autograd's threads can launch, while another thread captures.
    latest, coming = (
        fill.over(PROCESS_KEY, order_by="start_ns") for fill in (edge.forward_fill(), edge.backward_fill())
    )
    captured = latest.eq_missing("Begin") | coming.eq_missing("End")
    calls = calls.filter(edge.is_null() & ~captured & (pl.col("correlation_id") > 0))
    within = (pl.col("end_ns") < pl.col("end_ns").cum_max().shift().over(thread)).fill_null(False)
    return calls.with_columns(launch=(~within).cum_sum(), graph=name.str.contains("Graph"))
