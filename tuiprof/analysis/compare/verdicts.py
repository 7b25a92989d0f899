"""Whether a pair's change exceeds its noise. docs/compare.md explains the method."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np
import polars as pl

from tuiprof.analysis.compare.blocks import BLOCKS, NEW, blocks, stratified, with_outliers_capped

FALSE_ALARMS = 0.05  # the chance that any kernel of an unchanged program is called faster or slower
FEWEST_LAUNCHES = 4
SAME_WITHIN_PCT = 10
# How far a kernel is taken to move between two runs of one program (one standard deviation), which no launch within
# a run can reveal. By the number of sides whose times were taken under counter collection.
DRIFT = {0: 0.01, 2: 0.02, 1: 0.05}

_FEWEST_BLOCKS = 3
_MOST_CORRELATION = 0.8
_ANGLES = np.linspace(0, np.pi / 2, 20_001)


def judge(launches: pl.DataFrame, drift: float, same_work: bool) -> pl.DataFrame:
    """For each pair with times on both sides: `change_pct` between `low_pct` and `high_pct`, `verdict` and `note`.

    `same_work` says that the two runs did the same, so that totals can be compared where launches cannot."""
    launches = with_outliers_capped(stratified(launches))
    table = _facts(launches).join(_estimates(blocks(launches)), "pair")
    by_total = pl.col("mixed") & same_work
    scale = pl.when(by_total).then(pl.col("count_ratio").log()).otherwise(0)
    enough = (pl.col("launches") >= FEWEST_LAUNCHES) & (pl.col("blocks") >= _FEWEST_BLOCKS)
    table = table.with_columns(pl.col("change", "raw_change") + scale, tested=enough & (by_total | ~pl.col("mixed")))
    table = table.with_columns(error=pl.col("error") * _inflation(table))
    margin = _margin(table, drift, FALSE_ALARMS / max(table["tested"].sum(), 1))
    table = table.with_columns(margin=margin, plain_margin=_margin(table, 0, 2 * FALSE_ALARMS))

    change, bound = pl.col("change"), np.log1p(SAME_WITHIN_PCT / 100)
    changed, close = change.abs() > pl.col("margin"), change.abs() + pl.col("plain_margin") < bound
    doubt = pl.coalesce(
        _says(pl.col("launches") < FEWEST_LAUNCHES, "too few launches"),
        _says(~enough, "a few launches take most of the time"),
        _says(~pl.col("tested"), "launches differ in shape and number"),
        _says(~changed & ~close, "launches vary too much to tell"),
        _says(~changed & (pl.col("raw_change").abs() > bound), "only outliers differ"),
    )
    remark = pl.coalesce(
        _says(by_total, "other launches, so judged by total time"),
        _says(pl.col("reshaped"), "other launch shape"),
        _says(pl.col("partial"), "judged on the shapes that both have"),
        _says((change - pl.col("raw_change")).abs() > 0.01, "judged without outliers"),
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


def student_quantile(freedom: int, chance: float) -> float:
    """The value that |t| exceeds with that chance. With t = √freedom·tan θ, the density of θ is a power of cos θ."""
    density = np.sin(_ANGLES) ** (freedom - 1)  # from the tail inwards
    tail = np.concatenate(([0], np.cumsum(density[1:] + density[:-1])))
    return float(np.sqrt(freedom) / np.tan(np.interp(chance, tail / tail[-1], _ANGLES)))


def _facts(launches: pl.DataFrame) -> pl.DataFrame:
    used = pl.col("stratum").is_not_null()
    return launches.group_by("pair").agg(
        pl.col("mixed").first(),
        launches=pl.min_horizontal((used & NEW).sum(), (used & ~NEW).sum()),
        count_ratio=NEW.sum() / (~NEW).sum(),
        reshaped=(used & ~pl.col("shared")).any(),
        partial=~used.all(),
    )


def _estimates(blocks: pl.DataFrame) -> pl.DataFrame:
    """The logarithm of the ratio of times, and its standard error from how much the blocks disagree about it."""
    base, new = (pl.col(side) / pl.col(side).sum() for side in ("base", "new"))
    count = 1 / (((base + new) / 2) ** 2).sum()  # fewer than there are, if some hold most of the time
    residual = new - base
    return blocks.group_by("pair").agg(
        change=(pl.sum("new") / pl.sum("base")).log(),
        raw_change=(pl.sum("new_raw") / pl.sum("base_raw")).log(),
        error=((residual**2).sum() * count / (count - 1)).sqrt(),
        blocks=count.round().cast(pl.Int64),
        correlation=pl.when(pl.len() == BLOCKS).then((residual * residual.shift()).sum() / (residual**2).sum()),
    )


def _inflation(table: pl.DataFrame) -> float:
    """Widens the errors where even neighbouring blocks move together. One pair has too few blocks to show that."""
    found = table["correlation"].drop_nans().drop_nulls().to_numpy()
    measured = found.sum() / (len(found) + 1)  # drawn towards none while there are few pairs
    correlation = np.clip(measured + (1 + 3 * measured) / BLOCKS * (len(found) > 0), 0, _MOST_CORRELATION)
    return float(np.sqrt((1 + correlation) / (1 - correlation)))


def _margin(table: pl.DataFrame, drift: float, chance: float) -> pl.Expr:
    """The change that noise within the runs and drift between them exceed with that chance."""
    quantiles = {count: student_quantile(count - 1, chance) for count in set(table["blocks"]) if count > 1}
    within = pl.col("blocks").replace_strict(quantiles, default=None, return_dtype=pl.Float64) * pl.col("error")
    return (within**2 + (NormalDist().inv_cdf(chance / 2) * drift) ** 2).sqrt()


def _says(condition: pl.Expr, text: str) -> pl.Expr:
    return pl.when(condition).then(pl.lit(text))


def _percent(logarithm: pl.Expr) -> pl.Expr:
    return (100 * (logarithm.exp() - 1)).round(6) + 0.0
