"""What a flaw costs: the share of a kernel's time that would be left without it, at the least."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from tuiprof.analysis.findings.loads import BUSY, LATENCY, MIXED, ROOF, UNITS, busiest_of
from tuiprof.analysis.findings.readings import local
from tuiprof.expr.compile import divide

LEAST_SAVING = 0.03  # of a kernel's time
START_UP_NS = 2000  # about what an empty kernel takes
_LOAD, _BOUND = pl.col("local_load"), pl.col("bound")


def with_relief(
    shapes: pl.DataFrame, without: Mapping[str, pl.Expr], ends_waiting: pl.Expr, in_lds: bool = False
) -> pl.DataFrame:
    """Adds `left`, from the loads as they would be `without` the flaw. It is null if none of those was measured.

    Also adds the unit that is most `relieved`, by `excess` points, and the `next_unit` to saturate, at `next_load`."""
    after = {name: without[name].clip(0).fill_null(pl.col(local(name))) for name in without}
    after = {name: after.get(name, pl.col(local(name))) for name in UNITS}
    table = shapes.with_columns(**{f"after_{name}": load for name, load in after.items()})
    after = {name: pl.col(f"after_{name}") for name in UNITS}
    drops = {name: pl.col(local(name)) - after[name] for name in without}
    table = table.with_columns(
        relieved=busiest_of(drops),
        excess=pl.max_horizontal(drops.values()),
        next_unit=busiest_of(after),
        next_load=pl.max_horizontal(after.values()),
        ends_waiting=ends_waiting.fill_null(False) & _BOUND.is_not_null(),
    )
    excess, floor = pl.col("excess") / 100, pl.col("next_load") / 100
    # A busy unit hides the work of less busy ones. Where none is busy, work costs time while the next one idles.
    exposed = pl.when(_LOAD >= BUSY).then(_LOAD / 100 - floor).otherwise(excess * (1 - floor))
    # The waiting shrinks with the work, unless a unit that went unmeasured may account for it.
    # LDS has no long latency, so less work there ends waiting only as far as it lowers the highest load.
    lowered = _LOAD / 100 - floor if in_lds else excess
    saved = pl.max_horizontal(excess, pl.when(_BOUND.is_not_null()).then(divide(lowered, _LOAD / 100)))
    # A flaw begins inside a compute unit, so light loads on the shared levels alone do not show it to be harmless.
    seen = pl.any_horizontal(drop.is_not_null() for name, drop in drops.items() if UNITS[name].in_each_cu)
    left = (
        pl.when("ends_waiting")
        .then(floor)
        .when(exposed >= LEAST_SAVING)
        .then(pl.max_horizontal(1 - saved, floor))
        .when(seen | _BOUND.is_not_null() & (excess.is_not_null() | (_LOAD >= BUSY)))
        .then(1.0)
    )
    return table.with_columns(left=left, saved_share=saved)


def hidden_by_more_waves(load: pl.Expr, times: pl.Expr) -> pl.Expr:
    """The time left with `times` the waves. A unit idles only while every wave waits, each by its own chance."""
    busy = (load / 100).clip(1e-4, 1)
    return busy / (1 - (1 - busy) ** times.clip(1))


def after_start_up(left: pl.Expr) -> pl.Expr:
    """No fix shortens the start and the end of a launch."""
    fixed = divide(pl.lit(START_UP_NS), pl.col("usual_ns")).clip(0, 1).fill_null(0)
    return fixed + (1 - fixed) * left


def with_bound_cost(kernels: pl.DataFrame) -> pl.DataFrame:
    """Adds `left` for the same work, tuned: up to the busiest unit's roof, or with `times` the work in flight."""
    table = kernels.with_columns(times=divide(pl.col("slots"), pl.col("resident")).fill_null(2).clip(2))
    load = pl.col("load")
    hidden = hidden_by_more_waves(load, pl.col("times"))
    left = pl.when(_BOUND == LATENCY).then(hidden).when((_BOUND != MIXED) & (load >= BUSY)).then(load / 100)
    return table.with_columns(left=left, at_roof=load >= ROOF)
