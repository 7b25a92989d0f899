"""Whether a pair's change exceeds its noise."""

from __future__ import annotations

import math

import polars as pl

from tuiprof.analysis.compare.blocks import NEW, blocks, stratified, with_outliers_capped
from tuiprof.analysis.compare.noise import drift_margin, estimates, launch_margin

FALSE_ALARMS = 0.05  # the chance that any kernel of an unchanged program is called faster or slower
FEWEST_LAUNCHES = 4
SAME_WITHIN_PCT = 10
_FEWEST_BLOCKS = 3
_NOTICEABLE = 0.01
_DRIFTED = "runs can drift this much"


def judge(launches: pl.DataFrame, drift: float, same_work: bool) -> pl.DataFrame:
    """For each pair with times on both sides: `change_pct` between `low_pct` and `high_pct`, `verdict` and `note`.

    `same_work` says that the two runs did the same, so that totals can be compared where launches cannot."""
    launches = with_outliers_capped(stratified(launches))
    table = _facts(launches).join(estimates(blocks(launches)), "pair")
    by_total = pl.col("mixed") & same_work
    scale = pl.when(by_total).then(pl.col("count_ratio").log()).otherwise(0)
    enough = (pl.col("launches") >= FEWEST_LAUNCHES) & (pl.col("blocks") >= _FEWEST_BLOCKS)
    table = table.with_columns(pl.col("change", "raw_change") + scale, tested=enough & (by_total | ~pl.col("mixed")))
    tested = table.filter("tested")
    chance = FALSE_ALARMS / max(tested.height, 1)
    within_runs = launch_margin(table, chance)
    table = table.with_columns(margin=(within_runs**2 + drift_margin(tested, drift, chance) ** 2).sqrt())

    change, bound = pl.col("change"), math.log1p(SAME_WITHIN_PCT / 100)
    changed = change.abs() > pl.col("margin")
    drifted = ~changed & (change.abs() > pl.max_horizontal(within_runs, _NOTICEABLE))
    close = change.abs() + launch_margin(table, 2 * FALSE_ALARMS) < bound  # two one-sided tests
    replaced = pl.col("partial") & (pl.col("count_ratio") == 1) & (pl.col("total_change").abs() > bound)
    doubt = pl.coalesce(
        _says(pl.col("launches") < FEWEST_LAUNCHES, "too few launches"),
        _says(~enough, "a few launches take most of the time"),
        _says(~pl.col("tested"), "launches differ in shape and number"),
        _says(drifted & ~close, _DRIFTED),
        _says(~changed & ~close, "launches vary too much to tell"),
        _says(~changed & replaced, "some launches changed shape"),
        _says(~changed & (pl.col("raw_change").abs() > bound), "only outliers differ"),
    )
    remark = pl.coalesce(
        _says(by_total, "other launches, so judged by total time"),
        _says(pl.col("reshaped"), "other launch shape"),
        _says(drifted, _DRIFTED),
        _says(pl.col("partial"), "judged on the shapes that both have"),
        _says((change - pl.col("raw_change")).abs() > _NOTICEABLE, "judged without outliers"),
    )
    direction = pl.when(change > 0).then(pl.lit("slower")).otherwise(pl.lit("faster"))
    return table.select(
        "pair",
        change_pct=_percent(change),
        low_pct=pl.when("tested").then(_percent(change - pl.col("margin"))),
        high_pct=pl.when("tested").then(_percent(change + pl.col("margin"))),
        verdict=pl.coalesce(_says(doubt.is_not_null(), "unsure"), _says(~changed, "same"), direction),
        note=pl.coalesce(doubt, remark),
    )


def _facts(launches: pl.DataFrame) -> pl.DataFrame:
    used, duration = pl.col("stratum").is_not_null(), pl.col("duration_ns")
    return launches.group_by("pair").agg(
        pl.col("mixed").first(),
        launches=pl.min_horizontal((used & NEW).sum(), (used & ~NEW).sum()),
        count_ratio=NEW.sum() / (~NEW).sum(),
        total_change=(duration.filter(NEW).sum() / duration.filter(~NEW).sum()).log(),
        reshaped=(used & ~pl.col("shared")).any(),
        partial=~used.all(),
    )


def _says(condition: pl.Expr, text: str) -> pl.Expr:
    return pl.when(condition).then(pl.lit(text))


def _percent(logarithm: pl.Expr) -> pl.Expr:
    return (100 * (logarithm.exp() - 1)).round(6) + 0.0
