"""When each finding applies. docs/findings.md gives the reasons for the thresholds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from tuiprof.analysis.findings import wording
from tuiprof.analysis.findings.loads import LATENCY, MIXED, SATURATED, UNITS
from tuiprof.analysis.findings.wording import SHORT_NS

READINGS = (
    "occupancy_pct", "l1_hit_pct", "l2_hit_pct", "wave_wait_pct", "active_lane_pct", "access_spread",
    "l1_lookups_per_instruction", "lds_conflict_share_pct", "lds_conflict_load_pct", "atomic_request_pct",
    "atomic_stall_load_pct", "spill_request_count", "hbm_traffic",
)  # fmt: skip

LOW_OCCUPANCY_PCT = 50
CONFLICT_SHARE_PCT, CONFLICT_LOAD_PCT = 10, 2
SPREAD, CONTIGUOUS_SPREAD = 2, 1.25
ACTIVE_LANES_PCT = 75
LOW_HIT_PCT = 25
ATOMIC_SHARE_PCT = 25
NOTICEABLE_LOAD_PCT = 10

_MEMORY = tuple(name for name, unit in UNITS.items() if unit.memory)
_COMPUTE = tuple(name for name, unit in UNITS.items() if not unit.memory)


@dataclass(frozen=True)
class Check:
    finding: str
    applies: pl.Expr
    describe: Callable[[wording.Row], wording.Words]
    burdens: tuple[str, ...] | None = None  # the units that this flaw keeps busy; None for a bound


def _unless(condition: pl.Expr) -> pl.Expr:
    """Also true where what would rule a finding out was not measured."""
    return ~condition.fill_null(False)


_bound = pl.col("bound")
_lasts = _unless(pl.col("usual_ns") < SHORT_NS)
_streams = (pl.col("access_spread") < CONTIGUOUS_SPREAD) & (_bound.is_null() | (_bound == "HBM"))
_conflict_share, _conflict_load = pl.col("lds_conflict_share_pct"), pl.col("lds_conflict_load_pct")

# Flaws come in the order in which they are worth trying.
CHECKS = (
    Check("memory-bound", _bound.is_in(_MEMORY), wording.unit_bound),
    Check("compute-bound", _bound.is_in(_COMPUTE), wording.unit_bound),
    Check("latency-bound", _bound == LATENCY, wording.latency_bound),
    Check("mixed-bounds", _bound == MIXED, wording.mixed_bounds),
    Check("uncoalesced-access", pl.col("access_spread") > SPREAD, wording.uncoalesced_access, _MEMORY),
    Check(
        "atomic-contention",
        (pl.col("atomic_stall_load_pct") >= NOTICEABLE_LOAD_PCT)
        | ((pl.col("atomic_request_pct") >= ATOMIC_SHARE_PCT) & _bound.is_in([LATENCY, "L2", "memory"]) & _lasts),
        wording.atomic_contention,
        _MEMORY,
    ),
    Check(
        "lds-bank-conflicts",
        pl.coalesce(_conflict_share, _conflict_load).is_not_null()
        & _unless((_conflict_share < CONFLICT_SHARE_PCT) | (_conflict_load < CONFLICT_LOAD_PCT)),
        wording.lds_bank_conflicts,
        ("LDS", "L1", "memory"),
    ),
    Check(
        "low-occupancy",
        (pl.col("limit_pct") < LOW_OCCUPANCY_PCT)
        & _unless((pl.col("occupancy_pct") * pl.col("filled") >= LOW_OCCUPANCY_PCT) | (pl.col("load") >= SATURATED))
        & (_lasts | _bound.is_not_null()),
        wording.low_occupancy,
        (),
    ),
    Check(
        "divergence",
        (pl.col("active_lane_pct") < ACTIVE_LANES_PCT)
        & _unless(pl.coalesce("vector_load_pct", "compute_pct") < NOTICEABLE_LOAD_PCT),
        wording.divergence,
        ("vector", "compute"),
    ),
    Check(
        "register-spills",
        pl.coalesce("spill_request_count", "scratch_bytes") > 0,
        wording.register_spills,
        ("L1", "L2"),
    ),
    Check(
        "low-cache-hit-rate",
        (pl.col("l2_hit_pct") < LOW_HIT_PCT)
        & _lasts
        & _unless(_streams)
        & _unless(_bound.is_in([*_COMPUTE, "LDS", "L1"]) | (pl.col("hbm_load_pct") < NOTICEABLE_LOAD_PCT))
        & _unless(pl.col("l1_hit_pct") >= 100 - LOW_HIT_PCT),
        wording.low_cache_hit_rate,
        (),
    ),
)
