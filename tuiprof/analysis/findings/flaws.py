"""The flaws: how each shows in the readings, and what the loads would be without it. See docs/findings.md."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from tuiprof.analysis.findings import wording
from tuiprof.analysis.findings.costs import START_UP_NS, hidden_by_more_waves, with_relief
from tuiprof.analysis.findings.loads import BUSY, LATENCY, ROOF
from tuiprof.analysis.findings.readings import STALLS, local
from tuiprof.analysis.findings.wording import SHORT_NS
from tuiprof.catalog.libraries import LIBRARY, OWN, TUNED
from tuiprof.expr.compile import divide

Pricing = Callable[[pl.DataFrame, bool], pl.DataFrame]  # from shapes, and whether they ran on NVIDIA


@dataclass(frozen=True)
class Flaw:
    finding: str
    shows: pl.Expr
    price: Pricing  # adds `left`, as in `costs`
    describe: Callable[[wording.Row, wording.Words], wording.Description]
    owners: tuple[str, ...] = (OWN, LIBRARY)  # whose callers can do something about it


HALF = 50  # percent. Beyond half of the slots, more waves hide little more
WIDEST = 4  # a 16-byte access does the work of this many of 4 bytes
_SCATTERED = 2  # times the lookups of contiguous accesses. Such accesses cannot be widened
_AMD_SPREAD_SATURATES, _MOST_SPREAD = 3.5, 16
_UNEVEN = 0.92  # workgroups vary in length by about as much as they leave idle here
_FEW_LANES_PCT, _FEW_HITS_PCT, _MANY_PCT, _NOTICEABLE_PCT = 75, 25, 25, 10
_ATOMIC_SKEW = 2
_SLOWEST_QUEUE = 1 / 200  # atomics a nanosecond. Any fewer could not fill the time, even in a single queue

_bound, _load, _spread, _fill = pl.col("bound"), pl.col("local_load"), pl.col("access_spread"), pl.col("fill")
_slots, _resident, _fitting = pl.col("slots"), pl.col("resident"), pl.col("fitting")


def _now(unit: str) -> pl.Expr:
    return pl.col(local(unit))


def _unless(condition: pl.Expr) -> pl.Expr:
    """Also true where what would rule a flaw out was not measured."""
    return ~condition.fill_null(False)


def _relieving(without: Callable[[bool], Mapping[str, pl.Expr]], ends_waiting: pl.Expr | None = None) -> Pricing:
    ends = pl.lit(False) if ends_waiting is None else ends_waiting
    return lambda shapes, is_nvidia: with_relief(shapes, without(is_nvidia), ends)


def _scaled(factor: pl.Expr, *units: str) -> dict[str, pl.Expr]:
    return {unit: _now(unit) * factor for unit in units}


def _with_less_lds_work(excess: pl.Expr, is_nvidia: bool) -> dict[str, pl.Expr]:
    """NVIDIA's shared memory is a part of L1."""
    return {unit: _now(unit) - excess for unit in (("LDS", "L1", "memory") if is_nvidia else ("LDS",))}


def _with_fewer_lookups(factor: pl.Expr, is_nvidia: bool) -> dict[str, pl.Expr]:
    if not is_nvidia:
        return _scaled(factor, "address", "L1")
    shared = _now("LDS").fill_null(0)
    return {unit: shared + (_now(unit) - shared).clip(0) * factor for unit in ("L1", "memory")}


def _coalesced(is_nvidia: bool) -> dict[str, pl.Expr]:
    """The surplus lookups reach a lower level only where more of them miss than the kernel needs."""
    saturates = (_spread >= _AMD_SPREAD_SATURATES) & (not is_nvidia)
    useful = 1 / pl.when(saturates).then(_MOST_SPREAD).otherwise(_spread)
    past_l1, past_l2 = (1 - pl.col(hits).fill_null(0) / 100 for hits in ("l1_hit_pct", "l2_hit_pct"))
    below = {"L2": divide(useful, past_l1), "HBM": divide(useful, past_l1 * past_l2)}
    return _with_fewer_lookups(useful, is_nvidia) | {unit: _now(unit) * below[unit].clip(0, 1) for unit in below}


_is_narrow = (pl.col("narrow_instruction_share") >= 0.5) | (pl.col("global_load_lane_bytes") <= 4.5)
# A stream below its roof has too few bytes in flight, and wider accesses carry more.
_thin_stream = (
    _is_narrow & (pl.col("busiest") == "HBM") & pl.col("HBM").is_between(HALF, ROOF, "left") & (pl.col("rounds") >= 1)
)
_queue_stalls = pl.col(STALLS["global_queue"]).fill_null(0) + pl.col(STALLS["shared_queue"]).fill_null(0)
_many_accesses = (_now("address") >= HALF) & (_load >= BUSY) | (_now("address").is_null() & (_queue_stalls >= HALF))


