"""What a kernel's launch alone says: its usual shape, and how many waves that lets a compute unit hold."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.evaluate import needed, per_dispatch
from tuiprof.analysis.findings.trust import without_suspects
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.analysis.warnings.listing import marked_metrics
from tuiprof.expr.compile import divide
from tuiprof.model.schema import LAUNCH_SHAPE
from tuiprof.model.selection import Selection

LIMIT = "occupancy_limit_pct"
RESOURCES = (*LAUNCH_SHAPE, "vgprs", "agprs", "scratch_bytes", "cu_per_gpu")
_LIMITS = {
    "by_vgprs": "waves_fitting_vgprs",
    "by_lds": "waves_fitting_lds",
    "by_groups": "waves_fitting_groups",
    "by_grid": "waves_fitting_grid",
    "slots": "wave_slot_count",
    "group_waves": "group_wave_count",
    "filled": "filled_lane_share",
    "resident": "waves_resident_at_most",
    "limit_pct": LIMIT,
}


def usual_launches(study: Study, selection: Selection) -> pl.DataFrame:
    """For each kernel, the `RESOURCES` of the shape that takes most of its time, and its number of `shapes`."""
    time = pl.col("duration_ns")
    shapes = (
        selected(study, selection, ["row", "kernel", "duration_ns", *LAUNCH_SHAPE])
        .group_by("kernel", *LAUNCH_SHAPE)
        .agg(pl.min("row"), time=time.sum(), calls=pl.len(), usual_ns=time.mean())
        .sort("time", "calls", "row", descending=[True, True, False])
    )
    usual = shapes.group_by("kernel", maintain_order=True).agg(pl.first("row", "usual_ns"), shapes=pl.len())
    places, limits = study.remember("launch limits", lambda: _limits(study))
    trusted = LIMIT not in marked_metrics(study, without_suspects(study, selection))
    return usual.drop("row").hstack(limits[places[usual["row"]]]).with_columns(pl.when(trusted).then("limit_pct"))


def _limits(study: Study) -> tuple[pl.Series, pl.DataFrame]:
    """Each dispatch's place among the distinct launches, and a row for each of those."""
    formulas = {column: study.scope.named(name) for column, name in _LIMITS.items()}
    alike = study.columns(["row", "device", *RESOURCES]).select(pl.min("row").over("device", *RESOURCES))["row"]
    distinct = alike.unique().sort()
    launches = study.columns([*RESOURCES, *needed(formulas.values())])[distinct]
    launches = launches.with_columns(per_dispatch(formulas)).select(*RESOURCES, *formulas)
    # It ran, so a limit of 0 means that a figure is wrong.
    limit = pl.when(pl.col("resident") > 0).then("limit_pct")
    return distinct.search_sorted(alike), launches.with_columns(limit, limiter=_limiter())


def _limiter() -> pl.Expr:
    """Which resource sets the number of `resident` waves, unless empty `lanes` cost more."""
    group, slots, vgprs, resident, filled = map(pl.col, ("group_waves", "slots", "by_vgprs", "resident", "filled"))
    whole_groups = divide(vgprs, group).floor() * group
    # Where the registers would allow half of the slots, what they lose to whole workgroups is due to the size.
    limits = {
        "vgprs": pl.when(vgprs < slots / 2).then(whole_groups),
        "lds": pl.col("by_lds"),
        "grid": pl.col("by_grid"),
    }
    tightest = (pl.when(limit == resident).then(pl.lit(name)) for name, limit in limits.items())
    share = divide(resident, slots)
    lanes = (filled < 1) & ((filled <= share) | (share >= 0.5))
    return pl.coalesce(pl.when(lanes).then(pl.lit("lanes")), *tightest, pl.lit("workgroup"))
