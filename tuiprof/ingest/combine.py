"""Presents ranks as one Profile, whose frames read only the columns that a query needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl
from polars.io.plugins import register_io_source

from tuiprof.ingest.job import MANY_RANKS, Rank
from tuiprof.ingest.summary import merged_totals
from tuiprof.model import schema
from tuiprof.model.profile import Counter, Job, Profile

MANY_DISPATCHES = 250_000


def combine(ranks: Sequence[Rank]) -> Profile:
    summaries = [rank.summary for rank in ranks]
    counters: dict[str, Counter] = {}
    for counter in (counter for summary in summaries for counter in summary.counters):
        counters.setdefault(counter.name, counter)
    columns = {**schema.FRAMES, "dispatches": {**schema.DISPATCHES, **dict.fromkeys(counters, pl.Float64)}}
    return Profile(
        **{frame: _scan(ranks, frame, columns[frame]) for frame in columns},  # type: ignore[arg-type]
        counters=counters,
        devices=tuple(device for summary in summaries for device in summary.devices),
        diagnostics=tuple(diagnostic for summary in summaries for diagnostic in summary.diagnostics),
        files=tuple(file for summary in summaries for file in summary.files),
    )


def as_job(profile: Profile, ranks: Sequence[Rank]) -> Profile:
    """A large job also gets the means to be explored without its detail."""
    dispatches = sum(rank.summary.rows["dispatches"] for rank in ranks)
    if len(ranks) <= MANY_RANKS or dispatches <= MANY_DISPATCHES:
        return profile
    totals = merged_totals(rank.summary for rank in ranks)
    return replace(profile, job=Job(dispatches, totals, partial(_detail, profile, ranks)))


def _detail(whole: Profile, ranks: Sequence[Rank], processes: set[tuple[str | None, str | None]]) -> Profile:
    chosen = [rank for rank in ranks if any((one.run, one.rank) in processes for one in rank.summary.devices)]
    return replace(combine(chosen), sources=whole.sources) if chosen else Profile()


def _scan(ranks: Sequence[Rank], frame: str, columns: Mapping[str, type[pl.DataType]]) -> pl.LazyFrame:
    ranks = [rank for rank in ranks if rank.summary.rows[frame]]

    def read(names: list[str] | None, keep: pl.Expr | None, most: int | None, _: int | None) -> Iterator[pl.DataFrame]:
        wanted = {name: columns[name] for name in (columns if names is None else names)}
        for rank in ranks:
            held, height = rank.read(frame, wanted).to_dict(), rank.summary.rows[frame]
            # A rank lacks the counters that were collected only on others.
            held |= {
                name: pl.Series(name, dtype=type).clear(height) for name, type in wanted.items() if name not in held
            }
            part = pl.DataFrame([held[name] for name in wanted]).slice(0, most)
            yield part if keep is None else part.filter(keep)
            if most is not None and (most := most - part.height) <= 0:
                return

    return register_io_source(read, schema=dict(columns)) if ranks else schema.empty(columns)
