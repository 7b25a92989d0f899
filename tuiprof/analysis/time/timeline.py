"""One process's events in lanes, and those lanes binned into cells."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.analysis.time.activity import ACTIVITY, Process, host_events
from tuiprof.analysis.time.caveats import counted_processes
from tuiprof.analysis.time.gpu_time import exclusions_by_rule, gpu_times, heeded_work
from tuiprof.analysis.time.spans import Spans, main_occupants, nesting_depths, times
from tuiprof.model import schema
from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.selection import Selection, Span

RANGE_LEVELS = 6  # deeper ranges share the last lane
HOST_CATEGORIES = ("operator", "api")
_LANE_EVENTS: schema.Schema = {**ACTIVITY, "item": pl.UInt32, "lane": pl.String, "short_name": pl.String}
_FIELDS = (
    "run", "rank", "lane", "category", "name", "short_name", "start_ns", "end_ns", "duration_ns", "dispatch_id",
    "gpu", "queue", "thread", "bytes", "correlation_id",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Lane:
    label: str
    kind: str  # kernel, copy, marker, operator or api
    events: pl.DataFrame  # in order of start
    place: int = 0  # among the host's lanes of its kind, of which the first tell most

    def is_busy(self, window: Span) -> bool:
        first, last = self.rows_around(window)
        return first < last

    def rows_around(self, window: Span) -> tuple[int, int]:
        """From the first event that reaches into the window to the first that starts after it."""
        starts, reach = self._times
        return bisect_right(reach, window[0]), bisect_left(starts, window[1])

    @cached_property
    def _times(self) -> tuple[memoryview, memoryview]:
        starts, ends = times(self.events)
        return np.ascontiguousarray(starts).data, np.maximum.accumulate(ends).data


def processes(study: Study, selection: Selection) -> list[Process]:
    """Those with a timeline. First come those that ran a selected kernel, and were not slowed down by counters."""

    def compute() -> list[Process]:
        gpus, counted = gpu_times(study, selection), counted_processes(study)
        involved = {one.process for one in gpus if (one.work["chosen"] & one.work["row"].is_not_null()).any()}
        found = dict.fromkeys(one.process for one in gpus)
        return sorted(found, key=lambda process: (process not in involved, process in counted))

    return study.remember(("timeline processes", selection), compute)


def process_label(process: Process) -> str:
    return ":".join(process)


def find_process(study: Study, selection: Selection, label: str) -> Process:
    known = {process_label(process): process for process in processes(study, selection)}
    if label not in known:
        advice = suggestion(label, known, f"Processes with a timeline include {', '.join(list(known)[:5]) or 'none'}.")
        raise TuiprofError("show the timeline", f"no selected process is called '{label}'", advice)
    return known[label]


def extent(study: Study, selection: Selection, process: Process) -> Span:
    """From the start of the selected time to its end, for one of `processes`."""
    spans = [one.elapsed for one in gpu_times(study, selection) if one.process == process]
    return int(min(span.starts[0] for span in spans)), int(max(span.ends[-1] for span in spans))


def lanes(study: Study, selection: Selection, process: Process) -> list[Lane]:
    """Each selected GPU's queues and copies, then the host. `chosen` marks what the selection keeps."""
    return study.remember(("chosen lanes", selection, process), lambda: _chosen_lanes(study, selection, process))


def _chosen_lanes(study: Study, selection: Selection, process: Process) -> list[Lane]:
    gpus = {one.gpu: one.work for one in gpu_times(study, selection) if one.process == process}
    found, exclusions = [], exclusions_by_rule(selection)
    for lane in study.remember(("lanes", process, exclusions), lambda: list(_lanes(study, process, exclusions))):
        if lane.kind not in ("kernel", "copy"):
            found.append(replace(lane, events=lane.events.with_columns(chosen=True)))
        elif (work := gpus.get(lane.events["gpu"][0])) is not None:
            chosen = work["chosen"].gather(lane.events["item"] - work["item"][0])
            found.append(replace(lane, events=lane.events.with_columns(chosen)))
    return found


