"""Groups files into ranks and their passes, by folder and prefix, without reading them."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tuiprof.ingest.discover import Discovery, Found
from tuiprof.model.profile import SourceFile

_PASS_FOLDER = re.compile(r"(pmc|pass)_\d+")
_KIND = re.compile(
    r"(^|[_.])(counter_collection|kernel_trace|agent_info|pc_sampling_\w+|\w+_api_trace|memory_\w+_trace|results).*",
    re.IGNORECASE,
)
_WORKLOAD_FILE = re.compile(r"(sysinfo|roofline|timestamps|(results_)?pmc_perf\w*|SQ_\w+)\.csv(\.gz)?", re.IGNORECASE)
_RANK_IN_NAME = re.compile(r"[-_.]?(rank[-_]?)?\d+.*", re.IGNORECASE)
_WORKLOAD = "/workload"  # a prefix that no file name can have


@dataclass(frozen=True)
class Member:
    path: Path
    format: str
    execution: str = ""  # files of one execution share dispatch ids and a clock
    levels_only: bool = False  # a side file, which adds only level counters to a merged table


@dataclass(frozen=True)
class RankPlan:
    """The files of one process, over all its passes."""

    run: str
    rank: str | None  # None leaves it to the process id in the data
    members: tuple[Member, ...]


@dataclass(frozen=True)
class _Place:
    folders: tuple[str, ...]
    prefix: str
    rank: str | None
    pid: str | None
    pass_name: str


def plan_ranks(discovery: Discovery) -> tuple[list[RankPlan], list[SourceFile]]:
    """The plans, and the files that none of them uses."""
    skipped: list[SourceFile] = []
    groups: dict[tuple[object, ...], list[tuple[_Place, Found]]] = defaultdict(list)
    pids: dict[tuple[object, ...], list[str | None]] = defaultdict(list)
    has_raw_data = any(found.format.role != "export" for found in discovery.found)
    for found in discovery.found:
        if found.format.role == "by-product" or (found.format.role == "export" and has_raw_data):
            skipped.append(_skip(found, "the result of an earlier analysis"))
            continue
        place = _place(found, discovery.root)
        process: object = found.path if found.format.role in ("whole", "export") else place.pid
        if place.pass_name:  # each pass is another process, so the nth of one pass goes with the nth of the next
            known = pids[place.folders, place.prefix, place.rank, place.pass_name]
            known += [] if place.pid in known else [place.pid]
            process = known.index(place.pid)
        groups[place.folders, place.prefix, place.rank, process].append((place, found))
    plans = []
    for group in groups.values():
        if discovery.target is None or any(found.path == discovery.target for _, found in group):
            place = group[0][0]
            members = _members(group, skipped)
            plans.append(RankPlan(_run_label(place, discovery.root), place.rank or place.pid, members))
    return plans, skipped if discovery.target is None else []


def _place(found: Found, root: Path) -> _Place:
    folders = list(found.path.parent.relative_to(root).parts)
    passes = [folder for folder in folders if _PASS_FOLDER.fullmatch(folder)]
    folders = [folder for folder in folders if folder not in passes]
    name = found.path.name
    prefix = _KIND.sub("", name) if _KIND.search(name) else name.partition(".")[0]
    if found.rank is not None:
        prefix = _RANK_IN_NAME.sub("", prefix)
    pid = prefix if prefix.isdecimal() else None
    numeric = next((folder for folder in reversed(folders) if folder.isdecimal()), None)
    if numeric:
        folders.remove(numeric)
    prefix = _WORKLOAD if _WORKLOAD_FILE.fullmatch(name) else "" if pid else prefix
    return _Place(tuple(folders), prefix, found.rank or numeric, pid, passes[-1] if passes else "")


def _run_label(place: _Place, root: Path) -> str:
    parts = (*(place.folders or (root.resolve().name,)), "" if place.prefix == _WORKLOAD else place.prefix)
    return "/".join(dict.fromkeys(filter(None, parts)))


def _members(group: list[tuple[_Place, Found]], skipped: list[SourceFile]) -> tuple[Member, ...]:
    if group[0][0].prefix != _WORKLOAD:
        return tuple(Member(found.path, found.format.name, place.pass_name) for place, found in group)
    merged = next((found for _, found in group if found.path.name.lower().startswith("pmc_perf.")), None)
    members = [Member(merged.path, merged.format.name)] if merged else []
    for _, found in group:
        stem = found.path.name.partition(".")[0].removeprefix("results_").removesuffix("_ACCUM")
        is_side_file = merged and stem.upper().startswith("SQ_") and found.format == merged.format
        if found.format.role == "devices":
            members.append(Member(found.path, found.format.name))
        elif not merged or is_side_file:
            members.append(Member(found.path, found.format.name, stem, levels_only=bool(merged)))
        elif found != merged:
            skipped.append(_skip(found, f"already merged into {merged.path.name}"))
    return tuple(members)


def _skip(found: Found, why: str) -> SourceFile:
    return SourceFile(str(found.path), found.format.name, False, why)
