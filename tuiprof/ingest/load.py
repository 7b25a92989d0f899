"""Opens paths as one Profile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from tuiprof.ingest.combine import as_job, combine
from tuiprof.ingest.job import Rank, ingest_ranks
from tuiprof.ingest.rank_plan import RankPlan
from tuiprof.ingest.survey import survey
from tuiprof.model.cache_space import usable_cache
from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import UNREADABLE, Diagnostic, Profile, SourceFile

Record = TypeVar("Record", bound=msgspec.Struct)

_NO_DISPATCHES = (
    "The program may have launched no kernels or crashed, or the profiler's filter matched none. "
    "Check its log, and profile again."
)


def load_profile(
    paths: Sequence[Path], use_cache: bool = True, scheduler: str | None = None, detail: bool = False
) -> Profile:
    """`scheduler` is that of a Dask cluster. With `detail`, even a large job is not explored from its summaries."""
    cache = usable_cache() if use_cache else None
    if scheduler and not cache:
        raise TuiprofError("use --scheduler", "workers hand their results over in the cache", "Turn the cache on.")
    plans: list[RankPlan] = []
    skipped: list[SourceFile] = []
    failures: list[Diagnostic] = []
    for path in dict.fromkeys(paths):
        found = survey(path, cache)
        plans += _labelled_apart(found.plans, plans, path)
        skipped += found.skipped
        failures += found.failures
    ranks = ingest_ranks(plans, cache, scheduler)
    profile = combine(ranks)
    profile = replace(
        profile,
        files=(*profile.files, *skipped),
        diagnostics=(*profile.diagnostics, *failures),
        sources=tuple(map(str, paths)),
    )
    for path in paths:
        profile = profile if path.is_absolute() else _named_as_given(profile, path)
    _require_data(profile, ranks)
    return profile if detail else as_job(profile, ranks)


def _labelled_apart(found: list[RankPlan], earlier: list[RankPlan], path: Path) -> list[RankPlan]:
    """Drops what was given twice, and keeps two paths from sharing a run's label."""
    files = {member.path.resolve() for plan in earlier for member in plan.members}
    runs = {plan.run for plan in earlier}
    return [
        replace(plan, run=f"{plan.run} ({path})") if plan.run in runs else plan
        for plan in found
        if not files or any(member.path.resolve() not in files for member in plan.members)
    ]


def _named_as_given(profile: Profile, path: Path) -> Profile:
    folder = path if path.is_dir() else path.parent
    long, short = f"{folder.absolute()}/", f"{folder}/".removeprefix("./")

    def shortened(record: Record, field: str) -> Record:
        return msgspec.structs.replace(record, **{field: getattr(record, field).replace(long, short)})

    return replace(
        profile,
        counters={name: shortened(counter, "file") for name, counter in profile.counters.items()},
        diagnostics=tuple(shortened(diagnostic, "message") for diagnostic in profile.diagnostics),
        files=tuple(shortened(file, "path") for file in profile.files),
    )


def _require_data(profile: Profile, ranks: Sequence[Rank]) -> None:
    if any(any(rank.summary.rows.values()) for rank in ranks):
        return
    where = ", ".join(profile.sources)
    if failed := [one.message for one in profile.diagnostics if one.rule == UNREADABLE]:
        raise TuiprofError("open", "nothing in it could be read", "\n".join(failed[:3]), where)
    raise TuiprofError("open", "no dispatches were recorded", _NO_DISPATCHES, where)
