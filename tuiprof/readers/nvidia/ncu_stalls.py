"""From the sampling columns of Nsight Compute's source page to samples."""

from __future__ import annotations

import re

import polars as pl

from tuiprof.expr.compile import divide
from tuiprof.model.schema import padded
from tuiprof.readers.table import Table, Type

STALL = "stall:"

_ISSUED = "SELECTED"
_TOTALS = (
    "# Samples", "Warp Stall Sampling (All Samples)", "Warp Stall Sampling (All Cycles)", "Sampling Data (All)",
    "smsp__pcsamp_sample_count",
)  # fmt: skip
# The not-issued counts are a subset of these, so their columns stay unread.
_STALL_COLUMN = re.compile(r"(?:stall|smsp__pcsamp_warps_issue_stalled)_(\w+)(?<!_not_issued)", re.IGNORECASE)
_IN_FULL = {
    "LONG_SB": "LONG_SCOREBOARD", "SHORT_SB": "SHORT_SCOREBOARD", "MATH": "MATH_PIPE_THROTTLE", "MIO": "MIO_THROTTLE",
    "LG": "LG_THROTTLE", "TEX": "TEX_THROTTLE", "DISPATCH": "DISPATCH_STALL", "IMC": "IMC_MISS", "SLEEP": "SLEEPING",
    "NO_INST": "NO_INSTRUCTION", "NO_INSTRUCTIONS": "NO_INSTRUCTION",
}  # fmt: skip
_PLACE = ("kernel", "code_object", "address", "instruction", "source", "lanes")


def count_columns(table: Table) -> dict[str, tuple[int, Type]]:
    columns = table.locate(
        {
            "total": (pl.Int64, *_TOTALS),
            "hits": (pl.Int64, "Instructions Executed", "inst_executed"),
            "threads": (pl.Int64, "Thread Instructions Executed", "thread_inst_executed"),
        }
    )
    for position, name in enumerate(table.header.names):
        if match := _STALL_COLUMN.fullmatch(name.replace(" ", "_")):
            columns[STALL + _IN_FULL.get(match[1].upper(), match[1].upper())] = (position, pl.Int64)
    return columns


def as_samples(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each instruction and state, and one with its executions and the samples that no state explains."""
    rows = padded(rows, dict.fromkeys(("total", "hits", "threads"), pl.Int64))
    rows = rows.with_columns(lanes=divide(pl.col("threads"), pl.col("hits")))
    stalls = [name for name in rows.columns if name.startswith(STALL)]
    unexplained = (pl.col("total") - pl.sum_horizontal(pl.lit(0), *stalls)).clip(0).fill_null(0)
    parts = [rows.select(*_PLACE, "hits", samples=unexplained)]
    for name in stalls:
        reason = name.removeprefix(STALL)
        state = {
            "issued": pl.lit(reason == _ISSUED),
            "stall_reason": pl.lit(None if reason == _ISSUED else reason, pl.String),
        }
        parts.append(rows.filter(pl.col(name) > 0).select(*_PLACE, samples=name, **state))
    # Samples record no mask, so each takes the mean over its instruction's executions.
    lanes = pl.when(pl.col("samples") > 0).then(pl.col("lanes") * pl.col("samples"))
    return pl.concat(parts, how="diagonal").with_columns(method=pl.lit("warp-sampling"), active_lanes=lanes)
