"""GPU time by the operator that asked for it, with the rates that GEMMs, convolutions and attention reach."""

from __future__ import annotations

import json
from typing import Any

import polars as pl

from tuiprof.analysis.operators.peaks import peaks
from tuiprof.analysis.operators.sites import has_stacks, operator_sites, python_sites
from tuiprof.analysis.operators.work import COUNTED, element_bytes, type_of, work_of
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.analysis.time.gpu_time import gpu_times
from tuiprof.analysis.time.ranges import CALL_KEY
from tuiprof.expr.compile import divide, known_sum
from tuiprof.model.arguments import parse_arguments
from tuiprof.model.errors import TuiprofError, require_choice
from tuiprof.model.selection import Selection

GROUPINGS = {
    "shape": ("operator", "input_shapes", "dtype", "flops", "causal"),
    "operator": ("operator",),
    "module": ("module",),
    "line": ("line",),
}
_CALL = {
    **dict.fromkeys(("operator", "arguments", "input_shapes", "dtype", "kind"), pl.String),
    **dict.fromkeys(("flops", "bytes", "odd_width"), pl.Int64),
    "causal": pl.Boolean,
}
_ALIGNMENT_BYTES = 16


def operators(study: Study, selection: Selection, by: str = "shape") -> pl.DataFrame:
    """Longest first. `total_ns` includes copies, and the rates are over the time of the kernels alone."""
    require_choice(by, GROUPINGS, "grouping", "group operators")
    if by in ("module", "line") and not has_stacks(study):
        advice = "Record a PyTorch trace with torch.profiler.profile(with_stack=True)."
        raise TuiprofError(f"group operators by {by}", "the profile has no Python stacks", advice)
    return study.remember(("operators", selection, by), lambda: _operators(study, selection, by))


def launches(study: Study, selection: Selection) -> pl.DataFrame:
    """The selected kernels and copies, each with what `operator_sites` and its arguments tell. Copies have no `row`."""

    def compute() -> pl.DataFrame:
        kernels = selected(study, selection, ["row", *CALL_KEY, "kernel", "duration_ns", "operator"])
        length = (pl.col("end_ns") - pl.col("start_ns")).cast(pl.Float64)
        copies = [
            time.work.filter("chosen", pl.col("row").is_null()).select(*CALL_KEY, duration_ns=length)
            for time in ([] if selection.picks_kernels else gpu_times(study, selection))
        ]
        work = pl.concat([kernels, *copies], how="diagonal").rename({"operator": "recorded"})
        work = work.join(operator_sites(study), CALL_KEY, "left", maintain_order="left")
        # A launch that is under no operator event stands for itself.
        alone = (pl.int_range(pl.len()) + 2**40).alias("invocation")
        work = work.with_columns(pl.coalesce("operator", "recorded"), pl.coalesce("invocation", alone))
        distinct = work.select("operator", "arguments").unique()
        described = pl.DataFrame([_described(*call) for call in distinct.rows()], _CALL, orient="row")
        return work.drop("recorded").join(described, distinct.columns, "left", nulls_equal=True, maintain_order="left")

    return study.remember(("operator launches", selection), compute)


def _described(operator: str | None, text: str | None) -> tuple[Any, ...]:
    arguments = parse_arguments(text)
    shapes = json.dumps(arguments.shapes, separators=(",", ":")) if any(arguments.shapes or ()) else None
    type, work = type_of(arguments), work_of(operator or "", arguments)
    if not work or not operator:
        return operator, text, shapes, type, None, None, None, None, False
    size = element_bytes(type)
    odd = next((one for one in work.row_lengths if size and one > 1 and one * size % _ALIGNMENT_BYTES), None)
    moved = size and int(work.elements * size)
    return operator, text, shapes, type, COUNTED[operator].kind, work.flops, moved, odd, work.is_causal


def _operators(study: Study, selection: Selection, by: str) -> pl.DataFrame:
    keys, work = GROUPINGS[by], launches(study, selection)
    if by in ("module", "line"):
        work = work.join(python_sites(study), CALL_KEY, "left", maintain_order="left")
    time, is_kernel = pl.col("duration_ns"), pl.col("row").is_not_null()
    # A call counts towards a rate only if all its kernels were timed.
    rated = is_kernel & pl.col("flops").is_not_null() & (time.is_not_null() | ~is_kernel).all().over("invocation")
    rated &= "operator" in keys  # the rate of a module's GEMMs would pass for the module's
    once = pl.col("rated") & pl.struct("invocation", "rated").is_first_distinct()
    work = work.with_columns(rated=rated).with_columns(once=once)
    table = work.group_by(keys, maintain_order=True).agg(
        calls=pl.col("invocation").n_unique().cast(pl.Int64),
        dispatches=is_kernel.sum().cast(pl.Int64),
        total_ns=known_sum(time),
        kernel_ns=known_sum(time.filter(is_kernel)),
        copy_ns=known_sum(time.filter(~is_kernel)),
        tflops=divide(pl.col("flops").cast(pl.Float64).filter("once").sum(), time.filter("rated").sum()) / 1000,
        gb_per_s=divide(known_sum(pl.col("bytes").cast(pl.Float64).filter("once")), time.filter("rated").sum()),
        **({name: pl.first(name) for name in ("bytes", "kind", "odd_width")} if by == "shape" else {}),
    )
    by_kernel = work.drop_nulls("kernel").group_by(*keys, "kernel", maintain_order=True).agg(time.sum())
    longest = by_kernel.sort(time, descending=True, maintain_order=True).unique(keys, keep="first").drop("duration_ns")
    table = table.join(longest, keys, "left", nulls_equal=True, maintain_order="left")
    total = pl.col("total_ns")
    table = table.with_columns(
        study.short_name(), mean_ns=divide(total, pl.col("calls")), pct=100 * divide(total, total.sum())
    )
    if by == "shape":
        most = peaks(study)
        family = pl.col("dtype").str.extract(r"^([a-z]+\d+)")
        table = table.with_columns(
            peak_tflops=pl.when(pl.col("tflops").is_not_null()).then(
                family.replace_strict(most.tflops, default=None, return_dtype=pl.Float64)
            ),
            peak_gb_per_s=pl.when(pl.col("gb_per_s").is_not_null()).then(pl.lit(most.gb_per_s, pl.Float64)),
        ).with_columns(
            pct_of_peak=pl.when("causal").then(50).otherwise(100) * divide(pl.col("tflops"), pl.col("peak_tflops")),
            pct_of_bandwidth=100 * divide(pl.col("gb_per_s"), pl.col("peak_gb_per_s")),
        )
    return table.sort("total_ns", "calls", descending=True, nulls_last=True, maintain_order=True)


def launch_site(study: Study, selection: Selection) -> dict[str, Any]:
    """The operator, shapes and Python code that account for most of the selected kernels' time, if any is known."""
    if not study.has_operators:
        return {}
    work = launches(study, selection).drop_nulls("row")
    keys = ["operator", "input_shapes", "dtype"]
    if has_stacks(study):
        work, keys = work.join(python_sites(study), CALL_KEY, "left", maintain_order="left"), [*keys, "module", "line"]
    sites = work.group_by(keys, maintain_order=True).agg(pl.sum("duration_ns")).with_columns(sites=pl.len())
    return next(iter(sites.sort("duration_ns", descending=True, maintain_order=True).head(1).to_dicts()), {})
