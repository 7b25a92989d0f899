"""Reads the members of a plan, leaving out those that would only repeat what was read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from tuiprof.ingest.rank_plan import Content, Member
from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import UNREADABLE, Diagnostic, SourceFile
from tuiprof.model.progress import checkpoint
from tuiprof.model.units import counted
from tuiprof.readers import FORMATS
from tuiprof.readers.amd.wide import read_levels
from tuiprof.readers.base import Recording
from tuiprof.readers.probe import Probe
from tuiprof.readers.table import TRUNCATED


@dataclass
class Reading:
    recordings: dict[Member, Recording] = field(default_factory=dict)
    sides: dict[Member, Recording] = field(default_factory=dict)  # they add level counters to a merged table
    files: dict[Member, SourceFile] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    executions: set[str] = field(default_factory=set)  # those of which some file was readable

    def source_of(self, content: Content, member: Member) -> Member | None:
        """The member that gave this content for the same execution. Times and totals are needed from only one."""
        for other, recording in self.recordings.items():
            same = other.tier < member.tier and other.execution in ("", member.execution)
            if (same or content in ("times", "kernels")) and _holds(recording, content):
                return other
        return None

    def use(self, member: Member, recording: Recording, into: dict[Member, Recording]) -> None:
        into[member] = recording
        self.files[member] = SourceFile(str(member.path), member.format, True, _contents(recording))

    def skip(self, member: Member, why: str) -> None:
        self.files[member] = SourceFile(str(member.path), member.format, False, why)


def read_members(members: Sequence[Member]) -> Reading:
    """A file that cannot be read becomes a diagnostic, and costs only itself."""
    reading, cut_off = Reading(), list[tuple[Member, Recording]]()
    for done, member in enumerate(members):
        checkpoint(f"Reading {member.path.name}", done, len(members))
        try:
            if recording := _read(member, reading):
                if member.brings == "dispatches" and _has_stand_in(member, recording, members):
                    reading.skip(member, "it is cut off, and other files hold the same run")
                    cut_off.append((member, recording))
                else:
                    reading.use(member, recording, reading.recordings)
            reading.executions.add(member.execution)
        except TuiprofError as error:
            reading.skip(member, error.cause)
            costs = (f"{member.execution}_ACCUM",) if member.execution.startswith("SQ") else ()
            reading.diagnostics.append(Diagnostic(UNREADABLE, "warning", str(error), counters=costs))
    for member, recording in cut_off:
        if not any(
            one.execution == member.execution and _holds(r, "dispatches") for one, r in reading.recordings.items()
        ):
            reading.use(member, recording, reading.recordings)
    for recording in (*reading.recordings.values(), *reading.sides.values()):
        reading.diagnostics += recording.diagnostics
    return reading


def _read(member: Member, reading: Reading) -> Recording | None:
    """None if the member is dealt with."""
    if member.fault:
        raise TuiprofError("read", member.fault, "Copy or record it again.", member.path)
    source = member.brings and reading.source_of("counters" if member.brings == "levels" else member.brings, member)
    if not source:
        return FORMATS[member.format].read(Probe(member.path))
    known = {name for one in reading.recordings[source].passes for name in one.counters}
    if member.brings == "levels" and (levels := read_levels(Probe(member.path), known)):
        reading.use(member, levels, reading.sides)
    else:
        reading.skip(member, f"it adds nothing to {source.path.name}")
    return None


def _has_stand_in(member: Member, recording: Recording, members: Sequence[Member]) -> bool:
    return any(one.rule == TRUNCATED and one.severity != "info" for one in recording.diagnostics) and any(
        other.tier > member.tier and other.execution == member.execution and other.brings in ("dispatches", "counters")
        for other in members
    )


def _holds(recording: Recording, content: Content) -> bool:
    passes = [one for one in recording.passes if one.dispatches.height]
    samples = recording.samples
    match content:
        case "counters" | "levels":
            return any(one.counters for one in passes)
        case "times":
            return any("start_ns" in one.dispatches and one.dispatches["start_ns"].count() for one in passes)
        case "kernels":
            return bool(passes) or (recording.totals is not None and recording.totals.height > 0)
        case "samples":
            return samples is not None and samples.height > 0
        case "events":
            return recording.events is not None and recording.events.height > 0
        case "devices":
            return any(device.specs for device in recording.devices)
    return bool(passes)


def _contents(recording: Recording) -> str:
    samples = recording.samples
    amounts = {
        "dispatch": max((one.dispatches.height for one in recording.passes), default=0),
        "counter": len({name for one in recording.passes for name in one.counters}),
        "sample": int(samples["samples"].sum()) if samples is not None and "samples" in samples else 0,
        "instruction": 0 if samples is None or "hits" not in samples else _instructions(samples),
        "event": 0 if recording.events is None else recording.events.height,
        "kernel total": 0 if recording.totals is None else recording.totals.height,
        "device description": len(recording.devices),
        "requested counter": sum(map(len, recording.requested.values())),
    }
    return ", ".join(counted(amount, noun) for noun, amount in amounts.items() if amount) or "no records of its own"


def _instructions(samples: pl.DataFrame) -> int:
    """An instruction has a row for each state in which it was sampled."""
    return samples.n_unique(["kernel", "code_object", "address"])
