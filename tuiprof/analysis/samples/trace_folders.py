"""Finds the folders of wave files that go with the thread traces of a profile."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.model.errors import TuiprofError
from tuiprof.model.progress import checkpoint
from tuiprof.model.schema import DISPATCH_KEY
from tuiprof.readers.sampling import wave_files
from tuiprof.readers.sampling.thread_trace import STATS, VIEWER

Part = TypeVar("Part")
_TOTALS = ("hits", "latency_cycles")


@dataclass(frozen=True, eq=False)
class Trace:
    """One traced dispatch."""

    folder: Path
    run: str
    rank: str | None
    dispatch_id: int | None
    faults: list[str]  # files that could not be read so far

    @cached_property
    def index(self) -> pl.DataFrame:
        return wave_files.read_index(self.folder, self.faults)

    def each_wave(self, take: Callable[[wave_files.Wave, Path], Part]) -> Iterator[tuple[str, Part]]:
        """By name, what `take` makes of each wave file. One that is damaged costs only itself."""
        files = self.index.select("wave", "file").drop_nulls().rows()
        for done, (name, file) in enumerate(files):
            checkpoint("Reading waves", done, len(files))
            try:
                yield name, take(wave_files.read_wave(path := self.folder / file), path)
            except TuiprofError as error:
                self.faults.append(str(error))


def all_traces(study: Study) -> list[Trace]:
    return study.remember("traces", lambda: _find(study))


def _find(study: Study) -> list[Trace]:
    """A folder goes with the dispatch in its name or, if several have that id, with the one that has its totals."""
    files = [(Path(one.path), one.format) for one in study.profile.files if one.used]
    folders = [path.parent for path, format in files if format == VIEWER.name]
    folders += [
        path.parent / path.name.partition(".")[0].removeprefix("stats_") for path, f in files if f == STATS.name
    ]
    if not (folders := [folder for folder in dict.fromkeys(folders) if wave_files.is_trace(folder)]):
        return []
    rows = study.profile.samples.filter(method="thread-trace").group_by(DISPATCH_KEY).agg(pl.sum(*_TOTALS))
    unclaimed, found = rows.sort(DISPATCH_KEY).collect().rows(), []
    for folder in folders:
        named = re.search(r"dispatch_0*([1-9]\d{0,17})", folder.absolute().name)
        alike = [row for row in unclaimed if row[2] == (int(named[1]) if named else None)]
        if len(alike) > 1:
            totals = _totals(folder)
            alike = [row for row in alike if row[3:] == totals]
        if alike:
            unclaimed.remove(alike[0])
            found.append(Trace(folder, *alike[0][:3], faults=[]))  # type: ignore[misc]
    return found


def _totals(folder: Path) -> tuple[int, ...] | None:
    try:
        return wave_files.read_lines(folder).select(pl.sum(*_TOTALS)).row(0)
    except TuiprofError:  # reading the profile has reported it
        return None
