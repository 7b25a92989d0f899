"""Readings that a conclusion may rest on. A warning withholds only the readings that use what it doubts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import polars as pl

from tuiprof.analysis.evaluate import needed, pool
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.analysis.warnings.affected import grounds_of
from tuiprof.analysis.warnings.detection import faults, suspect_rows
from tuiprof.analysis.warnings.listing import concerning, marked_metrics
from tuiprof.expr.tree import Node, blockers
from tuiprof.model.constants import gathered
from tuiprof.model.keys import distinct, first_rows
from tuiprof.model.schema import PROCESS_KEY
from tuiprof.model.selection import Selection
from tuiprof.model.units import counted


def without_suspects(study: Study, selection: Selection) -> Selection:
    """Unchanged where nothing is suspect, so that results already computed for the selection serve."""
    any_suspect = study.remember("any suspect", lambda: len(suspect_rows(study)) > 0)
    return replace(selection, exclude_suspect=True) if any_suspect else selection


def trusted_readings(study: Study, dispatches: pl.DataFrame, names: Iterable[str], by: Sequence[str]) -> pl.DataFrame:
    """Metrics and quantities, pooled for each group of `dispatches`, which have `row` and the keys."""
    formulas = {name: study.scope.built_in(name) for name in names}
    doubted = set(_doubts(study)["doubts"].unique())
    by_doubts: dict[frozenset[str], dict[str, Node]] = defaultdict(dict)
    for name, formula in formulas.items():
        grounds = grounds_of(study, formula) if doubted and not blockers(formula) else set()
        by_doubts[frozenset(grounds & doubted)][name] = formula
    groups = dispatches[["row"]].with_columns(group=first_rows(dispatches, by))
    firsts = distinct(groups, ["group"]).to_series()
    keys = gathered(dispatches[list(by)], firsts).with_columns(firsts)
    for doubts, alike in by_doubts.items():
        sound = groups.filter(~in_doubt(study, doubts))
        values = study.columns(needed(alike.values()))
        values = values if sound.height == values.height else values[sound["row"]]
        keys = keys.join(
            pool(values.hstack([sound["group"]]), alike, ["group"]), "group", "left", maintain_order="left"
        )
    return keys.select(*by, *formulas)


def in_doubt(study: Study, names: Collection[str]) -> pl.Expr:
    """Whether a warning doubts any of these for the dispatch in `row`."""
    return pl.col("row").is_in(_doubts(study).filter(pl.col("doubts").is_in(list(names)))["row"].implode())


def withheld(study: Study, selection: Selection, names: Iterable[str]) -> str:
    """Says which warnings kept some of these readings from a conclusion, if any."""
    formulas = (formula for name in names if not blockers(formula := study.scope.built_in(name)))
    found = concerning(study, selection).explode("doubts")
    grounds = {name for formula in formulas for name in grounds_of(study, formula)} if found.height else set()
    if (found := found.filter(pl.col("doubts").is_in([*grounds, "duration_ns"]))).is_empty():
        return ""
    whose = "" if found["row"].has_nulls() else f" of {counted(found['row'].n_unique(), 'dispatch')}"
    return f"Left out the suspect values{whose} ({', '.join(found['rule'].unique().sort())}); see the warnings."


def included_doubts(study: Study, selection: Selection, ids: Iterable[str] = ()) -> str:
    """Says what is unsound in a chart, which leaves nothing out unless the user does."""
    suspect = faults(study).filter(pl.col("row").is_in(selected(study, selection, ["row"])["row"].implode()))
    doubts = marked_metrics(study, without_suspects(study, selection))
    rules = {
        counted(suspect["row"].n_unique(), "suspect dispatch"): set(suspect["rule"]),
        "suspect metrics": {doubts[id] for id in ids if id in doubts},
    }
    parts = [f"{what} ({', '.join(sorted(names))})" for what, names in rules.items() if names]
    return f"Includes {' and '.join(parts)}; see the warnings." if parts else ""


def _doubts(study: Study) -> pl.DataFrame:
    """A `row` for each dispatch and name in `doubts`. A warning about a process holds for all its dispatches."""

    def find() -> pl.DataFrame:
        found = faults(study).select("row", *PROCESS_KEY, "doubts").explode("doubts").drop_nulls("doubts")
        single, overall = found.drop_nulls("row"), found.filter(pl.col("row").is_null()).drop("row").unique()
        parts = [single]
        if overall.height:
            dispatches = study.columns(["row", *PROCESS_KEY])
            everywhere = overall.filter(pl.col("run").is_null()).select("doubts")
            parts += [dispatches.join(overall, PROCESS_KEY), dispatches.join(everywhere, how="cross")]
        return pl.concat(part.select("row", "doubts") for part in parts)

    return study.remember("doubts", find)
