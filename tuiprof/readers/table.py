"""Reads chosen columns of a CSV table with known types. A bad cell costs only itself."""

from __future__ import annotations

import csv
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import polars as pl

from tuiprof.expr.compile import column
from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import Diagnostic
from tuiprof.readers.probe import Header, Probe, column_key

LINE = "#line"
_BLANKS = ["", "n/a", "na", "none", "null"]
_CELLS_NAMED = 5

Type = type[pl.DataType]
Columns = Mapping[str, tuple[int, Type]]  # our name to the position in the file and the type
Reduce = Callable[[pl.LazyFrame], pl.LazyFrame]


@dataclass
class Table:
    probe: Probe
    header: Header
    diagnostics: list[Diagnostic] = field(default_factory=list)

    @classmethod
    def find(cls, probe: Probe, *wanted: str | tuple[str, ...]) -> Table:
        if header := probe.header(*wanted):
            return cls(probe, header)
        raise TuiprofError("read", "its header is gone", "Wait until the profiler has finished.", probe.path)

    def position(self, *names: str) -> int | None:
        keys = self.header.keys
        return next((keys.index(key) for key in map(column_key, names) if key in keys), None)

    def locate(self, aliases: Mapping[str, tuple[Type, *tuple[str, ...]]]) -> dict[str, tuple[int, Type]]:
        """Finds columns given as `{our name: (type, *their names)}`, and leaves out those that are absent."""
        positions = {name: self.position(*spec[1:]) for name, spec in aliases.items()}
        return {name: (position, aliases[name][0]) for name, position in positions.items() if position is not None}

    def first_row(self) -> list[str]:
        lines = [line.replace("\r", " ") for line in self.probe.lines[self.header.line :]]
        rows = (next(csv.reader([line], delimiter=self.header.separator), []) for line in lines)
        return next((row for row in rows if any(cell.strip() for cell in row)), [])

    def read(self, columns: Columns, reduce: Reduce = lambda rows: rows) -> pl.DataFrame:
        """`reduce` runs while the file streams by, so that a large file need not fit in memory."""
        first = self.first_row()
        if not first:
            return reduce(pl.LazyFrame(schema={name: dtype for name, (_, dtype) in columns.items()})).collect()
        expected = len(self.header.names)
        if len(first) < expected or any(first[expected:]):
            cause = f"the header has {expected} columns but the first row has {len(first)}"
            advice = "Use the file as the profiler wrote it."
            raise TuiprofError("read", cause, advice, self.probe.path, self.header.line)
        try:
            try:
                return reduce(self._scan(columns).drop(LINE)).collect()
            except pl.exceptions.ComputeError:
                return reduce(self._read_as_text(columns).lazy()).collect()
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise TuiprofError("read", cause, "Use the file as the profiler wrote it.", self.probe.path) from error

    def _scan(self, columns: Columns) -> pl.LazyFrame:
        types: dict[str, Type] = {f"#{position}": pl.String for position in range(len(self.header.names))}
        types |= {f"#{position}": dtype for position, dtype in columns.values()}
        rows = pl.scan_csv(
            self.probe.path,
            has_header=False,
            skip_lines=self.header.line,
            schema=types,
            separator=self.header.separator,
            encoding="utf8-lossy",
            glob=False,
            row_index_name=LINE,
            row_index_offset=self.header.line + 1,
        )
        rows = rows.select(LINE, **{name: pl.col(f"#{position}") for name, (position, _) in columns.items()})
        return rows.filter(pl.any_horizontal(column(name).is_not_null() for name in list(columns)[:8]))

    def _read_as_text(self, columns: Columns) -> pl.DataFrame:
        text = self._scan({name: (position, pl.String) for name, (position, _) in columns.items()}).collect()
        typed = text.select(self.parse(name, dtype) for name, (_, dtype) in columns.items())
        lost = [name for name in columns if typed[name].null_count() > text[name].null_count()]
        bad_cells = [
            text.filter(
                typed[name].is_null(), ~column(name).str.strip_chars().str.to_lowercase().is_in(_BLANKS)
            ).select(LINE, name=pl.lit(self.header.names[columns[name][0]]), cell=column(name).str.head(40))
            for name in lost
        ]
        if bad_cells and (cells := pl.concat(bad_cells).sort(LINE)).height:
            named = "; ".join(
                f"line {line}, {name} is '{cell}'" for line, name, cell in cells.head(_CELLS_NAMED).rows()
            )
            message = f"{self.probe.path}: cells that are not numbers are left missing ({cells.height:,}): {named}."
            self.diagnostics.append(Diagnostic("bad-cell", "warning", message))
        return typed

    def parse(self, name: str, dtype: Type) -> pl.Expr:
        """A text column as `dtype`, null where it is not one."""
        if not dtype.is_numeric():
            return column(name).cast(dtype)
        text = column(name).str.strip_chars()
        if self.header.separator != ",":
            text = text.str.replace(",", ".", literal=True)
        real = text.cast(pl.Float64, strict=False)
        if dtype.is_float():
            return real
        # Going through a float would cost a timestamp its last digits.
        return pl.coalesce(text.str.replace(r"\.\d*$", "").cast(dtype, strict=False), real.cast(dtype, strict=False))
