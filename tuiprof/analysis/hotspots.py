"""Where the PC samples fell."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.selecting import selected_rows
from tuiprof.analysis.study import Study
from tuiprof.expr.compile import divide
from tuiprof.model.errors import TuiprofError
from tuiprof.model.schema import DISPATCH_KEY
from tuiprof.model.selection import Selection

GROUPINGS = {
    "instruction": ("kernel", "address", "instruction", "source"),
    "line": ("source",),
    "opcode": ("opcode",),
    "kernel": ("kernel",),
    "stall": ("stall_reason",),
}


def selected_samples(study: Study, selection: Selection) -> pl.DataFrame:
    """Samples with their kernel, which comes only from dispatches of their own run."""
    names = study.columns([*DISPATCH_KEY, "kernel"]).unique(DISPATCH_KEY).lazy()
    samples = study.profile.samples.join(names, DISPATCH_KEY, "left")
    samples = samples.with_columns(pl.coalesce("kernel", "kernel_right")).drop("kernel_right")
    return selected_rows(study, selection, samples).collect()


def hotspots(study: Study, selection: Selection, by: str = "instruction") -> pl.DataFrame:
    if by not in GROUPINGS:
        raise TuiprofError("group samples", f"'{by}' is no grouping", f"Use {', '.join(GROUPINGS)}.")
    keys, count = GROUPINGS[by], pl.col("samples")
    samples = selected_samples(study, selection).with_columns(opcode=pl.col("instruction").str.extract(r"(\S+)"))
    if by == "stall":
        samples = samples.drop_nulls("stall_reason")
    known = pl.col("issued").is_not_null().any()
    table = samples.group_by(keys).agg(
        count.sum(),
        issued=pl.when(known).then(count.filter("issued").sum()),
        stalled=pl.when(known).then(count.filter(~pl.col("issued")).sum()),
    )
    table = table.select(*keys, count, (100 * divide(count, count.sum())).alias("pct"), "issued", "stalled")
    if by != "stall":
        stalls = samples.drop_nulls("stall_reason").group_by(*keys, "stall_reason").agg(count.sum())
        top = stalls.group_by(keys).agg(top_stall=pl.col("stall_reason").sort_by(-count, "stall_reason").first())
        table = table.join(top, keys, "left", nulls_equal=True)
    if "kernel" in keys:
        table = table.with_columns(study.short_name())
    return table.sort(-count, *keys)
