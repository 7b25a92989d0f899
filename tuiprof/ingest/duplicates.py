"""Sets aside the files that only repeat others, going by their names and places."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from pathlib import Path

from tuiprof.ingest.discover import Found
from tuiprof.ingest.members import Placed
from tuiprof.ingest.names import WORKLOAD, Place, parse_name
from tuiprof.model.profile import SourceFile

_OF_A_PASS = re.compile(r"pmc_perf_(\d|SQ)|SQC?_\w*LEVEL")
_TRACED_DISPATCH = re.compile(r"ui_output_agent_\d+_dispatch_\d+")


def without_duplicates(placed: Sequence[Placed]) -> tuple[list[Placed], list[SourceFile]]:
    has_raw_data = any(found.format.role not in ("export", "by-product") for _, found in placed)
    workloads = {one.path.parent for place, one in placed if place.prefix == WORKLOAD and one.format.role == "counters"}
    tabled = {one.path.parent for place, one in placed if _is_workload_table(place, one)}
    databases = {one.guid: (place, one) for place, one in placed if one.guid and one.format.role == "container"}
    statistics = {one.path.parent / parse_name(one.path.name).stem for _, one in placed if one.format.role == "samples"}
    originals: dict[Hashable, Path] = {}
    kept, skipped = [], []
    for place, found in placed:
        path, role, why = found.path, found.format.role, found.format.note
        original = originals.setdefault((path.parent, parse_name(path.name).stem, found.format.name), path)
        database = databases.get(found.guid or "")
        if role == "export" and has_raw_data:
            why = "it is an export, and the raw data is read instead"
        elif original != path and not why:
            why = f"it is another copy of {original.name}"
        elif (place.pid and path.parent in tabled) if place.prefix == WORKLOAD else _is_left_over(path, workloads):
            why = "the workload's own tables were made from it"
        elif database and database[0] != place and place.prefix != WORKLOAD and role != "container":
            why = f"it was converted from {database[1].path.name}"
        elif _TRACED_DISPATCH.fullmatch(path.parent.name) and _statistics_of(path.parent) in statistics:
            why = f"it repeats {_statistics_of(path.parent).name}.csv"
        if why:
            skipped.append(SourceFile(str(path), found.format.name, False, why))
        else:
            kept.append((place, found))
    return kept, skipped


def _is_workload_table(place: Place, found: Found) -> bool:
    """As opposed to the files that the native collector writes for each process."""
    return place.prefix == WORKLOAD and found.format.role == "counters" and not place.pid


def _is_left_over(path: Path, workloads: set[Path]) -> bool:
    """rocprof-compute can keep what rocprofv3 wrote for each pass, beside its tables or under out/."""
    if path.parent in workloads:
        return bool(_OF_A_PASS.search(path.name))
    return "out" in path.parts and any(one.name == "out" and one.parent in workloads for one in path.parents)


def _statistics_of(viewer_folder: Path) -> Path:
    return viewer_folder.with_name(f"stats_{viewer_folder.name}")
