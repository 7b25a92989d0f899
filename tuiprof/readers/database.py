"""Reads chosen columns of a SQLite table whose layout varies between versions."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from tuiprof.model.profile import Diagnostic
from tuiprof.model.progress import checkpoint
from tuiprof.readers.probe import Probe

_BATCH = 50_000
_STORED_AS: dict[type[pl.DataType], str] = {pl.Int64: "'integer'", pl.Float64: "'integer', 'real'", pl.String: "'text'"}


@dataclass
class Tables:
    probe: Probe
    connection: sqlite3.Connection
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.connection.text_factory = lambda text: text.decode(errors="replace")

    def read(self, table: str, columns: Mapping[str, type[pl.DataType]]) -> pl.DataFrame:
        """An absent table has no rows, an absent column is null, and a damaged table gives its first rows."""
        batches = [pl.DataFrame(schema=columns)]
        if table not in self.probe.tables:
            return batches[0]
        try:
            present = {name for (name,) in self.connection.execute("SELECT name FROM pragma_table_info(?)", (table,))}
            cells = (
                f"CASE WHEN typeof([{name}]) IN ({_STORED_AS[dtype]}) THEN [{name}] END" if name in present else "NULL"
                for name, dtype in columns.items()
            )
            cursor = self.connection.execute(f"SELECT {', '.join(cells)} FROM [{table}]")
            while rows := cursor.fetchmany(_BATCH):
                checkpoint(f"Reading {self.probe.path.name}")
                batches.append(pl.DataFrame(rows, columns, orient="row"))
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            count = sum(batch.height for batch in batches)
            message = (
                f"{self.probe.path}: table {table} is damaged ({error}); {count:,} rows were read. Export it again."
            )
            self.diagnostics.append(Diagnostic("damaged-file", "warning", message))
        return pl.concat(batches)
