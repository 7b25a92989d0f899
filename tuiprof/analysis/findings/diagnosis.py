"""What to change in a run, the best saving first, with the evidence and the most that it can save."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from tuiprof.analysis.findings import wording
from tuiprof.analysis.findings.costs import LEAST_SAVING, after_start_up, with_bound_cost
from tuiprof.analysis.findings.first_launches import first_launches
from tuiprof.analysis.findings.flaws import FLAWS
from tuiprof.analysis.findings.loads import LATENCY, LOADS, MIXED, ROOF, UNITS
from tuiprof.analysis.findings.readings import DECISIVE, READINGS, kernel_readings, shape_readings
from tuiprof.analysis.findings.trust import withheld, without_suspects
from tuiprof.analysis.findings.whole_run import run_findings, run_time
from tuiprof.analysis.occupancy import next_step
from tuiprof.analysis.samples.findings import stall_findings
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.catalog.collecting import collecting_command
from tuiprof.catalog.libraries import RUNTIME
from tuiprof.expr.compile import divide, known_sum
from tuiprof.expr.tree import NOT_COLLECTED, blockers
from tuiprof.model.schema import DISPATCH_KEY, conform
from tuiprof.model.selection import KERNEL_FILTERS, Selection
from tuiprof.model.symbols import split_signature
from tuiprof.model.units import counted

OURS = "tuiprof"
FOUND = {
    **dict.fromkeys(("finding", "kernel", "evidence", "advice", "metric", "credit"), pl.String),
    **dict.fromkeys(("max_speedup", "saving_ns"), pl.Float64),
    **dict.fromkeys(("limiter", "arithmetic", "reason"), pl.String),
}
BOUNDS = {LATENCY: "latency-bound", MIXED: "mixed-bounds"} | {
    name: "memory-bound" if unit.memory else "compute-bound" for name, unit in UNITS.items()
}
_WORTH_LEAVING_A_ROOF = 1.1
_KEPT, _WEIGHT = pl.col("kept"), pl.col("weight")


def findings(study: Study, selection: Selection) -> pl.DataFrame:
    """Those whose saving is not known come last, the longest kernel first."""
    return study.remember(("findings", selection), lambda: _findings(study, selection))


def kernel_findings(study: Study, selection: Selection) -> pl.DataFrame:
    """The cost model's alone, with the columns of `FOUND`: each kernel's flaws, or else its bound."""
    return study.remember(("kernel findings", selection), lambda: _diagnose(study, selection))


def findings_left_out(study: Study, selection: Selection) -> str:
    return withheld(study, selection, (*LOADS, *READINGS))


def completing_command(study: Study, selection: Selection) -> tuple[str, str] | None:
    """The longest kernel whose diagnosis lacks counters, and the command that collects them all for it alone."""
    names = [
        *(unit.metric for unit in UNITS.values() if study.vendor.is_nvidia or not unit.covers),
        *LOADS[-1:],
        *DECISIVE,
    ]
    formulas = [study.scope.built_in(name) for name in names]
    formulas = [one for one in formulas if all(lack.reason == NOT_COLLECTED for lack in blockers(one))]
    kernels = kernel_readings(study, selection)
    undecided = pl.col("bound").is_null()
    if not study.vendor.is_nvidia and any(map(blockers, formulas)):
        undecided |= pl.col("load") < ROOF
    lacking = kernels.filter(undecided, pl.col("owner") != RUNTIME).sort("weight", descending=True, maintain_order=True)
    if lacking.is_empty() or not any(map(blockers, formulas)) or "mgpusim" in study.scope.archs:
        return None
    kernel, arch = lacking.select("kernel", "arch").row(0)
    function = split_signature(kernel)[0].rpartition("::")[2].rpartition(" ")[2]
    wanted = () if study.vendor.is_nvidia else formulas
    return study.short_names[kernel], collecting_command(arch, wanted, function[:40])


def _findings(study: Study, selection: Selection) -> pl.DataFrame:
    from tuiprof.analysis.samples.bottlenecks import bottlenecks  # it imports readers, which other reports do without

    ours = kernel_findings(study, selection)
    stalls = stall_findings(study, without_suspects(study, selection)).with_columns(
        credit=pl.lit(OURS), reason=pl.lit("a stall is only a symptom, and other waves may hide it")
    )
    at_roof = kernel_readings(study, selection).filter(pl.col("load") >= ROOF)
    told_so = ours.filter(pl.col("finding").is_in(list(BOUNDS.values()))).join(at_roof, "kernel", "semi")
    others = pl.concat([conform(stalls, FOUND), conform(_profilers_advice(study, selection), FOUND)])
    # Counters know the loads on the whole GPU, so what instructions suggest must not contradict them.
    in_code = bottlenecks(study, without_suspects(study, selection)).with_columns(credit=pl.lit(OURS))
    in_code = in_code.join(
        kernel_readings(study, selection).drop_nulls("bound"), "kernel", "anti", maintain_order="left"
    )
    overall = pl.DataFrame([one | {"credit": OURS} for one in run_findings(study, selection)], FOUND)
    found = pl.concat(
        [overall, ours, in_code, others.join(told_so, "kernel", "anti", maintain_order="left")], how="diagonal"
    )
    groups = selected(study, selection, ["kernel", "duration_ns"]).group_by("kernel", maintain_order=True)
    times = groups.agg(total_ns=known_sum("duration_ns")).with_row_index("appears")
    table = found.join(times, "kernel", "left", maintain_order="left")
    placed, time = pl.col("finding").is_in(in_code["finding"].implode()), pl.col("total_ns")
    untimed = placed & time.is_null() & pl.col("max_speedup").is_not_null()
    table = table.with_row_index("listed").with_columns(
        saving_ns=pl.when(placed).then(time * (1 - 1 / pl.col("max_speedup"))).otherwise("saving_ns"),
        reason=pl.when(untimed).then(pl.lit("the profile has no kernel times")).otherwise("reason"),
    )
    order = (-pl.col("saving_ns"), -time, "appears", pl.min("listed").over("kernel"), -pl.col("max_speedup"))
    kernel_sum = selected(study, selection.without(*KERNEL_FILTERS), ["duration_ns"])["duration_ns"].sum()
    run_ns = pl.lit(run_time(study, selection) or kernel_sum)
    return table.sort(order, nulls_last=True, maintain_order=True).select(
        "finding", "kernel", study.short_name(), "evidence", "advice", "metric", "credit", "total_ns", "max_speedup",
        "saving_ns", (100 * divide(pl.col("saving_ns"), run_ns)).alias("saving_pct"),
        (100 * divide(pl.col("total_ns"), pl.lit(kernel_sum))).alias("pct"), "limiter", "arithmetic", "reason",
        "source", "address",
    )  # fmt: skip


def _diagnose(study: Study, selection: Selection) -> pl.DataFrame:
    kernels = with_bound_cost(kernel_readings(study, selection))
    flaws = _flaws(study, shape_readings(study, selection), kernels)
    explained = flaws.drop_nulls("max_speedup")
    bounds = kernels.drop_nulls("bound").join(explained, "kernel", "anti", maintain_order="left")
    bounds = bounds.with_columns(finding=pl.col("bound").replace_strict(BOUNDS), kept=after_start_up(pl.col("left")))
    bounds = bounds.with_columns(max_speedup=1 / _KEPT, saving_ns=pl.col("steady_ns") * (1 - _KEPT), shapes=1)
    slow = first_launches(study, selection).with_columns(saving_ns=pl.col("first_ns") - pl.col("later_ns"))
    slow = slow.group_by("kernel", maintain_order=True).agg(pl.exclude("saving_ns").first(), pl.sum("saving_ns"))
    slow = slow.with_columns(finding=pl.lit("first-launch"), left=1 - pl.col("saving_ns") / pl.col("total_ns"))
    slow = slow.with_columns(max_speedup=1 / pl.col("left"), usual_ns=None, shapes=1)
    return pl.concat([_described(study, slow, wording.first_launch), flaws, _described(study, bounds, wording.bound)])


def _flaws(study: Study, shapes: pl.DataFrame, kernels: pl.DataFrame) -> pl.DataFrame:
    """Each shape is priced by itself. A kernel's flaw saves the sum, and is described by the shape that gains most."""
    shapes = shapes.with_columns(kernel_weight=_WEIGHT.sum().over("kernel"))
    at_roof = pl.col("kernel").is_in(kernels.filter("at_roof")["kernel"].implode())
    found = [pl.DataFrame(schema=FOUND)]
    for flaw in FLAWS:
        if (showing := shapes.filter(flaw.shows, pl.col("owner").is_in(flaw.owners))).is_empty():
            continue
        priced = flaw.price(showing, study.vendor.is_nvidia).with_columns(kept=after_start_up(pl.col("left")))
        priced = priced.filter((_KEPT <= 1 - LEAST_SAVING).fill_null(True)).with_columns(saved=_WEIGHT * (1 - _KEPT))
        saved, whole = known_sum("saved").over("kernel"), pl.col("kernel_weight")
        priced = priced.with_columns(
            finding=pl.lit(flaw.finding),
            max_speedup=divide(whole, whole - saved),
            saving_ns=pl.when(pl.col("steady_ns").count().over("kernel") > 0).then(saved),
            share=divide(pl.coalesce(saved, _WEIGHT.sum().over("kernel")), whole),
        )
        beside_roof = at_roof & (pl.col("max_speedup") < _WORTH_LEAVING_A_ROOF).fill_null(True)
        worst = priced.filter(pl.col("share") >= LEAST_SAVING, ~beside_roof)
        worst = worst.sort("saved", "weight", descending=True, nulls_last=True, maintain_order=True)
        worst = worst.unique("kernel", keep="first", maintain_order=True)
        found.append(_described(study, worst.with_columns(next_step=next_step(study.vendor.words)), flaw.describe))
    best = pl.concat(found).sort("max_speedup", descending=True, nulls_last=True, maintain_order=True)
    return best.unique(["kernel", "finding"], keep="first", maintain_order=True)


