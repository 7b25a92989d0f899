"""Everything that has a place in time, whatever is selected."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.analysis.time.communication import kernel_kind
from tuiprof.analysis.time.ranges import range_name, step_ranges
from tuiprof.model import schema
from tuiprof.model.progress import checkpoint
from tuiprof.model.schema import PROCESS_KEY
from tuiprof.model.timing import with_durations

Process = tuple[str, str]
GPU_KEY = (*PROCESS_KEY, "gpu")
ACTIVITY: schema.Schema = {
    **{name: type for name, type in schema.EVENTS.items() if name not in ("arguments", "sequence")},
    "dispatch_id": pl.Int64,
    "row": pl.UInt32,
}

MERGED = "merged"
UNTIMED = "untimed"
FAULTY = "faulty"
HOMELESS = "homeless"


def gpu_work(study: Study) -> pl.DataFrame:
    """Kernels and copies in order of run, rank, GPU and start, numbered in `item`, and the GPUs in `place`.

    `category` is kernel, communication or copy, and `row` is a kernel's place among the dispatches."""
    return _sorted_out(study)[0]


def unplaced(study: Study) -> pl.DataFrame:
    """The kernels and copies that lie on no timeline, with `why`."""
    return _sorted_out(study)[1]


def origins(study: Study) -> dict[Process, int]:
    """When each process's first GPU event or step began. People see times since then."""

    def compute() -> dict[Process, int]:
        starts = pl.concat(one.select(*PROCESS_KEY, "start_ns") for one in (gpu_work(study), step_ranges(study)))
        firsts = starts.group_by(PROCESS_KEY).agg(pl.min("start_ns"))
        return {(run, rank): start for run, rank, start in firsts.iter_rows()}

    return study.remember("origins", compute)


def copying_processes(study: Study) -> set[Process]:
    """Elsewhere it is unknown whether there were no copies, or they were not traced."""
    return set(gpu_work(study).lazy().filter(pl.col("row").is_null()).select(PROCESS_KEY).unique().collect().rows())


def untimed_copies(study: Study) -> pl.DataFrame:
    """How many copies of each process have times that cannot be true. Short ones can be rounded to no time."""
    copies = (
        study.profile.events.filter(pl.col("category") == "copy").select(*PROCESS_KEY, "start_ns", "end_ns").collect()
    )
    start, end = pl.col("start_ns"), pl.col("end_ns")
    unusable = start.is_null() | end.is_null() | (pl.lit(_faulty(copies)) & ((start != end) | (start == 0)))
    return copies.filter(unusable).group_by(PROCESS_KEY).len().sort(PROCESS_KEY)


def host_events(study: Study, category: str, process: Process) -> pl.DataFrame:
    """One process's `api` calls, `marker` ranges or `operator`s, in order of start."""

    def compute() -> dict[tuple[object, ...], pl.DataFrame]:
        events = study.profile.events.filter(pl.col("category") == category, pl.col("end_ns") > pl.col("start_ns"))
        # The columns that only GPU work has then take no memory.
        found = schema.conform(events.drop("gpu", "queue", "bytes", "arguments", "sequence").collect(), ACTIVITY)
        # A range may well open long before all the others.
        found = found.with_columns(range_name()) if category == "marker" else _without_faulty(found)
        if len(processes := (found := _in_order(found)).select(PROCESS_KEY).unique().rows()) == 1:
            return {processes[0]: found}
        return found.partition_by(PROCESS_KEY, as_dict=True)

    found = study.remember(("host events", category), compute).get(process)
    return pl.DataFrame(schema=dict(ACTIVITY)) if found is None else found


def _sorted_out(study: Study) -> tuple[pl.DataFrame, pl.DataFrame]:
    return study.remember("gpu work", lambda: _sort_out(study))


def _sort_out(study: Study) -> tuple[pl.DataFrame, pl.DataFrame]:
    checkpoint("Ordering events in time")
    shared = [name for name in ACTIVITY if name in schema.DISPATCHES]
    kernels = study.columns([*shared, "row", "kernel", "duration_ns", "merged", "time_fault"]).with_columns(
        pl.col("end_ns").fill_null(pl.col("start_ns") + pl.col("duration_ns").round().cast(pl.Int64, strict=False)),
        category=kernel_kind(study),
        name="kernel",
    )
    copies = study.profile.events.filter(pl.col("category") == "copy").drop("arguments", "sequence").collect()
    work = pl.concat(
        [schema.conform(one, {**ACTIVITY, "merged": pl.Boolean, "time_fault": pl.String}) for one in (kernels, copies)]
    )
    gpu = pl.col("gpu")
    work = work.with_columns(gpu.fill_null(pl.when(gpu.min() == gpu.max()).then(gpu.min()).over(PROCESS_KEY)))
    # The copies of a merged process come from one of its passes, or from all of them.
    merged = pl.col("merged").fill_null(pl.col("merged").any().over(PROCESS_KEY))
    why = (
        pl.when(merged)
        .then(pl.lit(MERGED))
        .when(pl.col("time_fault").is_not_null() | (_faulty(work) & pl.col("row").is_null()))
        .then(pl.lit(FAULTY))
        .when(pl.col("start_ns").is_null() | pl.col("end_ns").is_null())
        .then(pl.lit(UNTIMED))
        .when(pl.col("row").is_null() & gpu.is_null() & gpu.is_not_null().any().over(PROCESS_KEY))
        .then(pl.lit(HOMELESS))
    )
    work = work.select(*ACTIVITY, why=why)
    placed = _in_order(work.filter(pl.col("why").is_null()).drop("why"))
    places = placed.select(GPU_KEY).unique().sort("run", pl.col("rank").str.zfill(20), "gpu").with_row_index("place")
    place = placed.select(GPU_KEY).join(places, GPU_KEY, nulls_equal=True, maintain_order="left")["place"]
    placed = (
        placed.with_columns(place)
        if place.is_sorted()
        else placed.with_columns(place).sort("place", maintain_order=True)
    )
    return placed.with_row_index("item").rechunk(), work.drop_nulls("why")


def _without_faulty(events: pl.DataFrame) -> pl.DataFrame:
    return events.filter(~faulty) if (faulty := _faulty(events)).any() else events


def _faulty(events: pl.DataFrame) -> pl.Series:
    """By the test that dispatches get."""
    blank = {"duration_ns": pl.lit(None, pl.Float64), "time_fault": pl.lit(None, pl.String)}
    return with_durations(events.select(*PROCESS_KEY, "start_ns", "end_ns", **blank))["time_fault"].is_not_null()


def _in_order(events: pl.DataFrame) -> pl.DataFrame:
    if (events["start_ns"].diff() > 0).all() and not events["start_ns"].has_nulls():  # sorting would copy it all
        return events
    return events.sort("start_ns", "end_ns", descending=[False, True], maintain_order=True)
