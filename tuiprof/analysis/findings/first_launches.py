"""First launches that take much of their kernel's time, as when they page memory in."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.evaluate import needed, per_dispatch
from tuiprof.analysis.findings.trust import in_doubt
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.model.keys import first_rows
from tuiprof.model.schema import LAUNCH_SHAPE, PROCESS_KEY
from tuiprof.model.selection import Selection

_TIMES_THE_MEDIAN, _TIMES_THE_NEXT = 4, 2
_LEAST_EXCESS_NS = 20_000
_LEAST_SHARE = 1 / 3
_SAME_WORK = 1.1


def first_launches(study: Study, selection: Selection) -> pl.DataFrame:
    """For each such `row`: its `kernel`, `first_ns`, the `later_ns` of its like, and if they did the `same_work`."""
    return study.remember(("first launches", selection), lambda: _find(study, selection))


def _find(study: Study, selection: Selection) -> pl.DataFrame:
    work = {"work": study.scope.built_in("vector_instructions_run")}
    place = ("kernel", *PROCESS_KEY, "gpu")
    dispatches = selected(study, selection, ["row", "duration_ns", *place, *LAUNCH_SHAPE, *needed(work.values())])
    dispatches = dispatches.filter(~in_doubt(study, ["duration_ns"])).drop_nulls("duration_ns")
    time, first, later = pl.col("duration_ns"), pl.col("first_ns"), pl.col("later_ns")
    group = first_rows(dispatches, (*place, *LAUNCH_SHAPE)).alias("group")
    shapes = (
        dispatches.with_columns(group, *per_dispatch(work))
        .group_by("group")
        .agg(
            pl.first("row", *place),
            total_ns=time.sum(),
            first_ns=time.first(),
            later_ns=time.slice(1).median(),
            next_ns=time.slice(1).max(),
            same_work=pl.first("work") <= _SAME_WORK * pl.col("work").slice(1).median(),
        )
    )
    slow = shapes.with_columns(pl.sum("total_ns").over("kernel")).filter(
        pl.col("row") == pl.min("row").over(place),
        first >= _TIMES_THE_MEDIAN * later,
        first >= _TIMES_THE_NEXT * pl.col("next_ns"),
        first - later >= _LEAST_EXCESS_NS,
        pl.col("same_work").fill_null(True),
    )
    slow = slow.filter((first - later).sum().over("kernel") >= _LEAST_SHARE * pl.col("total_ns"))
    return slow.select("row", "kernel", "first_ns", "later_ns", "same_work", "total_ns").sort("row")
