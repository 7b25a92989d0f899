"""Reads the files of one rank into a Profile."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

import polars as pl
from msgspec.structs import replace

from tuiprof.expr.compile import finite_values
from tuiprof.ingest import losses
from tuiprof.ingest.gaps import MISSING_PASS, MISSING_RANK
from tuiprof.ingest.gpus import devices_of, halved_registers
from tuiprof.ingest.guids import with_ranks
from tuiprof.ingest.passes import add_side_passes, join_execution, merge_passes
from tuiprof.ingest.rank_plan import Member, RankPlan
from tuiprof.ingest.reading import Reading, read_members
from tuiprof.ingest.repeats import with_unique_ids
from tuiprof.model import schema
from tuiprof.model.profile import UNREADABLE, Diagnostic, Profile
from tuiprof.model.symbols import demangle
from tuiprof.model.timing import with_durations
from tuiprof.readers import FORMATS
from tuiprof.readers.base import Pass, Recording


def read_rank(plan: RankPlan) -> Profile:
    """A file that cannot be read becomes a diagnostic, and costs only itself."""
    reading = read_members(plan.members)
    reading.recordings = with_ranks(reading.recordings)
    recordings, notes = list(reading.recordings.values()), reading.diagnostics
    merged = _merge(reading, notes)
    sides = _side_frames(reading.recordings)
    if len(recordings) > 1 and sides["advice"].height:  # several pages of one report repeat it
        sides["advice"] = sides["advice"].unique(maintain_order=True)
    pids = merged.dispatches["pid"].drop_nulls()
    rank = plan.rank or (str(pids[0]) if len(pids) else "0")
    devices = devices_of(recordings, merged.dispatches["gpu"].drop_nulls().unique().sort().to_list(), notes)
    if merged.dispatches.height:
        requested = {name: counters for one in recordings for name, counters in one.requested.items()}
        notes += losses.unmet_requests(requested, merged.counters, reading.executions)
        notes += halved_registers(merged.dispatches, devices)
    elif plan.has_peers and all(sides[name].is_empty() for name in ("samples", "totals")):
        why = "could not be read" if any(one.rule == UNREADABLE for one in notes) else "recorded no dispatches"
        notes.append(Diagnostic(MISSING_RANK, "warning", f"Rank {rank} of {plan.run} {why}. The others are shown."))
    notes = [kept for one in dict.fromkeys((*notes, *plan.notes)) if (kept := _with_real_cost(one, merged))]

    def labelled(frame: pl.DataFrame) -> pl.LazyFrame:
        frame = frame.clone()
        for position, label in enumerate((plan.run, rank) if frame.height else ()):
            frame.replace_column(position, frame.to_series(position).fill_null(label))
        return frame.lazy()

    return Profile(
        dispatches=labelled(merged.dispatches),
        counters=merged.counters,
        devices=tuple(replace(one, run=one.run or plan.run, rank=one.rank or rank) for one in devices),
        diagnostics=tuple(replace(one, run=one.run or plan.run, rank=one.rank or rank) for one in notes),
        files=tuple(reading.files.values()),
        **{name: labelled(frame) for name, frame in sides.items()},  # type: ignore[arg-type]
    )


def _with_real_cost(note: Diagnostic, merged: Pass) -> Diagnostic | None:
    """A lost file costs nothing where another has its counters."""
    if note.rule in (MISSING_PASS, UNREADABLE) and note.counters and all(c in merged.counters for c in note.counters):
        return replace(note, counters=()) if note.rule == UNREADABLE else None
    return note


def _merge(reading: Reading, notes: list[Diagnostic]) -> Pass:
    executions: dict[tuple[str, int], list[Pass]] = defaultdict(list)
    sides: list[Pass] = []
    for member, recording in (reading.recordings | reading.sides).items():
        for number, read in enumerate(recording.passes):
            if read.dispatches.height:
                read = with_unique_ids(_normalised(read, member.execution), member.path, notes)
                (sides if member in reading.sides else executions[member.execution, number]).append(read)
                if FORMATS[member.format].role in ("counters", "container"):
                    notes += (*losses.blank_columns(read), *losses.filled_counters(read))
    if not executions:
        return Pass(schema.empty(schema.DISPATCHES).collect())
    return add_side_passes(merge_passes([join_execution(parts) for parts in executions.values()], notes), sides, notes)


def _normalised(read: Pass, execution: str) -> Pass:
    columns = read.dispatches.to_dict()
    fields = schema.conform(pl.DataFrame([columns[n] for n in columns if n in schema.DISPATCHES]), schema.DISPATCHES)
    fields = with_durations(_demangled(fields.with_columns(pl.col("kernel").fill_null(""))))
    fields = fields.with_columns(pl.col("merged").fill_null(False)).rechunk()
    counters = (columns[name] for name in read.counters)
    values = [finite_values(one if one.dtype == pl.Float64 else one.cast(pl.Float64)) for one in counters]
    return Pass(fields.hstack(values), read.counters, read.name or execution)


def _demangled(frame: pl.DataFrame) -> pl.DataFrame:
    names = {name: demangle(name) for name in frame["kernel"].drop_nulls().unique()}
    return frame.with_columns(pl.col("kernel").replace(names)) if names else frame


def _side_frames(recordings: Mapping[Member, Recording]) -> dict[str, pl.DataFrame]:
    """Every pass repeats the program's calls and copies, so they are taken from one."""
    traced = next((member.execution for member, one in recordings.items() if one.events is not None), "")
    return {
        name: _stack(
            (
                getattr(one, name)
                for member, one in recordings.items()
                if name != "events" or member.execution == traced
            ),
            columns,
        )
        for name, columns in schema.SIDE_FRAMES.items()
    }


@cache
def _empty(columns: tuple[tuple[str, type[pl.DataType]], ...]) -> pl.DataFrame:
    return pl.DataFrame(schema=dict(columns))


def _stack(frames: Iterable[pl.DataFrame | None], columns: schema.Schema) -> pl.DataFrame:
    present = [schema.conform(frame, columns) for frame in frames if frame is not None]
    if not present:
        return _empty(tuple(columns.items()))
    return _demangled(pl.concat(present)) if "kernel" in columns else pl.concat(present)
