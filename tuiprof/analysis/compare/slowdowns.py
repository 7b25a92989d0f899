"""Whether a change may be merged."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.compare.comparison import Comparison
from tuiprof.model.errors import TuiprofError


def slowdowns(comparison: Comparison, max_slowdown: float, min_share: float) -> pl.DataFrame:
    """The comparison of the kernels with at least `min_share` percent of either side's time, those that `failed` first.

    `doubtful` ones may be over the limit too, but the data cannot tell."""
    if not comparison.table.drop_nulls(["base_ns", "new_ns"]).height:  # such a check would pass for ever
        advice = "Check the paths and the selection, or pair renamed kernels with --match OLD=NEW."
        raise TuiprofError("check for slowdowns", "no kernel has usable times in both profiles", advice)
    verdict, over = pl.col("verdict"), (pl.col("change_pct") > max_slowdown).fill_null(False)
    table = comparison.table.filter(pl.col("pct") >= min_share).with_columns(
        failed=over & (verdict == "slower"),
        doubtful=(over & verdict.is_in(["unsure", "same"])) | (verdict == "added"),
    )
    return table.sort("failed", descending=True, maintain_order=True)
