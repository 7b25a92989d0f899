"""Ingest is one function for each rank. This runs it here or on a cluster, unless the cache has the result."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from tuiprof.ingest.cache import Entry
from tuiprof.ingest.cluster import run_on_cluster
from tuiprof.ingest.fingerprint import fingerprint
from tuiprof.ingest.rank_plan import RankPlan
from tuiprof.ingest.summary import RankSummary, summarise
from tuiprof.model.cache_space import size_limit, trim
from tuiprof.model.deferred import defer
from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import UNREADABLE, Counter, Profile
from tuiprof.model.progress import checkpoint

MANY_RANKS = 32
_SMALL_JOB_BYTES = 50 * 10**6
_RANKS_AT_ONCE = 4


@dataclass(eq=False)
class Rank:
    """Its detail comes from memory, else from the cache, else from its files again."""

    plan: RankPlan
    key: str | None
    entry: Entry | None
    summary: RankSummary
    profile: Profile | None = None
    _reading: threading.Lock = field(default_factory=threading.Lock)

    def read(self, frame: str, columns: Collection[str]) -> pl.DataFrame:
        """Those of the columns that it has."""
        if (
            self.profile is None
            and self.entry
            and (cached := self.entry.read(self.summary, frame, columns)) is not None
        ):
            return cached
        with self._reading:
            self.profile = self.profile or self._read_again()
        held = [name for name in self.summary.columns(frame) if name in columns]
        table: pl.DataFrame = (
            getattr(self.profile, frame).select(pl.selectors.by_name(*held)).collect(engine="in-memory")
        )
        return table

    def _read_again(self) -> Profile:
        profile = read_rank(self.plan)
        if summarise(profile).rows != self.summary.rows or self.key not in (None, fingerprint(self.plan)):
            path = self.plan.members[0].path
            raise TuiprofError("read", "its run has changed since it was opened", "Open the profile again.", path)
        return profile


def ingest_rank(plan: RankPlan, entry: Entry | None) -> RankSummary:
    """Writes a rank's Parquet and returns its summary."""
    profile = read_rank(plan)
    summary = summarise(profile)
    if entry and entry.folder.name == fingerprint(plan):  # a worker may have other code, or see other files
        _store(entry, profile, summary)
    return summary


def read_rank(plan: RankPlan) -> Profile:
    from tuiprof.ingest import rank  # it imports the readers, which a cached profile does without

    return rank.read_rank(plan)


def ingest_ranks(plans: Sequence[RankPlan], cache: Path | None, scheduler: str | None) -> list[Rank]:
    keys = {plan: fingerprint(plan) for plan in plans}
    entries = {plan: Entry(cache / key) if key and cache else None for plan, key in keys.items()}
    ranks: dict[RankPlan, Rank] = {}
    counters: dict[str, Counter] = {}

    def add(plan: RankPlan, summary: RankSummary, profile: Profile | None = None) -> None:
        # Thousands of ranks would otherwise each keep a description of the same thousand counters.
        shared = tuple(counters.setdefault(counter.name, counter) for counter in summary.counters)
        ranks[plan] = Rank(plan, keys[plan], entries[plan], replace(summary, counters=shared), profile)
        checkpoint("Reading ranks", len(ranks), len(plans))

    for plan, entry in entries.items():
        if entry and (summary := entry.summary()):
            add(plan, summary)
    counters.clear()  # or a counter's description would depend on which ranks were cached
    missing = [plan for plan in plans if plan not in ranks]
    if missing and (scheduler or _outgrows_memory(plans)):
        run = partial(run_on_cluster, scheduler) if scheduler else _run_here
        with closing(run(ingest_rank, missing, [entries[plan] for plan in missing])) as summaries:
            for plan, summary in zip(missing, summaries, strict=True):
                add(plan, summary)
    else:
        for plan in missing:
            profile = read_rank(plan)
            add(plan, summary := summarise(profile), profile)
            defer(partial(_store, entries[plan], profile, summary))
    if missing and cache:
        defer(partial(trim, size_limit()))
    return [ranks[plan] for plan in plans]


def _store(entry: Entry | None, profile: Profile, summary: RankSummary) -> None:
    # A file may have been unreadable only for the moment.
    if entry and all(diagnostic.rule != UNREADABLE for diagnostic in summary.diagnostics):
        entry.write(profile, summary)


def _outgrows_memory(plans: Sequence[RankPlan]) -> bool:
    paths = (member.path for plan in plans for member in plan.members)
    return len(plans) > MANY_RANKS and sum(path.stat().st_size for path in paths if path.exists()) > _SMALL_JOB_BYTES


def _run_here(
    ingest: Callable[[RankPlan, Entry | None], RankSummary], plans: Sequence[RankPlan], entries: Sequence[Entry | None]
) -> Generator[RankSummary, None, None]:
    pool = ThreadPoolExecutor(min(_RANKS_AT_ONCE, pl.thread_pool_size()))
    try:
        yield from pool.map(ingest, plans, entries)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
