"""Files that were joined, or appended to, repeat dispatch ids."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import polars as pl

from tuiprof.model.profile import Diagnostic
from tuiprof.model.units import counted
from tuiprof.readers.base import Pass
from tuiprof.readers.table import BAD_CELL


def with_unique_ids(read: Pass, path: Path, notes: list[Diagnostic]) -> Pass:
    """A launch that is listed again is dropped. Another launch with its id is numbered after the last."""
    dispatches = read.dispatches
    if _count_repeats(dispatches) == 0:
        return read
    launch = pl.struct("rank", "dispatch_id", "kernel", "gpu", "start_ns", "end_ns")
    dispatches = dispatches.filter(launch.is_first_distinct() | pl.col("start_ns").is_null())
    if again := read.dispatches.height - dispatches.height:
        message = f"{path} lists {counted(again, 'dispatch')} again, with the same id and times. Each counts once."
        notes.append(Diagnostic(BAD_CELL, "warning", message))
    if repeats := _count_repeats(dispatches):
        message = f"{path} has {counted(repeats, 'dispatch')} with the id of another, numbered after the last."
        notes.append(Diagnostic(BAD_CELL, "warning", message))
    return replace(read, dispatches=renumbered(dispatches))


def renumbered(dispatches: pl.DataFrame) -> pl.DataFrame:
    """A dispatch whose id is taken is numbered after the last."""
    id = pl.col("dispatch_id")
    taken = ~id.is_first_distinct() & id.is_not_null()
    return dispatches.with_columns(pl.when(taken).then(id.max() + taken.cum_sum()).otherwise(id).over("rank"))


def _count_repeats(dispatches: pl.DataFrame) -> int:
    ids = dispatches["dispatch_id"]
    if ids.n_unique() == len(ids):
        return 0
    keys = pl.DataFrame([dispatches["rank"], ids]).drop_nulls("dispatch_id")
    return keys.height - keys.n_unique()
