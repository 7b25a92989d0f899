"""Findings from instructions: where waves lose their time, and the most that ending the loss could save."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from tuiprof.analysis.findings.costs import LEAST_SAVING
from tuiprof.analysis.findings.loads import BUSY, ROOF
from tuiprof.analysis.samples.attribution import has_samples
from tuiprof.analysis.samples.blame import waiting, with_blame
from tuiprof.analysis.samples.lines import file_and_line
from tuiprof.analysis.samples.loops import MATRIX_NEED, loop_heads, with_matrix_cycles
from tuiprof.analysis.samples.tally import of_kernels, tally
from tuiprof.analysis.samples.totals import FEW_SAMPLES, Heat, heat_of
from tuiprof.analysis.samples.traces import waves_per_simd
from tuiprof.analysis.study import Study
from tuiprof.catalog.instructions.tables import stalls
from tuiprof.model.selection import Selection
from tuiprof.model.units import counted, number, percent

LATENCY, BARRIER, LDS, MATRIX = "exposed-latency", "barrier-imbalance", "lds-stalls", "matrix-saturated"
STORES = "store-waits"
BOTTLENECKS = {
    **dict.fromkeys(("finding", "kernel", "evidence", "advice", "arithmetic", "reason", "source"), pl.String),
    "max_speedup": pl.Float64,
    "address": pl.Int64,
}
_QUEUEING_PCT = 30  # of a kernel's samples, before the matrix pipe is called saturated without a count of its work
_VECTOR_CYCLES = 4  # the least for which a vector instruction of 64 lanes holds its SIMD

_LOSSES = {
    STORES: "waiting for stores to memory",
    LATENCY: "waiting for loads from memory",
    BARRIER: "waiting at barriers",
    LDS: "waiting for {lds} accesses, or to issue them",
}
_ADVICE = {
    LATENCY: (
        "Issue that load earlier, for example by prefetching the next iteration's data, or raise occupancy. Neither "
        "helps if memory bandwidth is the limit; only counters can show that."
    ),
    BARRIER: "Balance the work before that barrier, or synchronise less often, for example by double-buffering {lds}.",
    STORES: "Use fewer and wider stores, issue them after the next loads, or remove the fence that waits for them.",
    LDS: "Remove bank conflicts, use fewer and wider accesses, and read data well before it is used.",
    MATRIX: "Only less matrix work helps: use a lower precision, or skip padding and unused results.",
}
_SPILLS = "That load is from {scratch} memory. Avoid spilled registers, and local arrays with a variable index."
Row = Mapping[str, Any]


def bottlenecks(study: Study, selection: Selection) -> pl.DataFrame:
    """The hottest kernel's first. `source` and `address` give the costliest place of each."""
    if not has_samples(study):
        return pl.DataFrame(schema=BOTTLENECKS)
    return study.remember(("bottlenecks", selection), lambda: pl.DataFrame(list(_find(study, selection)), BOTTLENECKS))


def _find(study: Study, selection: Selection) -> Iterator[Row]:
    heat = heat_of(tally(study, selection))
    if heat.field == "hits" or not heat.total:
        return
    rows = with_matrix_cycles(study, with_blame(study, selection))
    spent = pl.col(heat.field).sum() + (0 if heat.field == "samples" else pl.col("idle_cycles").sum())
    vector = (pl.col("hits") * (pl.col("class") == "vector")).sum() * _VECTOR_CYCLES
    narrow = pl.col("opcode").str.contains("saveexec_b32|s_delay_alu|s_clause|_nc_").any()
    kernels = rows.group_by("kernel").agg(spent=spent, matrix=MATRIX_NEED, vector=pl.when(~narrow).then(vector))
    costliest = _places(rows, heat)
    heads = pl.Series("loop_address", loop_heads(study, costliest["site"]), pl.Int64)
    places = costliest.with_columns(heads).rows_by_key(["kernel", "finding"], named=True, unique=True)
    for kernel in kernels.filter(pl.col("spent") > 0).sort(-pl.col("spent"), "kernel").iter_rows(named=True):
        found = {name: place for name in _ADVICE if (place := places.get((kernel["kernel"], name)))}
        for finding in _of_kernel(study, selection, heat, kernel, found):
            place = found[finding["finding"]]
            advice = _ADVICE[finding["finding"]].format_map(study.vendor.words)
            if finding["finding"] == LATENCY and (place["instruction"] or "").startswith(("scratch_", "LDL")):
                advice = _SPILLS.format_map(study.vendor.words)
            if finding["finding"] == BARRIER and heat.field != "samples":
                advice += " `tuiprof waves --by barrier` shows which waves arrive last."
            yield {
                **finding,
                "kernel": kernel["kernel"],
                "advice": advice,
                "source": place["leaf"],
                "address": place["address"],
            }


