"""Opens paths as one Profile."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from tuiprof.ingest.combine import as_job, combine
from tuiprof.ingest.folders import gathered
from tuiprof.ingest.job import Rank, ingest_ranks
from tuiprof.ingest.rank_plan import RankPlan
from tuiprof.ingest.survey import survey
from tuiprof.model.cache_space import usable_cache
from tuiprof.model.errors import TuiprofError
from tuiprof.model.files import name_as_text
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
    seen: set[Path] = set()
    for path, only in gathered(paths):
        found = survey(path, only, cache)
        plans += _labelled_apart(_unseen(found.plans, seen) if len(paths) > 1 else found.plans, plans, path)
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
    profile = _named_as_given(profile, paths)
    _require_data(profile, ranks)
    return profile if detail else as_job(profile, ranks)


def _unseen(found: list[RankPlan], seen: set[Path]) -> list[RankPlan]:
    """Drops what was given twice, and adds the files to `seen`."""
    files = [{member.path.resolve() for member in plan.members} for plan in found]
    new = [plan for plan, own in zip(found, files, strict=True) if not own <= seen]
    seen.update(*files)
    return new


def _labelled_apart(new: list[RankPlan], earlier: list[RankPlan], path: Path) -> list[RankPlan]:
    """Two paths share a run's label only if they are its ranks, in one folder."""
    folder = path.absolute().parent
    ranks = {(plan.run, plan.rank) for plan in earlier}
    elsewhere = {plan.run for plan in earlier if not plan.rank or plan.members[0].path.parent != folder}
    clashes = elsewhere | {plan.run for plan in new if (plan.run, plan.rank) in ranks}
    return [replace(plan, run=f"{plan.run} ({name_as_text(path)})") if plan.run in clashes else plan for plan in new]


def _named_as_given(profile: Profile, paths: Sequence[Path]) -> Profile:
    folders = dict.fromkeys(path if path.is_dir() else path.parent for path in paths if not path.is_absolute())
    short = {f"{folder.absolute()}/": f"{folder}/".removeprefix("./") for folder in folders}
    long = re.compile("|".join(map(re.escape, short)) or "(?!)")

    def shortened(record: Record, field: str) -> Record:
        text = long.sub(lambda found: short[found[0]], getattr(record, field))
        return msgspec.structs.replace(record, **{field: name_as_text(text)})

    return replace(
        profile,
        counters={name: shortened(counter, "file") for name, counter in profile.counters.items()},
        diagnostics=tuple(shortened(diagnostic, "message") for diagnostic in profile.diagnostics),
        files=tuple(shortened(shortened(file, "path"), "note") for file in profile.files),
    )


def _require_data(profile: Profile, ranks: Sequence[Rank]) -> None:
    if any(any(rank.summary.rows.values()) for rank in ranks):
        return
    where = ", ".join(profile.sources)
    if failed := [one.message for one in profile.diagnostics if one.rule == UNREADABLE]:
        raise TuiprofError("open", "nothing in it could be read", "\n".join(failed[:3]), where)
    raise TuiprofError("open", "no dispatches were recorded", _NO_DISPATCHES, where)
