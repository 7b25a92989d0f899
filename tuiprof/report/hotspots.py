"""How hotspots look to people."""

from __future__ import annotations

import polars as pl

from tuiprof.report.columns import Column, columns, share_column


def hotspot_columns(table: pl.DataFrame) -> list[Column]:
    return [
        *columns(
            table,
            "instruction opcode stall_reason",
            "short_name:4" if "instruction" in table else "short_name",
            "source:3" if "instruction" in table else "source",
            "samples",
        ),
        share_column("pct"),
        *columns(table, "issued:5 stalled:5 top_stall:2"),
    ]
