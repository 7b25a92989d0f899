"""One row for each launch."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from tuiprof.analysis.evaluate import needed, per_dispatch
from tuiprof.analysis.metrics import metric_formulas
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.analysis.warnings import warning_counts
from tuiprof.model.schema import DISPATCHES
from tuiprof.model.selection import Selection


def dispatches(study: Study, selection: Selection, counters: bool = False, metrics: Sequence[str] = ()) -> pl.DataFrame:
    formulas = metric_formulas(study, metrics)
    raw = [name for name in study.profile.counters if name not in formulas] if counters else []
    fields = warning_counts(study, selected(study, selection, ["row", *DISPATCHES, "short_name"])).drop("row")
    measured = selected(study, selection, [*needed(formulas.values()), *raw]).with_columns(per_dispatch(formulas))
    return fields.hstack([measured[name] for name in (*formulas, *raw)])