def _widened(is_nvidia: bool) -> dict[str, pl.Expr]:
    # AMD's counters do not tell 8 bytes a lane from 16.
    factor = pl.when(pl.col("narrow_instruction_share") < 0.5).then(1 / 2).otherwise(1 / WIDEST)
    without = _scaled(factor, "address", "L1", *(("LDS", "memory") if is_nvidia else ()))
    # Each of NVIDIA's loads and stores takes an issue slot too, of which there are eight times as many.
    return without | ({"vector": _now("vector") - (_now("address") - without["address"]) / 8} if is_nvidia else {})


_lasts = _unless(pl.col("usual_ns") < SHORT_NS)
_atomic_stalls = divide(pl.col("atomic_stall_load_pct"), _fill.fill_null(1))
_one_slice_queues = (pl.col("atomic_slice_skew") >= _ATOMIC_SKEW) & pl.coalesce(
    pl.col("atomic_busiest_slice_pct") >= _MANY_PCT, _queue_stalls + pl.col(STALLS["memory"]).fill_null(0) >= HALF
)
_atomics_fill_the_wait = (
    (pl.col("atomic_request_pct") >= _MANY_PCT)
    & _unless(pl.col("atomic_requests_per_ns") < _SLOWEST_QUEUE)
    & _unless(pl.col("usual_ns") < 5 * START_UP_NS)
    & _bound.is_in([LATENCY, "L2", "address", "memory"])
)
_contended = ((_atomic_stalls >= _NOTICEABLE_PCT) | _one_slice_queues | _atomics_fill_the_wait).fill_null(False)


def _combined_atomics(is_nvidia: bool) -> dict[str, pl.Expr]:
    """The atomics' share of the requests goes, and with it the queue in front of them."""
    others = 1 - pl.col("atomic_request_pct").fill_null(100) / 100
    return _scaled(pl.max_horizontal(others, 1 / 64), "address", "L1", "L2", "memory", "HBM")


def _unspilled(shapes: pl.DataFrame, is_nvidia: bool) -> pl.DataFrame:
    once = pl.col("spill_once_share")
    share = pl.coalesce("spill_access_share", pl.when(once >= _NOTICEABLE_PCT / 100).then(once)).clip(0, 1)
    without = _with_fewer_lookups(1 - share, is_nvidia) | _scaled(1 - share, "address", "L2", "HBM")
    return _priced_if(with_relief(shapes.with_columns(spill_share=share), without, pl.lit(False)), share.is_not_null())


def _priced_if(shapes: pl.DataFrame, measured: pl.Expr) -> pl.DataFrame:
    """Otherwise it is still known to cost nothing beside a busy compute unit, or at a roof."""
    harmless = (_load >= ROOF) | _bound.is_in(["matrix", "vector", "scalar", "compute", "LDS"])
    return shapes.with_columns(left=pl.when(measured).then("left").when(harmless).then(1.0))


def _without_conflicts(shapes: pl.DataFrame, is_nvidia: bool) -> pl.DataFrame:
    excess = pl.coalesce(_now("LDS") * pl.col("lds_avoidable_conflict_pct") / 100, "lds_conflict_load_pct")
    shapes = shapes.with_columns(_now("LDS").fill_null(excess))
    return _priced_if(
        with_relief(shapes, _with_less_lds_work(excess, is_nvidia), pl.lit(False), in_lds=True), excess.is_not_null()
    )


def _aligned(shapes: pl.DataFrame, is_nvidia: bool) -> pl.DataFrame:
    excess = pl.col("lds_unaligned_load_pct") / _fill.fill_null(1)
    shapes = shapes.with_columns(pl.max_horizontal(_now("LDS"), excess).alias(local("LDS")))
    return with_relief(shapes, _with_less_lds_work(excess, is_nvidia), pl.lit(False), in_lds=True)


def _unpriced(shapes: pl.DataFrame, is_nvidia: bool) -> pl.DataFrame:
    return _priced_if(shapes.with_columns(left=pl.lit(None, pl.Float64)), pl.lit(False))


_is_own_or_counted = (pl.col("owner") == OWN) | _bound.is_not_null()
_worth_telling = _is_own_or_counted & (_lasts | _bound.is_not_null())
_waits = (_bound == LATENCY) & (_load < BUSY)
_few_waves = (100 * _resident < HALF * _slots) & _unless(pl.col("occupancy_pct") >= HALF)
_rounds = pl.col("rounds")
# While waves wait, a round takes as long however few workgroups it has. Measured occupancy shows how far that holds.
_rounds_fill = pl.when(_waits & (_rounds > 1)).then(
    pl.max_horizontal(_rounds / _rounds.ceil(), pl.col("occupancy_pct") * _slots / (100 * _resident))
)
# One workgroup more on some compute units costs time only if it must wait for a busy unit or for a free slot.
_cus_fill = (
    pl.when(pl.col("groups") <= pl.col("cus"))
    .then(_fill)
    .when((_load >= BUSY) | (_rounds > 1))
    .then(pl.max_horizontal(_fill, "cu_in_use_share"))
)
_grid_fill = pl.min_horizontal(_cus_fill, _rounds_fill, 1)
_shared_load = pl.max_horizontal("HBM", "L2", "memory")


