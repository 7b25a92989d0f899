"""How metrics look to people."""

from __future__ import annotations

import polars as pl

from tuiprof.report.columns import Column, columns, share_column


def metric_columns(table: pl.DataFrame) -> list[Column]:
    return [
        *columns(table, "name value unit:2"),
        share_column("pct_of_peak", "Of peak"),
        *columns(table, "min:5 max:5 peak:4 excluded:2 reason:3"),
    ]
