"""Notices the ranks and passes whose files are absent."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from tuiprof.ingest.discover import Discovery
from tuiprof.ingest.folders import rank_of_folder
from tuiprof.ingest.members import Placed
from tuiprof.ingest.names import WORKLOAD, Place, natural_key
from tuiprof.model.profile import Diagnostic
from tuiprof.readers.amd import perfmon

MISSING_PASS, MISSING_RANK = "missing-pass", "missing-rank"

_NUMBERED = re.compile(r"(pmc_?|pass_?|pmc_perf_)(\d{1,4})")
_LEVEL_PASSES = {"SQ_IFETCH_LEVEL", "SQ_INST_LEVEL_LDS", "SQ_INST_LEVEL_SMEM", "SQ_INST_LEVEL_VMEM", "SQ_LEVEL_WAVES"}


def missing_ranks(
    run: str, places: Sequence[Place], ranks: Sequence[str | None], discovery: Discovery
) -> list[Diagnostic]:
    """Ranks count from 0. Numbers with more gaps than not are pids or problem sizes."""
    numbers = {int(rank) for rank in ranks if rank and rank.isdecimal() and len(rank) < 10}
    if len(numbers) < 2:
        return []
    jobs = {discovery.root.joinpath(*place.rank_folder[:-1]) for place in places if place.rank_folder}
    labels = [rank_of_folder(one.name) for one in discovery.folders if one.parent in jobs] if jobs else []
    expected = {int(label) for label in labels if label and len(label) < 10}
    if max(numbers) < 2 * len(numbers) and not discovery.only:
        expected |= set(range(max(numbers)))
    advice = "The other ranks are shown. Check the job's log."
    return [
        Diagnostic(MISSING_RANK, "warning", f"Rank {rank} of {run} left no profile. {advice}", run, str(rank))
        for rank in sorted(expected - numbers)
    ]


def missing_passes(group: Sequence[Placed], passes_of_run: Collection[str]) -> list[Diagnostic]:
    """Going by names alone. A perfmon folder tells more, and is compared with the counters once they are read."""
    if any(found.format == perfmon.FORMAT for _, found in group):
        return []
    own = {place.pass_name for place, found in group if found.format.role not in ("devices", "companion")}
    expected = set(passes_of_run) - {""} if own - {""} else set()
    if numbered := [found for name in own if (found := _NUMBERED.fullmatch(name))]:
        numbers = [int(found[2]) for found in numbered]
        first = 0 if numbered[0][1] == "pmc_perf_" else 1
        if max(numbers) < 2 * len(numbers) + first:
            expected |= {f"{numbered[0][1]}{number}" for number in range(first, max(numbers))}
    if len(own & _LEVEL_PASSES) > 2:
        expected |= _LEVEL_PASSES
    is_workload = group[0][0].prefix == WORKLOAD
    is_merged = is_workload and any(one.path.name.lower().startswith("pmc_perf.") for _, one in group)
    return [
        Diagnostic(
            MISSING_PASS,
            "warning",
            f"Pass {name} left no results, so the metrics that need its counters are missing.",
            counters=(f"{name}_ACCUM",) if name.startswith("SQ") else (),
        )
        for name in sorted(expected - own, key=natural_key)
        if name.startswith("SQ") or not is_merged
    ]
