"""Reads the files of one rank into a Profile."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import polars as pl
from msgspec.structs import replace

from tuiprof.expr.compile import column, finite
from tuiprof.ingest.passes import add_side_passes, join_execution, merge_passes
from tuiprof.ingest.plan import Member, RankPlan
from tuiprof.model import schema
from tuiprof.model.device import UNKNOWN_AMD, Device
from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import Diagnostic, Profile, SourceFile
from tuiprof.model.progress import checkpoint
from tuiprof.model.symbols import demangle
from tuiprof.model.timing import with_durations
from tuiprof.model.units import counted
from tuiprof.readers import FORMATS
from tuiprof.readers.amd.wide import read_wide
from tuiprof.readers.base import Pass, Recording
from tuiprof.readers.probe import Probe

UNREADABLE = "unreadable-file"


def read_rank(plan: RankPlan) -> Profile:
    """A file that cannot be read becomes a diagnostic, and costs only itself."""
    recordings: dict[Member, Recording] = {}
    files: list[SourceFile] = []
    diagnostics: list[Diagnostic] = []
    for done, member in enumerate(plan.members):
        checkpoint(f"Reading {member.path.name}", done, len(plan.members))
        try:
            recordings[member] = _read(member)
            files.append(SourceFile(str(member.path), member.format, True, _contents(recordings[member])))
            diagnostics += recordings[member].diagnostics
        except TuiprofError as error:
            files.append(SourceFile(str(member.path), member.format, False, error.cause))
            diagnostics.append(Diagnostic(UNREADABLE, "warning", str(error)))
    merged = _merge(recordings)
    pids = merged.dispatches["pid"].drop_nulls()
    rank = plan.rank or (str(pids[0]) if len(pids) else "0")
    labels = (pl.col("run").fill_null(plan.run), pl.col("rank").fill_null(rank))
    side_frames = {
        name: _stack((getattr(recording, name) for recording in recordings.values()), columns).with_columns(labels)
        for name, columns in schema.SIDE_FRAMES.items()
    }
    devices = _devices([device for recording in recordings.values() for device in recording.devices])
    return Profile(
        dispatches=merged.dispatches.with_columns(labels).lazy(),
        counters=merged.counters,
        devices=tuple(replace(one, run=one.run or plan.run, rank=one.rank or rank) for one in devices),
        diagnostics=tuple(replace(one, run=one.run or plan.run, rank=one.rank or rank) for one in diagnostics),
        files=tuple(files),
        **{name: frame.lazy() for name, frame in side_frames.items()},  # type: ignore[arg-type]
    )


def _read(member: Member) -> Recording:
    probe = Probe(member.path)
    return read_wide(probe, levels_only=True) if member.levels_only else FORMATS[member.format].read(probe)


def _contents(recording: Recording) -> str:
    samples = recording.samples
    amounts = {
        "dispatch": max((one.dispatches.height for one in recording.passes), default=0),
        "counter": len({name for one in recording.passes for name in one.counters}),
        "sample": int(samples["samples"].sum()) if samples is not None and "samples" in samples else 0,
        "event": 0 if recording.events is None else recording.events.height,
        "kernel total": 0 if recording.totals is None else recording.totals.height,
        "device description": len(recording.devices),
    }
    return ", ".join(counted(amount, noun) for noun, amount in amounts.items() if amount) or "no records"


def _merge(recordings: dict[Member, Recording]) -> Pass:
    executions: dict[tuple[str, int], list[Pass]] = defaultdict(list)
    sides = []
    for member, recording in recordings.items():
        for number, read in enumerate(recording.passes):
            if member.levels_only:
                sides.append(_normalised(read, member.execution))
            elif read.dispatches.height:
                executions[member.execution, number].append(_normalised(read, member.execution))
    if not executions:
        return Pass(schema.empty(schema.DISPATCHES).collect())
    return add_side_passes(merge_passes([join_execution(parts) for parts in executions.values()]), sides)


def _normalised(read: Pass, execution: str) -> Pass:
    fields = schema.conform(read.dispatches, schema.DISPATCHES)
    fields = with_durations(_demangled(fields.with_columns(pl.col("kernel").fill_null(""))))
    counters = read.dispatches.select(pl.selectors.by_name(*read.counters).cast(pl.Float64)).rechunk()
    # One sum finds the rare columns that hold NaN or infinity.
    tainted = [series.name for series in counters.sum() if not series.is_finite().all()]
    counters = counters.with_columns(finite(column(name)).alias(name) for name in tainted)
    fields = fields.with_columns(pl.col("merged").fill_null(False)).rechunk()
    return Pass(fields.hstack(counters.get_columns()), read.counters, read.name or execution)


def _demangled(frame: pl.DataFrame) -> pl.DataFrame:
    names = {name: demangle(name) for name in frame["kernel"].drop_nulls().unique()}
    return frame.with_columns(pl.col("kernel").replace(names)) if names else frame


def _stack(frames: Iterable[pl.DataFrame | None], columns: schema.Schema) -> pl.DataFrame:
    present = [schema.conform(frame, columns) for frame in frames if frame is not None]
    stacked = pl.concat(present) if present else schema.empty(columns).collect()
    return _demangled(stacked) if "kernel" in columns else stacked


def _devices(described: Sequence[Device]) -> list[Device]:
    """One device for each GPU, with the measured roofs added to it."""
    roofs = {name: roof for device in described if device.arch == UNKNOWN_AMD for name, roof in device.roofs.items()}
    real = [device for device in described if device.specs or device.arch != UNKNOWN_AMD] or [Device()]
    unique = {(device.run, device.rank, device.gpu): device for device in reversed(real)}
    return [replace(device, roofs=device.roofs or roofs) for device in reversed(unique.values())]
