"""A table as JSON, CSV or Markdown."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from tuiprof.expr.compile import column
from tuiprof.model.units import CONTROL_CHARACTERS, plain

_MARKDOWN_SPECIALS = r"([\\`*_\[\]<>|&~])"


def to_json(table: pl.DataFrame) -> str:
    return _whole_numbers(table).write_json() + "\n"


def to_csv(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def defused(text: pl.Expr) -> pl.Expr:
        return _printable(text).str.replace(r"^(\s*[=+\-@])", "'$1")

    table = _whole_numbers(table).with_columns(defused(pl.selectors.string().as_expr()))
    return _renamed(table, defused).write_csv()


def to_markdown(table: pl.DataFrame) -> str:
    def escaped(text: pl.Expr) -> pl.Expr:
        return _printable(text).str.replace_all(_MARKDOWN_SPECIALS, r"\$1").str.replace_all(r"(\w)\\_(\w)", "${1}_$2")

    rule = ["---:" if dtype.is_numeric() else "---" for dtype in table.dtypes]
    table = _whole_numbers(table.with_columns(pl.selectors.float().round(6)))
    cells = _renamed(table.select(escaped(pl.all().cast(pl.String)).fill_null("")), escaped)
    rows = cells.select(pl.concat_str(pl.all(), separator=" | ")).to_series()
    return "".join(f"| {line} |\n" for line in (" | ".join(map(plain, cells.columns)), " | ".join(rule), *rows))


TEXT_FORMATS: dict[str, Callable[[pl.DataFrame], str]] = {"json": to_json, "csv": to_csv, "markdown": to_markdown}


def _printable(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(CONTROL_CHARACTERS, "\ufffd")


def _renamed(table: pl.DataFrame, change: Callable[[pl.Expr], pl.Expr]) -> pl.DataFrame:
    """Counter names come from the profile too."""
    names = pl.DataFrame({"name": table.columns}).select(change(pl.col("name")))["name"]
    return table.rename(dict(zip(table.columns, names, strict=True)))


def _whole_numbers(table: pl.DataFrame) -> pl.DataFrame:
    """Counts and times read better as 16384 than as 16384.0."""
    floats = pl.selectors.float().as_expr()
    whole = table.select(((floats == floats.round()) & (floats.abs() < 2**63)).all())
    return table.with_columns(column(series.name).cast(pl.Int64) for series in whole if series.item())