def _places(rows: pl.DataFrame, heat: Heat) -> pl.DataFrame:
    """For each kernel and finding: all that is `lost`, and the costliest instruction of the costliest line."""
    kind, reason, text = pl.col("class"), pl.col("stall_reason"), pl.col("instruction")
    blamed = pl.col("blamed").fill_null(0)
    unmoved = waiting(heat) - pl.col("moved").fill_null(0)
    if heat.field == "samples":
        queues = [name for name, stall in stalls().items() if stall.kind in ("pipe", "turn")]
        queueing = pl.col("samples") * reason.is_in(queues)
        # In SASS, a warp that waits at a barrier is sampled at the instruction after it.
        at_barrier = reason.is_in(["BARRIER", "BARRIER_WAIT"]) | ((kind == "barrier") & pl.col("issued").is_null())
        barrier = pl.col("samples") * at_barrier
    else:
        queueing = pl.col("stall_cycles")
        barrier = queueing * (kind == "barrier")
    is_load = (kind == "memory") & ~pl.col("opcode").str.contains("store|_wb|_inv")
    for_memory = text.str.contains(r"^s_wait(cnt vmcnt\(\d+\)$|_loadcnt )") | reason.eq_missing("LONG_SCOREBOARD")
    losses = {
        LATENCY: blamed * is_load + unmoved * for_memory * pl.col("address").is_null(),
        STORES: blamed * ((kind == "memory") & ~is_load),
        BARRIER: barrier,
        LDS: (blamed + queueing.fill_null(0)) * (kind == "lds"),
        MATRIX: queueing * (kind == "matrix"),
    }
    facts = ("address", "instruction", "leaf", "call_site", "ahead_instructions", "ahead_cycles")
    lost = pl.concat(
        rows.select("kernel", "site", "blamed", *facts, finding=pl.lit(name), lost=loss.cast(pl.Float64)).filter(
            (pl.col("lost") > 0) | (pl.lit(name == MATRIX) & pl.col("instruction").str.contains("mfma|wmma"))
        )
        for name, loss in losses.items()
    ).sort("blamed", descending=True, nulls_last=True)
    sites = lost.group_by("kernel", "finding", "site").agg(pl.col(facts).first(), there=pl.sum("lost"))
    # Unrolling spreads one line's loss over many instructions. Without a line, an instruction stands alone.
    sites = sites.with_columns(file_and_line(pl.col("leaf")))
    line = ["kernel", "finding", "leaf", "call_site", pl.when(pl.col("line").fill_null(0) == 0).then("site")]
    sites = sites.with_columns(on_line=pl.sum("there").over(line), sites_on_line=pl.len().over(line))
    sites = sites.sort(-pl.col("on_line", "there").round(6), "ahead_instructions", "site", nulls_last=True)
    costliest = pl.col(*facts, "site", "on_line", "sites_on_line").first()
    return sites.group_by("kernel", "finding").agg(costliest, lost=pl.sum("there"))


def _of_kernel(study: Study, selection: Selection, heat: Heat, kernel: Row, places: Mapping[str, Row]) -> Iterator[Row]:
    spent, sampled = kernel["spent"], heat.field == "samples"
    whole = f"{spent:,} samples" if sampled else "wave time"
    loads: dict[str, float] = {}
    if not sampled:
        # Without the index, one wave for each SIMD gives the least that the pipes can be loaded.
        resident = waves_per_simd(study, of_kernels(selection, kernel["kernel"])) or 1
        loads = {pipe: min(resident * (kernel[pipe] or 0) / spent, 1) for pipe in ("matrix", "vector")}
    pipe, floor = max(loads.items(), key=lambda pair: pair[1], default=("", 0.0))
    if 100 * loads.get("matrix", 0) >= ROOF and MATRIX in places:
        load = percent(100 * loads["matrix"])
        evidence = f"matrix instructions keep the matrix pipe {load} busy; {_place(places[MATRIX], spent)}"
        arithmetic = f"At 100% utilisation, the same work would take {load} of the time."
        yield {"finding": MATRIX, "evidence": evidence, "max_speedup": 1 / loads["matrix"], "arithmetic": arithmetic}
        return
    for name, place in places.items():
        share = place["lost"] / spent
        if sampled and place["lost"] < FEW_SAMPLES:
            continue
        lead = f"{percent(100 * share)} of {whole}"
        if name == MATRIX:
            if sampled and 100 * share >= _QUEUEING_PCT:
                evidence = f"{lead} wait for the matrix pipe; {_place(place, spent)}"
                yield {"finding": name, "evidence": evidence, "reason": "samples do not count the pipe's work"}
            continue
        left = max(1 - share, floor)
        if left <= 1 - LEAST_SAVING:
            evidence = f"{lead} {'are' if sampled else 'is'} spent {_LOSSES[name].format_map(study.vendor.words)}"
            hidden = f". The {pipe} pipe is {percent(100 * floor)} busy, so other waves hide much of this" * (
                100 * floor >= BUSY
            )
            found = {"finding": name, "evidence": f"{evidence}; {_place(place, spent)}{hidden}"}
            arithmetic = f"Without that, {percent(100 * (1 - share))} of a wave's time remains"
            arithmetic += (
                f", but the {pipe} pipe is busy for {percent(100 * floor)} of it." if floor > 1 - share else "."
            )
            arithmetic += " Other waves may already hide some of the wait."
            priced = (
                {"max_speedup": 1 / left, "arithmetic": arithmetic}
                if left > 0
                else {"reason": "nothing else was sampled"}
            )
            yield found | priced


def _place(place: Row, spent: int) -> str:
    def short(frame: str) -> str:
        return frame.replace("\\", "/").rpartition("/")[2]

    words = next((word for word in (place["instruction"] or "").split() if word[0] != "@"), "undecoded code")
    words += "" if place["address"] is None else f" at {place['address']:#x}"
    if place["leaf"]:
        caller = f", called from {short(place['call_site'])}" if place["call_site"] != place["leaf"] else ""
        words += f" ({short(place['leaf'])}{caller})"
    words += "" if place["loop_address"] is None else f" in the loop at {place['loop_address']:#x}"
    if place["ahead_instructions"] is not None:
        cycles = "" if place["ahead_cycles"] is None else f" ({number(round(place['ahead_cycles']))} cycles)"
        words += f", issued {counted(place['ahead_instructions'], 'instruction')}{cycles} before its wait"
    if place["sites_on_line"] > 1:
        words = f"{place['sites_on_line']:,} instructions of one source line, such as {words}"
    return f"the largest part, {percent(100 * place['on_line'] / spent)}, is at {words}"
