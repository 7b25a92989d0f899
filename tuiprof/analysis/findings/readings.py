"""All that the cost model knows of a kernel, or of one of its launch shapes."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from tuiprof.analysis.findings.loads import UNITS, steady_dispatches, with_bounds
from tuiprof.analysis.occupancy import launch_limits
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.analysis.time.communication import is_communication
from tuiprof.catalog.libraries import RUNTIME, owner
from tuiprof.expr.compile import divide
from tuiprof.model.progress import checkpoint
from tuiprof.model.schema import DISPATCH_KEY, LAUNCH_SHAPE
from tuiprof.model.selection import Selection

STALLS = {
    reason: f"warp_stall_{reason}_pct"
    for reason in ("memory", "shared", "barrier", "global_queue", "shared_queue", "dependency", "fetch")
}
# With the loads, these tell the flaws apart. The others add detail.
DECISIVE = (
    "access_spread", "narrow_instruction_share", "lds_avoidable_conflict_pct", "lds_unaligned_load_pct",
    "active_lane_pct", "atomic_request_pct", "atomic_stall_load_pct", "l1_hit_pct", "l2_hit_pct",
)  # fmt: skip
READINGS = (
    *DECISIVE, *STALLS.values(), "occupancy_pct", "wave_wait_pct", "hbm_traffic", "harmless_access_spread",
    "l1_lookups_per_instruction", "global_load_lane_bytes", "lds_conflict_load_pct", "atomic_slice_skew",
    "atomic_busiest_slice_pct", "atomic_requests_per_ns", "spill_request_count", "spill_access_share",
    "spill_once_share", "cu_in_use_share", "all_sm_cycles", "vector_integer_share",
)  # fmt: skip
_SHAPE = ("kernel", *LAUNCH_SHAPE, "arch")
_COUNTS_IN_A_RULE = r"(?P<excess>\d+) excessive \w+ \(\d+% of the total (?P<all>\d+)"


def shape_readings(study: Study, selection: Selection) -> pl.DataFrame:
    return study.remember(("shape readings", selection), lambda: _read(study, selection, _SHAPE))


def kernel_readings(study: Study, selection: Selection) -> pl.DataFrame:
    """With the launch of the shape that takes most of its time."""

    def read() -> pl.DataFrame:
        shapes = shape_readings(study, selection)
        if shapes["kernel"].is_unique().all():
            return shapes
        usual = shapes.sort("weight", descending=True, maintain_order=True).unique("kernel", keep="first")
        pooled = with_bounds(study, selection, ["kernel"], READINGS).with_columns(weight=_weight())
        return pooled.join(usual.drop(set(pooled.columns) - {"kernel"}), "kernel", maintain_order="left")

    return study.remember(("kernel readings", selection), read)


def _read(study: Study, selection: Selection, by: Sequence[str]) -> pl.DataFrame:
    checkpoint("Diagnosing kernels")
    table = _with_rule_figures(study, selection, with_bounds(study, selection, by, READINGS), by)
    table = table.hstack(launch_limits(study, table["first_row"], table["occupancy_pct"]).drop(by[1:]))
    groups, cus = (pl.col("grid_size") / pl.col("workgroup_size")).ceil(), pl.col("cus")
    in_framework = study.has_operators
    resident = pl.when(pl.col("fitting").is_not_null()).then(pl.min_horizontal("fitting", "by_grid"))
    table = table.with_columns(
        owner=pl.when(is_communication(study)).then(pl.lit(RUNTIME)).otherwise(owner(pl.col("kernel"), in_framework)),
        shapes=pl.len().over("kernel"),
        weight=_weight(),
        groups=groups,
        resident=resident,
        limit_pct=100 * resident * pl.col("filled") / pl.col("slots"),
        rounds=divide(groups * pl.col("group_waves"), cus * pl.col("fitting")),
        # The compute units with the most workgroups set the time. This is the mean one's share of their work.
        fill=divide(groups, cus * divide(groups, cus).ceil()),
    )
    fill = pl.col("fill").fill_null(1)
    fullest = {name: (pl.col(name) / (fill if unit.in_each_cu else 1)).clip(0, 100) for name, unit in UNITS.items()}
    table = table.with_columns(**{local(name): load for name, load in fullest.items()})
    return table.with_columns(local_load=pl.max_horizontal(*map(local, UNITS)))


def local(unit: str) -> str:
    """The column with a unit's load on the compute units that have the most workgroups."""
    return f"local_{unit}"


def _weight() -> pl.Expr:
    """Time, or else calls."""
    timed = pl.col("steady_ns").count().over("kernel") > 0
    return pl.when(timed).then(pl.col("steady_ns").fill_null(0)).otherwise("calls")


def _with_rule_figures(study: Study, selection: Selection, table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Nsight Compute's details page has its counts of sectors and wavefronts only in the words of two rules."""
    rules = {"UncoalescedGlobalAccess": "sectors", "UncoalescedSharedAccess": "wavefronts"}
    advice = study.profile.advice.filter(pl.col("rule").is_in(list(rules))).collect()
    if advice.is_empty():
        return table
    counts = advice.select(*DISPATCH_KEY, "rule", pl.col("text").str.extract_groups(_COUNTS_IN_A_RULE).struct.unnest())
    dispatches = steady_dispatches(study, selection, by).join(selected(study, selection, ["row", *DISPATCH_KEY]), "row")
    counts = counts.unique([*DISPATCH_KEY, "rule"]).join(dispatches, DISPATCH_KEY)
    means = counts.group_by(by).agg(
        pl.col(part).cast(pl.Float64).filter(rule=rule).mean().alias(f"{part}_{name}")
        for rule, name in rules.items()
        for part in ("excess", "all")
    )
    sectors, wavefronts = pl.col("all_sectors"), pl.col("all_wavefronts")
    return (
        table.join(means, by, "left", nulls_equal=True, maintain_order="left")
        .with_columns(
            pl.col("access_spread").fill_null(divide(sectors, sectors - pl.col("excess_sectors"))),
            pl.col("lds_avoidable_conflict_pct").fill_null(100 * divide(pl.col("excess_wavefronts"), wavefronts)),
            pl.col("LDS").fill_null((100 * divide(wavefronts, pl.col("all_sm_cycles"))).clip(0, pl.col("load"))),
        )
        .select(table.columns)
    )
