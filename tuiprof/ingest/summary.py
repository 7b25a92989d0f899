"""What is known of a rank without its detail. Every figure is a count, sum or extreme, so summaries merge exactly."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import polars as pl
from msgspec import Struct

from tuiprof.expr.compile import known_sum
from tuiprof.model import schema
from tuiprof.model.device import Device
from tuiprof.model.profile import Counter, Diagnostic, Profile, SourceFile


class RankSummary(Struct, frozen=True):
    rows: dict[str, int]  # by the name of the frame
    totals: list[tuple[Any, ...]]  # rows of `schema.TOTALS`
    counters: tuple[Counter, ...]
    devices: tuple[Device, ...]
    diagnostics: tuple[Diagnostic, ...]
    files: tuple[SourceFile, ...]

    def columns(self, frame: str) -> list[str]:
        counters = self.counters if frame == "dispatches" else ()
        return [*schema.FRAMES[frame], *(counter.name for counter in counters)]


def summarise(profile: Profile) -> RankSummary:
    duration = pl.col("duration_ns")
    launches = profile.dispatches.group_by(*schema.PROCESS_KEY, "gpu", "kernel", maintain_order=True).agg(
        calls=pl.len(),
        timed=duration.count(),
        total_ns=known_sum(duration),
        min_ns=duration.min(),
        max_ns=duration.max(),
    )
    queries = [pl.concat([schema.conform(launches, schema.TOTALS), profile.totals])]
    queries += [getattr(profile, frame).select(pl.len()) for frame in schema.FRAMES]
    totals, *heights = pl.collect_all(queries, engine="in-memory")
    return RankSummary(
        {frame: height.item() for frame, height in zip(schema.FRAMES, heights, strict=True)},
        totals.rows(),
        tuple(profile.counters.values()),
        profile.devices,
        profile.diagnostics,
        profile.files,
    )


def merged_totals(summaries: Iterable[RankSummary]) -> pl.LazyFrame:
    rows = [row for summary in summaries for row in summary.totals]
    return pl.DataFrame(rows, dict(schema.TOTALS), orient="row").lazy()
