"""Kernels and copies inside which later work of their own stream ran. A stream runs one thing at a time."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.model.schema import DISPATCH_KEY, PROCESS_KEY

_STREAM = (*PROCESS_KEY, "gpu", "queue")
_TIMES = ("start_ns", "end_ns")
# Timestamps are rounded and drift, and a kernel may let the next one start while it finishes.
_SLACK_NS, _LEAST_SHARE = 1000, 0.1


def overruns(study: Study) -> pl.DataFrame:
    """With `inside`, the number of later kernels and copies that began within each. A copy has no `row`."""
    return study.remember("overruns", lambda: _overruns(study))


def _overruns(study: Study) -> pl.DataFrame:
    start, end = map(pl.col, _TIMES)
    shared = (*_STREAM, *_TIMES, "correlation_id")
    kernels = study.columns(["row", *DISPATCH_KEY, "kernel", *shared, "duration_ns", "merged"]).lazy()
    kernels = kernels.filter(~pl.col("merged"), pl.col("duration_ns").is_not_null())
    copies = study.profile.events.filter(pl.col("category") == "copy", start > 0, end > start).select(shared)
    work = pl.concat([kernels, copies], how="diagonal").drop_nulls(["queue", *_TIMES])
    # Most streams are listed in order and never overlap, and then there is nothing to sort.
    turns = work.select(start, end, stream=pl.struct(_STREAM).hash()).group_by("stream")
    tangled = turns.agg(tangled=(end - start.shift(-1) > _SLACK_NS).any()).filter("tangled").collect()["stream"]
    work = work.filter(pl.struct(_STREAM).hash().is_in(tangled.implode())) if len(tangled) else work.clear()
    ordered = work.sort(start, end, descending=[False, True]).collect()
    # The branches of one graph run side by side, and may be recorded on the stream that launched it.
    launch = pl.col("correlation_id")
    opens = (launch != launch.shift()).fill_null(True) | (launch == 0)
    later_end = pl.when(opens).then(end).shift(-1).reverse().cum_min().forward_fill().reverse()
    found = ordered.with_columns(
        overrun_ns=(end - later_end).over(_STREAM),
        shared_ns=(end - start.shift(-1)).over(_STREAM),
        inside=(start.search_sorted(end).cast(pl.Int64) - pl.int_range(pl.len()) - 1).over(_STREAM),
    )
    return found.filter(pl.col("overrun_ns") > _SLACK_NS, pl.col("shared_ns") > _LEAST_SHARE * (end - start))