def _filled_gpu(shapes: pl.DataFrame, is_nvidia: bool) -> pl.DataFrame:
    wanted = pl.max_horizontal(pl.min_horizontal(_fitting, _slots * HALF / 100), _resident)
    shapes = shapes.with_columns(
        grid_fill=_grid_fill, times=pl.when(_bound.is_not_null()).then(divide(wanted, _resident)).fill_null(1)
    )
    left = pl.col("grid_fill") * hidden_by_more_waves(_load.fill_null(100), pl.col("times"))
    return shapes.with_columns(left=pl.max_horizontal(left, pl.col("load") / 100), limiter=pl.lit("grid"))


def _more_waves(shapes: pl.DataFrame, is_nvidia: bool) -> pl.DataFrame:
    shapes = shapes.with_columns(times=divide(pl.min_horizontal(_slots, "by_grid"), _resident))
    # Where registers would allow half of the slots, what they lose to whole workgroups is due to the size.
    rounding = (pl.col("limiters") == ["vgprs"]) & (100 * pl.col("by_vgprs") >= HALF * _slots)
    return shapes.with_columns(
        left=pl.when(_waits).then(hidden_by_more_waves(_load, pl.col("times"))),
        limiter=pl.when(rounding).then(pl.lit("workgroup")).otherwise(pl.col("limiters").list.first()),
    )


def _filled_lanes(shapes: pl.DataFrame, is_nvidia: bool) -> pl.DataFrame:
    without = _scaled(pl.col("filled"), "vector", "scalar", "address", "compute")
    return with_relief(shapes, without, pl.lit(False)).with_columns(limiter=pl.lit("workgroup"))


# Of two that can save the same, the earlier one comes first.
FLAWS = (
    Flaw("atomic-contention", _contended, _relieving(_combined_atomics, _load < ROOF), wording.atomic_contention),
    Flaw(
        "uncoalesced-access",
        (_spread > pl.col("harmless_access_spread")) & ~_contended,
        _relieving(_coalesced),
        wording.uncoalesced_access,
    ),
    Flaw("lds-unaligned", pl.col("lds_unaligned_load_pct") > 0, _aligned, wording.lds_unaligned),
    Flaw(
        "lds-bank-conflicts",
        pl.coalesce("lds_avoidable_conflict_pct", "lds_conflict_load_pct") >= _NOTICEABLE_PCT,
        _without_conflicts,
        wording.lds_bank_conflicts,
    ),
    Flaw(
        "register-spills",
        (pl.coalesce("spill_request_count", "scratch_bytes") > 0) & _is_own_or_counted,
        _unspilled,
        wording.register_spills,
    ),
    Flaw(
        "narrow-accesses",
        (_many_accesses | _thin_stream) & _unless(_spread > _SCATTERED) & ~_contended,
        _relieving(_widened, _thin_stream),
        wording.narrow_accesses,
    ),
    Flaw(
        "divergence",
        pl.col("active_lane_pct") < _FEW_LANES_PCT,
        _relieving(lambda _: _scaled(pl.col("active_lane_pct") / 100, "vector", "compute")),
        wording.divergence,
    ),
    Flaw(
        "low-occupancy",
        ((_grid_fill < _UNEVEN) | (_waits & _few_waves & (_resident < _fitting)))
        & _unless((_shared_load >= BUSY) | (pl.col("load") >= ROOF))
        & _worth_telling
        & ~_contended,
        _filled_gpu,
        wording.small_grid,
        (OWN, LIBRARY, TUNED),
    ),
    Flaw(
        "low-occupancy",
        _few_waves & _unless(pl.col("by_grid") <= _fitting) & _unless(_load >= BUSY) & _worth_telling & ~_contended,
        _more_waves,
        wording.few_waves,
    ),
    Flaw(
        "low-occupancy",
        (100 * pl.col("filled") <= _FEW_LANES_PCT) & _worth_telling,
        _filled_lanes,
        wording.empty_lanes,
    ),
    Flaw(
        "low-cache-hit-rate",
        (pl.col("l2_hit_pct") < _FEW_HITS_PCT)
        & _unless(pl.col("l1_hit_pct") >= 100 - _FEW_HITS_PCT)
        & (_spread >= 1.5)  # contiguous accesses are a stream, which just misses
        & (pl.col("busiest") == "HBM")
        & _lasts,
        _unpriced,
        wording.low_cache_hit_rate,
    ),
)