def _described(
    study: Study, table: pl.DataFrame, describe: Callable[[wording.Row, wording.Words], wording.Description]
) -> pl.DataFrame:
    rows = []
    for row in table.iter_rows(named=True):
        metric, evidence, advice, arithmetic = describe(row, study.vendor.words)
        if row["shapes"] > 1 and row["grid_size"]:
            in_blocks = study.vendor.is_nvidia and row["groups"]
            grid = counted(int(row["groups"]), "block") if in_blocks else f"grid {row['grid_size']:,}"
            evidence += f" ({grid}, one of {row['shapes']:,} shapes)"
        working = {"reason": arithmetic} if row["left"] is None else {"arithmetic": arithmetic + wording.start_up(row)}
        texts = {"metric": study.catalog.yielding.get(metric or "", metric), "evidence": evidence, "advice": advice}
        rows.append({name: row.get(name) for name in FOUND} | texts | working | {"credit": OURS})
    return pl.DataFrame(rows, FOUND)


def _profilers_advice(study: Study, selection: Selection) -> pl.DataFrame:
    """Each of the profiler's own rules once for a kernel, as worded for the longest dispatch that it concerns."""
    advice = study.profile.advice.collect()
    if advice.is_empty():
        return pl.DataFrame(schema=FOUND)
    dispatches = selected(study, without_suspects(study, selection), [*DISPATCH_KEY, "kernel", "duration_ns"])
    advice = advice.filter((pl.col("speedup_pct") >= 100 * LEAST_SAVING).fill_null(True))
    advice = advice.join(dispatches, DISPATCH_KEY, maintain_order="left")
    advice = advice.sort("duration_ns", "speedup_pct", descending=True, nulls_last=True, maintain_order=True)
    advice = advice.unique(["kernel", "rule"], keep="first", maintain_order=True)
    advice = advice.sort("speedup_pct", descending=True, nulls_last=True, maintain_order=True)
    # The evidence runs to the first sentence with a figure, since a rule may open with a definition.
    parts = pl.col("text").str.extract_groups(r"(?s)^(?P<lead>(?:\D*\d)?.*?)(?:\.\s+(?P<rest>[A-Z].*)|\.?)$").struct
    gain = pl.format("Estimated speedup {}%. ", pl.col("speedup_pct").round().cast(pl.Int64, strict=False))
    return advice.select(
        finding="rule",
        kernel="kernel",
        evidence=gain.fill_null("") + parts["lead"],
        advice=parts["rest"].fill_null(""),
        credit="credit",
        reason=pl.lit("this is the profiler's own rule, which the cost model does not cover"),
    )
