"""Reads a SQLite database in batches, also when it is gzipped or partly damaged."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import polars as pl

from tuiprof.model.errors import TuiprofError, os_errors
from tuiprof.model.profile import Diagnostic
from tuiprof.model.progress import checkpoint
from tuiprof.model.schema import Schema
from tuiprof.readers.json_file import unpacked_chunks
from tuiprof.readers.probe import Probe

_BATCH_ROWS = 50_000
_AGAIN = "Copy or record it again."

Part = TypeVar("Part")


def has_table(probe: Probe, prefix: str) -> bool:
    """Looks in the first pages, where the tables are defined, so that a damaged file is still recognised."""
    if not probe.head.startswith(b"SQLite format 3\0"):
        return False
    if f"table{prefix}".encode() in probe.head:
        return True
    return not probe.gzipped and any(name.startswith(prefix) for name in probe.tables)


@dataclass
class Database:
    """Only tables are read. The file's own views join in ways that hide orphaned rows."""

    connection: sqlite3.Connection
    path: Path
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def tables(self) -> list[str]:
        return [name for (name,) in self.connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.connection.execute("SELECT name FROM pragma_table_info(?)", [table])}

    def batches(self, query: str, schema: Schema) -> Iterator[pl.DataFrame]:
        """At least one batch. A cell of the wrong type is missing."""
        cursor = self.connection.execute(query)
        yield pl.DataFrame(schema=dict(schema))
        while rows := cursor.fetchmany(_BATCH_ROWS):
            checkpoint(f"Reading {self.path.name}")
            cells = zip(schema.items(), zip(*rows, strict=True), strict=True)
            yield pl.DataFrame([_series(name, values, dtype) for (name, dtype), values in cells])

    def frame(self, query: str, schema: Schema) -> pl.DataFrame:
        return pl.concat(list(self.batches(query, schema)))

    def optional(self, what: str, read: Callable[[], Part]) -> Part | None:
        """A damaged table costs only what it holds."""
        try:
            return read()
        except sqlite3.DatabaseError as error:
            self.report("unreadable-file", f"its {what} cannot be read ({error}). {_AGAIN}")
            return None

    def report(self, rule: str, message: str) -> None:
        self.diagnostics.append(Diagnostic(rule, "warning", f"{self.path}: {message}"))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def opened(probe: Probe) -> Iterator[Database]:
    with _unpacked(probe) as plain, plain.database() as connection:
        connection.text_factory = lambda text: text.decode(errors="replace")
        try:
            database = Database(connection, probe.path)
            if (log := probe.path.with_name(f"{probe.path.name}-wal")).is_file() and log.stat().st_size:
                advice = "Once the profiler has ended, run `PRAGMA wal_checkpoint` on it with sqlite3."
                database.report("truncated-file", f"its latest records are still in {log.name}, unread. {advice}")
            yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:  # named here, since the unpacked copy has another path
            raise TuiprofError("read", str(error), _AGAIN, probe.path) from error


@contextmanager
def _unpacked(probe: Probe) -> Iterator[Probe]:
    if not probe.gzipped:
        yield probe
        return
    with (
        os_errors("unpack", probe.path, "Free some space in the temporary folder."),
        tempfile.NamedTemporaryFile() as copy,
    ):
        copy.writelines(unpacked_chunks(probe))
        copy.flush()
        yield Probe(Path(copy.name))


def _series(name: str, cells: tuple[object, ...], dtype: type[pl.DataType]) -> pl.Series:
    try:
        return pl.Series(name, cells, dtype)
    except TypeError:
        wanted = {pl.String: str, pl.Binary: bytes}.get(dtype, int | float)
        return pl.Series(name, [cell if isinstance(cell, wanted) else None for cell in cells], dtype, strict=False)
