"""Orders the files of one rank, so that what several of them hold is read only once."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tuiprof.ingest.identify import Found
from tuiprof.ingest.names import WORKLOAD, Place, natural_key, parse_name
from tuiprof.ingest.rank_plan import Content, Member
from tuiprof.readers.amd import wide
from tuiprof.readers.base import Role
from tuiprof.readers.nvidia import ncu_details

Placed = tuple[Place, Found]

_BRINGS: dict[Role, Content] = {
    "container": "dispatches",
    "counters": "counters",
    "trace": "dispatches",
    "samples": "samples",
    "events": "events",
    "devices": "devices",
    "summary": "kernels",
}


def members_of(group: Sequence[Placed], target: Path | None) -> tuple[Member, ...]:
    members = [
        _workload_member(place, found) if place.prefix == WORKLOAD else _member(place, found, target, group)
        for place, found in group
    ]
    return tuple(sorted(members, key=lambda one: (one.tier, one.execution[:2] == "SQ", natural_key(one.execution))))


def _member(place: Place, found: Found, target: Path | None, group: Sequence[Placed]) -> Member:
    """The JSON holds the most, then the database, then the CSVs; but the file that was asked for comes first."""
    role = found.format.role
    if role == "whole":
        tier = int(found.format == ncu_details.FORMAT)  # it has fewer digits than the raw page
    elif role == "summary":
        tier = 4
    elif role == "container":
        tier = 0 if found.path == target else 1 if "JSON" in found.format.name else 2
    else:
        asked_for = any(one.path == target and one.format.role in ("counters", "trace", "samples") for _, one in group)
        tier = 0 if asked_for else 3
    return Member(found.path, found.format.name, place.pass_name, tier, _BRINGS.get(role), found.fault)


def _workload_member(place: Place, found: Found) -> Member:
    """pmc_perf.csv comes first, then the passes that it was merged from, then the bare times."""
    name, format = parse_name(found.path.name), found.format
    if name.stem.lower() == "timestamps":
        return Member(found.path, format.name, "timestamps", 2, "times", found.fault)
    if not place.pass_name or format.role == "companion":
        return Member(found.path, format.name, fault=found.fault)
    is_side_file = place.pass_name.startswith("SQ") and format == wide.FORMAT
    brings: Content = "levels" if is_side_file else "counters"
    return Member(found.path, format.name, place.pass_name, 1, brings, found.fault)
