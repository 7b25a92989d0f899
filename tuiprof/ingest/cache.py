"""The cache has a folder for each rank, with its frames as Parquet and its summary."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl

from tuiprof.ingest.fingerprint import Stamp, stamp
from tuiprof.ingest.records import read_record, write_record
from tuiprof.ingest.summary import RankSummary
from tuiprof.model import schema
from tuiprof.model.cache_space import discard, make_private
from tuiprof.model.files import atomically
from tuiprof.model.profile import Profile

_MANIFEST = "summary.bin"
# Wide frames are split by column. That bounds the memory for writing, and each column is still read in one piece.
_CELLS_IN_A_FILE = 2_000_000


class _Manifest(msgspec.Struct):
    summary: RankSummary
    stamps: dict[str, Stamp]


@dataclass(frozen=True)
class Entry:
    folder: Path

    def summary(self) -> RankSummary | None:
        """None if the entry is absent or damaged."""
        if manifest := read_record(self.folder / _MANIFEST, _Manifest):
            with suppress(OSError):
                if all(stamp(self.folder / name) == stamped for name, stamped in manifest.stamps.items()):
                    return manifest.summary
        return None

    def read(self, summary: RankSummary, frame: str, columns: Collection[str]) -> pl.DataFrame | None:
        """Those of the columns that the rank has. None if the entry was removed or damaged since it was opened."""
        wanted = {name: [one for one in held if one in columns] for name, held in _files(summary, frame)}
        try:
            parts = [
                pl.read_parquet(self.folder / name, columns=held, glob=False, hive_partitioning=False)
                for name, held in wanted.items()
                if held
            ]
        except (OSError, pl.exceptions.PolarsError):
            discard(self.folder)
            return None
        return pl.DataFrame([column for part in parts for column in part])

    def write(self, profile: Profile, summary: RankSummary) -> None:
        """A full or read-only disk, or another process that wrote the entry first, is no failure."""
        with suppress(OSError, pl.exceptions.PolarsError, UnicodeError):
            make_private(self.folder.parent)
            if self.folder.exists() and self.summary() is None:
                discard(self.folder)
            with atomically(self.folder, folder=True) as scratch:
                stamps = {path.name: stamp(path) for path in _write_frames(profile, summary, scratch)}
                write_record(scratch / _MANIFEST, _Manifest(summary, stamps))


def _write_frames(profile: Profile, summary: RankSummary, folder: Path) -> Iterator[Path]:
    for frame in (frame for frame, rows in summary.rows.items() if rows):
        table, files = getattr(profile, frame).collect(engine="in-memory"), _files(summary, frame)
        for name, columns in files:
            (path := folder / name).touch(0o600)
            with path.open("wb") as file:
                table[columns].write_parquet(file, compression="lz4", statistics=False, row_group_size=table.height)
            yield path


def _files(summary: RankSummary, frame: str) -> list[tuple[str, list[str]]]:
    columns = summary.columns(frame)
    fields = len(schema.FRAMES[frame])
    step = max(_CELLS_IN_A_FILE // summary.rows[frame], fields)
    return [(f"{frame}-{start}.parquet", columns[start : start + step]) for start in range(0, len(columns), step)]
