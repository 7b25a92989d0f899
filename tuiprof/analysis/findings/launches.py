"""What a kernel's launch alone says: its usual shape, and how many waves that lets a compute unit hold."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.evaluate import needed, per_dispatch
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.expr.compile import divide
from tuiprof.model.schema import LAUNCH_SHAPE
from tuiprof.model.selection import Selection

RESOURCES = (*LAUNCH_SHAPE, "vgprs", "agprs", "sgprs", "scratch_bytes", "cu_per_gpu")
_LIMITS = {
    "by_vgprs": "waves_fitting_vgprs",
    "by_lds": "waves_fitting_lds",
    "by_groups": "waves_fitting_groups",
    "by_grid": "waves_fitting_grid",
    "slots": "wave_slot_count",
    "group_waves": "group_wave_count",
    "filled": "filled_lane_share",
}


def usual_launches(study: Study, selection: Selection) -> pl.DataFrame:
    """For each kernel, the `RESOURCES` of the shape that takes most of its time, and its number of `shapes`."""
    formulas = {column: study.scope.named(name) for column, name in _LIMITS.items()}
    time = pl.col("duration_ns")
    shapes = (
        selected(study, selection, ["row", "kernel", "duration_ns", *LAUNCH_SHAPE])
        .group_by("kernel", *LAUNCH_SHAPE)
        .agg(pl.min("row"), time=time.sum(), calls=pl.len(), usual_ns=time.mean())
        .sort("time", "calls", "row", descending=[True, True, False])
    )
    usual = shapes.group_by("kernel", maintain_order=True).agg(pl.first("row", "usual_ns"), shapes=pl.len())
    launches = study.columns([*RESOURCES, *needed(formulas.values())])[usual["row"]]
    launches = launches.with_columns(per_dispatch(formulas)).select(*RESOURCES, *formulas)
    return usual.drop("row").hstack(launches).with_columns(**_occupancy_limit())


def _occupancy_limit() -> dict[str, pl.Expr]:
    """`resident` waves, as a share of the slots in `limit_pct`, and the `limiter`."""
    group, slots, vgprs = pl.col("group_waves"), pl.col("slots"), pl.col("by_vgprs")
    whole_groups = divide(vgprs, group).floor() * group
    # Where the registers would allow half of the slots, what they lose to whole workgroups is due to the size.
    limits = {
        "vgprs": pl.when(vgprs < slots / 2).then(whole_groups),
        "lds": pl.col("by_lds"),
        "workgroup": pl.min_horizontal("by_groups", whole_groups),
        "grid": pl.col("by_grid"),
    }
    resident = pl.min_horizontal(limits.values())
    resident = pl.when(resident > 0).then(resident)  # it ran, so a limit of 0 means that a figure is wrong
    tightest = pl.coalesce(pl.when(limit == resident).then(pl.lit(name)) for name, limit in limits.items())
    return {
        "resident": resident,
        "limit_pct": 100 * divide(resident * pl.col("filled"), slots),
        "limiter": pl.when(pl.col("filled") <= divide(resident, slots).clip(upper_bound=0.5))
        .then(pl.lit("lanes"))
        .when((resident >= slots / 2) & (pl.col("filled") < 1))
        .then(pl.lit("lanes"))
        .otherwise(tightest),
    }
