"""Opens paths as one Profile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from tuiprof.ingest.discover import WHAT_OPENS, discover
from tuiprof.ingest.plan import RankPlan, plan_ranks
from tuiprof.ingest.rank import UNREADABLE, read_rank
from tuiprof.model import schema
from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import Diagnostic, Profile, SourceFile

_NO_DISPATCHES = (
    "The program may have launched no kernels or crashed, or the profiler's filter matched none. "
    "Check its log, and profile again."
)


def load_profile(paths: Sequence[Path], use_cache: bool = True) -> Profile:
    plans: list[RankPlan] = []
    skipped: list[SourceFile] = []
    failures: list[Diagnostic] = []
    for path in dict.fromkeys(paths):
        discovery = discover(path)
        found, unused = plan_ranks(discovery)
        if not found:
            raise next(iter(discovery.failures), TuiprofError("open", "it holds no profile", WHAT_OPENS, path))
        plans += _labelled_apart(found, plans, path)
        if discovery.target is None:
            skipped += [*unused, *discovery.skipped]
            failures += [Diagnostic(UNREADABLE, "warning", str(error)) for error in discovery.failures]
    profile = _combine([read_rank(plan) for plan in plans])
    profile = replace(
        profile,
        files=(*profile.files, *skipped),
        diagnostics=(*profile.diagnostics, *failures),
        sources=tuple(map(str, paths)),
    )
    _require_data(profile)
    return profile


def _labelled_apart(found: list[RankPlan], earlier: list[RankPlan], path: Path) -> list[RankPlan]:
    """Drops what was given twice, and keeps two paths from sharing a run's label."""
    files = {member.path.resolve() for plan in earlier for member in plan.members}
    runs = {plan.run for plan in earlier}
    return [
        replace(plan, run=f"{plan.run} ({path})") if plan.run in runs else plan
        for plan in found
        if not files or any(member.path.resolve() not in files for member in plan.members)
    ]


def _combine(ranks: Sequence[Profile]) -> Profile:
    if len(ranks) == 1:
        return ranks[0]
    frames = {
        name: pl.concat([getattr(rank, name) for rank in ranks], how="diagonal")
        for name in ("dispatches", *schema.SIDE_FRAMES)
    }
    return Profile(
        **frames,
        counters={name: counter for rank in reversed(ranks) for name, counter in rank.counters.items()},
        devices=tuple(device for rank in ranks for device in rank.devices),
        diagnostics=tuple(diagnostic for rank in ranks for diagnostic in rank.diagnostics),
        files=tuple(file for rank in ranks for file in rank.files),
    )


def _require_data(profile: Profile) -> None:
    frames = (profile.dispatches, profile.samples, profile.totals, profile.events)
    if any(frame.select("run").head(1).collect().height for frame in frames):
        return
    where = ", ".join(profile.sources)
    if failed := [one.message for one in profile.diagnostics if one.rule == UNREADABLE]:
        raise TuiprofError("open", "nothing in it could be read", "\n".join(failed[:3]), where)
    raise TuiprofError("open", "no dispatches were recorded", _NO_DISPATCHES, where)
