"""How warnings look to people."""

from __future__ import annotations

import polars as pl

from tuiprof.report.columns import Column, columns


def warning_columns(table: pl.DataFrame) -> list[Column]:
    return columns(table, "severity rule dispatch_id:2 short_name:3 message")
