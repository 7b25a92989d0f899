"""A cheap look at the start of a file, shared by every format that wants to recognise it."""

from __future__ import annotations

import csv
import gzip
import io
import re
import sqlite3
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tuiprof.model.errors import TuiprofError, os_errors

HEAD_BYTES = 2**16
MAX_LINE_BYTES = 4 * 2**20
MAX_PREAMBLE_LINES = 50
SEPARATORS = ",;\t|"

csv.field_size_limit(MAX_LINE_BYTES)


def column_key(name: str) -> str:
    """A header cell without its letter case and spacing, which spreadsheets and versions vary."""
    return re.sub(r"[\s_-]+", "", name).casefold()


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    separator: str
    line: int  # counted from 1

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(column_key, self.names))


@dataclass(frozen=True)
class Probe:
    path: Path

    @cached_property
    def gzipped(self) -> bool:
        with os_errors("read", self.path), self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        """The content, unpacked."""
        with os_errors("read", self.path), gzip.open(self.path) if self.gzipped else self.path.open("rb") as file:
            try:
                yield file
            except (EOFError, zlib.error) as error:
                raise TuiprofError("unpack", str(error), "Copy or record it again.", self.path) from error

    @cached_property
    def head(self) -> bytes:
        with self.open() as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def lines(self) -> list[str]:
        """The first lines of a text table; none for JSON and binary files."""
        if b"\0" in self.head or self.head.lstrip()[:1] == b"{":
            return []
        with self.open() as file:
            lines = [file.readline(MAX_LINE_BYTES)]
            while lines[-1].endswith(b"\n") and len(lines) <= MAX_PREAMBLE_LINES:
                lines.append(file.readline(MAX_LINE_BYTES))
        return [line.decode("utf-8-sig", "replace").rstrip("\r\n") for line in lines]

    def header(self, *wanted: str | Collection[str]) -> Header | None:
        """The first line that has every wanted column, each given as a name or as alternative names."""
        choices = [{column_key(name) for name in ([names] if isinstance(names, str) else names)} for names in wanted]
        for header in self._candidates:
            if all(not choice.isdisjoint(header.keys) for choice in choices):
                return header
        return None

    @cached_property
    def _candidates(self) -> list[Header]:
        headers = []
        for number, line in enumerate(self.lines, 1):
            separator = max(SEPARATORS, key=line.count)
            if re.match(r'[\s",;|]*[^\s",;|\d]', line):  # data rows mostly start with a number
                cells = next(csv.reader([line.replace("\r", " ")], delimiter=separator, skipinitialspace=True))
                headers.append(Header(tuple(cell.strip() for cell in cells), separator, number))
        return headers

    @contextmanager
    def database(self) -> Iterator[sqlite3.Connection]:
        """The file as a SQLite database that cannot be written to."""
        try:
            with closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
                yield database
        except sqlite3.Error as error:
            raise TuiprofError("read", str(error), "Copy or record it again.", self.path) from error

    @cached_property
    def tables(self) -> frozenset[str]:
        """The tables and views of a SQLite database; none for other files."""
        if not self.head.startswith(b"SQLite format 3\0"):
            return frozenset()
        with self.database() as database:
            return frozenset(name for (name,) in database.execute("SELECT name FROM sqlite_master"))
