"""Which unit of the GPU limits a kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from tuiprof.analysis.evaluate import needed, per_dispatch, pool
from tuiprof.analysis.findings.trust import trusted_formulas, without_suspects
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.expr.tree import NOT_ON_ARCHITECTURE, Node, blocked_reason, blockers
from tuiprof.model.selection import Selection

# Loads are in percent of what a unit can sustain.
BUSY = 60
SATURATED = 80  # no other unit could be much busier, so it need not have been measured
IMPOSSIBLE = 210  # beyond dual issue and any cache: a device figure or a counter is wrong
SUSTAINED_HBM = 5 / 6  # the share of its nominal bandwidth that a benchmark gets on AMD's GPUs
LATENCY, MIXED = "latency", "mixed"


@dataclass(frozen=True)
class Unit:
    metric: str
    memory: bool
    summary: bool = False  # stands for the busiest of several units


UNITS = {
    "HBM": Unit("hbm_load_pct", memory=True),
    "L2": Unit("l2_load_pct", memory=True),
    "L1": Unit("l1_load_pct", memory=True),
    "LDS": Unit("lds_load_pct", memory=True),
    "matrix": Unit("matrix_load_pct", memory=False),
    "vector": Unit("vector_load_pct", memory=False),
    "scalar": Unit("scalar_load_pct", memory=False),
    "memory": Unit("memory_pct", memory=True, summary=True),
    "compute": Unit("compute_pct", memory=False, summary=True),
}
LOADS = tuple(unit.metric for unit in UNITS.values())
_NEARLY_AS_BUSY = 5  # a named unit this close to a summary is the one that the summary speaks of


def unit_label(study: Study, unit: str) -> str:
    """In the vendor's own words."""
    return study.vendor.words.get(unit.lower(), unit).partition(" ")[0]


def bounds(study: Study, selection: Selection, by: Sequence[str]) -> pl.DataFrame:
    """The keys and their `bound`. Groups about which nothing can be said may have no row."""
    if not study.profile.counters or all(blockers(study.scope.named(id)) for id in LOADS):
        return study.columns(by).clear().with_columns(bound=pl.lit(None, pl.String))
    labels = {unit: unit_label(study, unit) for unit in UNITS}
    return study.remember(
        ("bounds", selection, tuple(by)),
        lambda: with_bounds(study, selection, by).select(*by, pl.col("bound").replace(labels)),
    )


def with_bounds(study: Study, selection: Selection, by: Sequence[str], more: Sequence[str] = ()) -> pl.DataFrame:
    """The loads and `more` metrics of each group, its `busiest` unit with that unit's `load`, and its `bound`."""
    formulas = trusted_formulas(study, selection, [*LOADS, *more])
    dispatches = selected(study, without_suspects(study, selection), [*by, "duration_ns", *needed(formulas.values())])
    load = pl.col("load")
    complete = pl.all_horizontal(pl.col(id).is_not_null() for id in _loads_that_cover_all(study))
    both_sides = pl.all_horizontal(
        pl.any_horizontal(pl.col(unit.metric).is_not_null() for unit in UNITS.values() if unit.memory == side)
        for side in (True, False)
    )
    bound = (
        pl.when(load > IMPOSSIBLE)
        .then(None)
        .when((load >= SATURATED) | ((load >= BUSY) & both_sides))
        .then("busiest")
        .when(complete)
        .then(pl.lit(LATENCY))
    )
    table = _with_busiest(study, pool(dispatches, formulas, by)).with_columns(bound=bound)
    if table.height == dispatches.height or LATENCY not in table["bound"]:
        return table
    busy = _busy_units(study, dispatches, by, {id: formulas[id] for id in LOADS})
    same = pl.lit(busy) == pl.concat_list("busiest")
    revised = pl.when(same).then("busiest").when(busy.list.len() > 0).then(pl.lit(MIXED)).otherwise("bound")
    return table.with_columns(bound=pl.when(pl.col("bound") == LATENCY).then(revised).otherwise("bound"))


def _with_busiest(study: Study, loads: pl.DataFrame) -> pl.DataFrame:
    loads = loads.with_columns(hbm_sustained=pl.col("hbm_load_pct") / (1 if study.vendor.is_nvidia else SUSTAINED_HBM))
    ranks = {name: _load(unit) - (_NEARLY_AS_BUSY if unit.summary else 0) for name, unit in UNITS.items()}
    busiest = pl.coalesce(pl.when(rank == pl.col("best")).then(pl.lit(name)) for name, rank in ranks.items())
    loads = loads.with_columns(
        best=pl.max_horizontal(ranks.values()), load=pl.max_horizontal(map(_load, UNITS.values()))
    )
    return loads.with_columns(busiest=busiest).drop("best")


def _load(unit: Unit) -> pl.Expr:
    return pl.col("hbm_sustained" if unit is UNITS["HBM"] else unit.metric)


def _loads_that_cover_all(study: Study) -> list[str]:
    """Calling a kernel latency-bound takes a reading of every unit."""
    if study.vendor.is_nvidia:
        return [unit.metric for unit in UNITS.values() if unit.summary]
    named = [unit.metric for unit in UNITS.values() if not unit.summary]
    return [id for id in named if blocked_reason(study.scope.named(id)) != NOT_ON_ARCHITECTURE] or named


def _busy_units(study: Study, dispatches: pl.DataFrame, by: Sequence[str], loads: Mapping[str, Node]) -> pl.Series:
    """The units that limit single dispatches, where those take most of a group's time. Pooling can hide them."""
    dispatches = _with_busiest(study, dispatches.with_columns(per_dispatch(loads)))
    time, busy = pl.col("duration_ns").fill_null(1), pl.col("load") >= BUSY
    units = pl.col("busiest").filter(busy & (time.filter(busy).sum() > time.sum() / 2)).unique()
    groups = dispatches.group_by(by, maintain_order=True).agg(units) if by else dispatches.select(units.implode())
    return groups["busiest"]
