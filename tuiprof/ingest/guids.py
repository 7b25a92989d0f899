"""CSVs converted from several rocpd databases tell their processes apart by GUID."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from tuiprof.ingest.rank_plan import Member
from tuiprof.readers.base import Recording


def with_ranks(recordings: dict[Member, Recording]) -> dict[Member, Recording]:
    """Each process becomes a rank, labelled by its pid where some file records that."""
    frames = [
        (member.execution, frame)
        for member, one in recordings.items()
        for frame in (*(read.dispatches for read in one.passes), one.events)
        if frame is not None and "guid" in frame
    ]
    guids = {(execution, guid) for execution, frame in frames for guid in frame["guid"].drop_nulls().unique()}
    if len(guids) <= 1 or len({execution for execution, _ in guids}) > 1:
        return recordings
    known = [frame.select("guid", "pid").drop_nulls().unique().sort("pid") for _, frame in frames if "pid" in frame]
    pids = {guid: str(pid) for frame in known for guid, pid in frame.rows()}
    labels = pids if len(set(pids.values())) == len(pids) else {}

    def ranked(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(rank=pl.col("guid").replace(labels)) if "guid" in frame else frame

    return {
        member: replace(
            one,
            passes=tuple(replace(read, dispatches=ranked(read.dispatches)) for read in one.passes),
            events=None if one.events is None else ranked(one.events),
        )
        for member, one in recordings.items()
    }
