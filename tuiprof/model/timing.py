"""Turns recorded times into durations, or into the reason why there is none."""

from __future__ import annotations

import polars as pl

from tuiprof.model.schema import PROCESS_KEY

ROUNDED = "times rounded by a spreadsheet"
ZERO = "zero duration"
NEGATIVE = "negative duration"
STRAY = "start far outside the run"

# Programs do pause between phases, so a start is stray only when it is rare and absurdly far from the rest.
STRAY_FLOOR_NS = 3600 * 10**9
STRAY_SPREADS = 1000
STRAY_SHARE = 0.05


def with_durations(dispatches: pl.DataFrame) -> pl.DataFrame:
    """Fills `duration_ns` and `time_fault` for one execution. The recorded start and end stay untouched."""
    start = pl.col("start_ns")
    duration = pl.col("duration_ns").fill_null((pl.col("end_ns") - start).cast(pl.Float64))
    distance = (start.cast(pl.Float64) - start.median()).abs()
    far = distance > pl.max_horizontal(STRAY_FLOOR_NS, STRAY_SPREADS * distance.median())
    stray = (far & (far.sum() <= pl.max_horizontal(1, STRAY_SHARE * pl.len()))).over(PROCESS_KEY)
    fault = pl.coalesce(
        "time_fault",
        pl.when(duration == 0).then(pl.lit(ZERO)),
        pl.when(duration < 0).then(pl.lit(NEGATIVE)),
        pl.when(stray).then(pl.lit(STRAY)),
    )
    return dispatches.with_columns(time_fault=fault, duration_ns=pl.when(fault.is_null()).then(duration))
