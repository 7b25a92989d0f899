"""Readings that a conclusion may rest on: from dispatches without a fault, and of metrics not in doubt."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.analysis.warnings.detection import faults, suspect_rows
from tuiprof.analysis.warnings.listing import marked_metrics
from tuiprof.expr.tree import Missing, Node
from tuiprof.model.selection import Selection
from tuiprof.model.units import counted


def without_suspects(study: Study, selection: Selection) -> Selection:
    """Unchanged where nothing is suspect, so that results already computed for the selection serve."""
    any_suspect = study.remember("any suspect", lambda: len(suspect_rows(study)) > 0)
    return replace(selection, exclude_suspect=True) if any_suspect else selection


def trusted_formulas(study: Study, selection: Selection, ids: Iterable[str]) -> dict[str, Node]:
    """Metrics in doubt are missing."""
    doubts = marked_metrics(study, without_suspects(study, selection))
    return {id: Missing(doubts[id]) if id in doubts else study.scope.named(id) for id in ids}


def withheld(study: Study, selection: Selection, ids: Iterable[str]) -> str:
    """Says what a conclusion left out as unsound, if anything."""
    return _caveat("Left out", study, selection, ids)


def included_doubts(study: Study, selection: Selection, ids: Iterable[str] = ()) -> str:
    """Says what is unsound in a chart, which leaves nothing out unless the user does."""
    return _caveat("Includes", study, selection, ids)


def _caveat(lead: str, study: Study, selection: Selection, ids: Iterable[str]) -> str:
    suspect = faults(study).filter(pl.col("row").is_in(selected(study, selection, ["row"])["row"].implode()))
    doubts = marked_metrics(study, without_suspects(study, selection))
    rules = {
        counted(suspect["row"].n_unique(), "suspect dispatch"): set(suspect["rule"]),
        "metrics in doubt": {doubts[id] for id in ids if id in doubts},
    }
    parts = [f"{what} ({', '.join(sorted(names))})" for what, names in rules.items() if names]
    return f"{lead} {' and '.join(parts)}; see the warnings." if parts else ""
