"""Writes a table to a file, in the format of its suffix."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import msgspec
import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.model.errors import TuiprofError, os_errors
from tuiprof.model.export import METADATA_KEY, ExportMetadata
from tuiprof.model.files import atomically
from tuiprof.model.selection import Selection
from tuiprof.report.formats import TEXT_FORMATS

SUFFIXES = {".parquet": "parquet", ".csv": "csv", ".json": "json", ".md": "markdown"}
_EXPORTS_LOOK_LIKE = ("", "tuiprof export")  # text exports are in no format that is read
_WRITABLE = "Choose a folder that exists and that you can write to."


def would_overwrite(path: Path, studies: Iterable[Study]) -> bool:
    """Refuses a name that has no format, or that belongs to a file of one of the profiles."""
    if path.suffix.lower() not in SUFFIXES:
        raise TuiprofError("write", "its suffix names no format", f"End it in {', '.join(SUFFIXES)}.", path)
    with os_errors("write", path, _WRITABLE):
        if not path.exists():
            return False
        files = (file for study in studies for file in study.whole.profile.files)
        inputs = (Path(file.path) for file in files if file.used or file.format not in _EXPORTS_LOOK_LIKE)
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise TuiprofError("write", "it is part of the profile", "Choose another name.", path)
        if not path.is_file():
            raise TuiprofError("write", "it is not a regular file", "Choose another name.", path)
    return True


def export(table: pl.DataFrame, path: Path, study: Study, selection: Selection, view: str) -> None:
    would_overwrite(path, [study])
    format = SUFFIXES[path.suffix.lower()]
    with os_errors("write", path, _WRITABLE), atomically(path) as scratch:
        if format == "parquet":
            _write_parquet(table, scratch, _metadata(table, study, selection, view))
        else:
            scratch.write_text(TEXT_FORMATS[format](table), "utf-8")


def _metadata(table: pl.DataFrame, study: Study, selection: Selection, view: str) -> ExportMetadata:
    present = set(table.columns)
    return ExportMetadata(
        view=view,
        source=tuple(str(Path(source).absolute()) for source in study.profile.sources),
        filter=tuple(selection.arguments()),
        devices=study.devices_in_use,
        counters=tuple(counter for name, counter in study.profile.counters.items() if name in present),
        diagnostics=study.profile.diagnostics,
    )


def _write_parquet(table: pl.DataFrame, path: Path, metadata: ExportMetadata) -> None:
    import pyarrow.parquet  # slow to import, and it puts the metadata where pyarrow and pandas look for it

    arrow = table.to_arrow(compat_level=pl.CompatLevel.oldest())
    arrow = arrow.replace_schema_metadata({METADATA_KEY: msgspec.json.encode(metadata)})
    with path.open("wb") as file:
        pyarrow.parquet.write_table(arrow, file, compression="zstd")
