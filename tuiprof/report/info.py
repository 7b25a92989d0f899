"""How the facts about a profile look to people."""

from __future__ import annotations

import polars as pl

from tuiprof.report.columns import Column, columns


def info_columns(table: pl.DataFrame) -> list[Column]:
    return columns(table, "name value detail")
