"""Readings that a conclusion may rest on: from dispatches without a fault, and of metrics not in doubt."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from tuiprof.analysis.evaluate import needed, pool
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.analysis.warnings import marked_metrics
from tuiprof.expr.tree import Missing, Node, blockers
from tuiprof.model.selection import Selection
from tuiprof.model.units import counted


def sound(selection: Selection) -> Selection:
    return replace(selection, exclude_suspect=True)


def sound_formulas(study: Study, selection: Selection, ids: Iterable[str]) -> dict[str, Node]:
    """Metrics in doubt are missing."""
    doubts = marked_metrics(study, sound(selection))
    return {id: Missing(doubts[id]) if id in doubts else study.scope.named(id) for id in ids}


def sound_readings(study: Study, selection: Selection, formulas: Mapping[str, Node], by: Sequence[str]) -> pl.DataFrame:
    """A row for each group that has a sound dispatch, and a column for each formula."""
    return pool(selected(study, sound(selection), [*by, *needed(formulas.values())]), formulas, by)


def withheld(study: Study, selection: Selection, ids: Iterable[str] = ()) -> str:
    """Says what was left out as unsound, if anything."""
    left_out = selected(study, selection, ["row"]).height - selected(study, sound(selection), ["row"]).height
    doubts = marked_metrics(study, sound(selection))
    rules = sorted({doubts[id] for id in ids if id in doubts and not blockers(study.scope.named(id))})
    parts = [counted(left_out, "suspect dispatch")] if left_out else []
    parts += [f"metrics put in doubt by {', '.join(rules)}"] if rules else []
    return f"Left out: {' and '.join(parts)}. See the warnings." if parts else ""