def events(
    study: Study, selection: Selection, process: Process | None = None, window: Span | None = None, host: bool = False
) -> pl.DataFrame:
    """The selected events that reach into the window, by process and start. `host` adds API calls and operators."""
    parts = [pl.DataFrame(schema=dict(_LANE_EVENTS))]
    for one in [process] if process else processes(study, selection):
        listed = study.remember(("listed events", selection, one, host), partial(_listed, study, selection, one, host))
        parts.append(_within(listed, *(window or extent(study, selection, one))))
    return pl.concat(parts).with_columns(duration_ns=pl.col("end_ns") - pl.col("start_ns")).select(_FIELDS)


def _listed(study: Study, selection: Selection, process: Process, host: bool) -> pl.DataFrame:
    listed = [lane.events for lane in lanes(study, selection, process) if host or lane.kind not in HOST_CATEGORIES]
    return pl.concat(listed).filter("chosen").drop("chosen").sort("start_ns", maintain_order=True)


def cells(lane: Lane, window: Span, width: int) -> pl.DataFrame:
    """For each of `width` equal slices: the `busy` share, and the event that fills most of it, a chosen one if any."""
    start, end = window
    edges = np.array([start + (end - start) * cell // width for cell in range(width + 1)], np.int64)
    # Zoomed in beyond a nanosecond a cell, neighbours show the same nanosecond.
    distinct = np.unique(edges)
    slot = np.searchsorted(distinct, edges[:-1])
    first, last = lane.rows_around(window)
    drawn = lane.events[["short_name", "start_ns", "end_ns", "chosen"]]
    visible = drawn.slice(first, max(last - first, 0))
    event = main_occupants(visible, distinct[:-1], distinct[1:])[0]
    if not visible["chosen"].all():
        chosen = visible["chosen"].arg_true()
        event = chosen.gather(main_occupants(visible[chosen], distinct[:-1], distinct[1:])[0]).fill_null(event)
    busy = Spans.of(visible).lengths_between(distinct) / np.diff(distinct)
    event = (event.gather(slot) + first).cast(pl.UInt32).alias("event")
    return drawn[event].hstack([event, pl.Series("busy", busy[slot])])


def _within(events: pl.DataFrame, start: int, end: int) -> pl.DataFrame:
    begun = events.head(events["start_ns"].search_sorted(end, "left"))
    return begun.filter(pl.col("end_ns") > start)


def _lanes(study: Study, process: Process, exclusions: Selection) -> Iterator[Lane]:
    name = pl.col("name").fill_null("")
    for lane in (*_gpu_lanes(heeded_work(study, exclusions), process), *_host_lanes(study, process)):
        short_name = name.replace(study.short_names) if lane.kind == "kernel" else name
        named = lane.events.with_columns(lane=pl.lit(lane.label), short_name=short_name)
        yield replace(lane, events=schema.conform(named, _LANE_EVENTS).rechunk())


def _gpu_lanes(work: pl.DataFrame, process: Process) -> Iterator[Lane]:
    work = work.filter(run=process[0], rank=process[1])
    copies = pl.col("category") == "copy"
    work = work.with_columns(copies=copies, track=pl.when(~copies).then("queue"))
    parts = work.partition_by("gpu", "copies", "track", as_dict=True)
    for gpu, copying, queue in work.select("gpu", "copies", "track").unique().sort(pl.all()).rows():
        device = "GPU" if gpu is None else f"GPU{gpu}"
        track = " copy" if copying else "" if queue is None else f" q{queue}"
        yield Lane(device + track, "copy" if copying else "kernel", parts[gpu, copying, queue])


def _host_lanes(study: Study, process: Process) -> Iterator[Lane]:
    """A lane for each thread, the busiest first, and for each level of its ranges."""
    for category, word in (("marker", "range"), ("operator", "op"), ("api", "host")):
        parts = sorted(host_events(study, category, process).partition_by("thread"), key=len, reverse=True)
        if category == "marker":
            parts = [level for thread in parts for level in _levels(thread)]
        for number, part in enumerate(parts, 1):
            yield Lane(word if len(parts) == 1 else f"{word} {number}", category, part, number)


def _levels(ranges: pl.DataFrame) -> list[pl.DataFrame]:
    depths = nesting_depths(ranges).clip(max=RANGE_LEVELS - 1)
    return [ranges.filter(pl.Series(depths == depth)) for depth in np.unique(depths)]
