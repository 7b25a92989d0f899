"""What kept the host from giving an idle GPU more work."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.analysis.time.activity import Process
from tuiprof.analysis.time.ranges import CALL_KEY, PROFILER_STEP, calls_of, launching_threads, range_name
from tuiprof.model.constants import batches
from tuiprof.model.nesting import at_middle, nested
from tuiprof.model.schema import PROCESS_KEY

LAUNCH, UNTRACED = "launch", "untraced"  # with range, operator, frame and call: the kinds of cause
LAUNCH_OVERHEAD = "launch overhead"
_WORDS = {LAUNCH: LAUNCH_OVERHEAD, UNTRACED: "host code that was not traced"}
_MANY_OPERATORS = "many short operators"
_KINDS = {"marker": "range", "operator": "operator", "frame": "frame", "api": "call"}
SHORT_NS = 200_000  # a framework can take this long over one operator
DISPATCH_NS = 20_000  # and the GPU this long over starting a kernel that is queued
_BLOCKING = r"(?i)synchroni[sz]e|alloc|free|memcpy|module(?:un)?load|libraryload|hostregister|create|destroy|wait_"
_THREADS = 8  # that are looked at: those that launch most
_START, _END = pl.col("start_ns"), pl.col("end_ns")
_LENGTH = _END - _START


def causes_of(study: Study, process: Process, gaps: pl.DataFrame, has_other_gpus: bool) -> pl.DataFrame:
    """The `cause` of each gap, its `kind`, and the `queued_ns` in which the GPU did not wait for the host.

    Gaps have their times, the `after_ns` that the work before lasted, and the `correlation_id` of the work after.
    They are longer than `DISPATCH_NS`, since any other is launch overhead."""
    run, rank = process
    calls = calls_of(study, gaps.select("correlation_id", run=pl.lit(run), rank=pl.lit(rank)))
    gaps = gaps.join(calls.drop(PROCESS_KEY), CALL_KEY[-1], "left", maintain_order="left").with_row_index("gap")
    queued = (pl.col("launched_ns") <= _START).fill_null(False)
    short = ~queued & (_LENGTH <= SHORT_NS) & (pl.col("after_ns") <= SHORT_NS)
    gaps = gaps.with_columns(short=short.fill_null(False))
    found = _covering(study, process, gaps)
    rest = gaps.filter(~pl.col("short")).join(found, "gap", "anti", maintain_order="left")
    found = pl.concat([found, _filling(study, process, rest)]) if rest.height else found
    gaps = gaps.join(found, "gap", "left", maintain_order="left")
    blocked = ((pl.col("kind") == "call") & pl.col("cause").str.contains(_BLOCKING)).fill_null(False)
    kind = pl.when(pl.col("short") & ~blocked).then(pl.lit(LAUNCH)).otherwise(pl.col("kind").fill_null(UNTRACED))
    cause = kind.replace_strict(_WORDS, default=pl.col("cause"))
    waited = _END - pl.max_horizontal(_START, "launched_ns")
    # With several GPUs, a host that synchronises is waiting for one of the others.
    for_other_gpu = (pl.col("kind") == "call") & pl.col("cause").str.contains("(?i)synchroni") & has_other_gpus
    queued_ns = (
        pl.when(for_other_gpu)
        .then(_LENGTH)
        .when(pl.col("launched_ns").is_not_null(), waited > DISPATCH_NS)
        .then(waited)
    )
    return gaps.select(cause=cause, kind=kind, queued_ns=pl.when(kind != LAUNCH).then(queued_ns).fill_null(0))


def _filling(study: Study, process: Process, gaps: pl.DataFrame) -> pl.DataFrame:
    """For gaps that no single event covers: the name whose events together cover most, or else that operators do."""
    events = study.profile.events.filter(
        pl.col("category").is_in(["operator", "marker", "api"]), _LENGTH > 0, run=process[0], rank=process[1]
    )
    slots = gaps.select("gap", first=_START, last=_END, length=_LENGTH).sort("first")

    def inside(batch: pl.DataFrame) -> pl.DataFrame:
        slot = slots["first"].search_sorted(batch["start_ns"], "right").clip(1) - 1
        return batch.hstack(slots[slot]).filter(pl.col("first") <= _START, pl.col("last") >= _END)

    found = pl.concat(map(inside, batches(events.select("category", "name", _START, _END))))
    found = found.sort(_START).with_columns(cause=range_name(), kind=pl.col("category").replace(_KINDS))
    parts = []
    for named in (found, found.filter(kind="operator").with_columns(cause=pl.lit(_MANY_OPERATORS))):
        key = ("gap", "cause", "kind")
        fresh = (_END - pl.max_horizontal(_START, _END.cum_max().shift().over(key))).clip(0)
        sums = named.with_columns(fresh=fresh).group_by(key).agg(pl.sum("fresh"), pl.first("length"))
        parts.append(
            sums.filter(2 * pl.col("fresh") >= pl.col("length")).sort("fresh", "cause", descending=True).select(key)
        )
    return pl.concat(parts).unique("gap", keep="first")


def _covering(study: Study, process: Process, gaps: pl.DataFrame) -> pl.DataFrame:
    """The innermost event that covers most of each gap: on the thread that ends the gap if it has one, else on any."""
    shortest = gaps.select(_LENGTH.min()).item() or 2**62
    long = study.profile.events.filter(
        pl.col("category").is_in(list(_KINDS)), shortest <= 2 * _LENGTH, run=process[0], rank=process[1]
    )
    events = long.select("thread", "category", "name", _START, _END).collect()
    events = events.filter(~pl.col("name").str.contains(PROFILER_STEP).fill_null(True))
    launchers = launching_threads(study).filter(run=process[0], rank=process[1])
    busiest = launchers if launchers.height else events["thread"].value_counts()
    threads = busiest.sort("count", "thread", descending=True)["thread"].head(_THREADS)
    watched = pl.concat([threads, events["thread"].filter(events["thread"].is_null()).head(1)]).unique()
    probes = gaps.select("gap", _START, _END, launcher="thread").join(watched.to_frame(), how="cross")
    parents, holders = nested(events, probes.with_columns(at_middle()), ["thread"])
    probes, found = probes.with_columns(event=holders), [probes.clear().with_columns(event=holders.clear())]
    # An event that covers most of a gap holds its middle, so it is one of those around that instant.
    while (probes := probes.drop_nulls("event")).height:
        held = events.select(first=_START, last=_END)[probes["event"]]
        covered = pl.min_horizontal(_END, "last") - pl.max_horizontal(_START, "first")
        covers = probes.hstack(held).select(2 * covered >= _LENGTH).to_series()
        found.append(probes.filter(covers))
        probes = probes.filter(~covers)
        probes = probes.with_columns(event=parents.gather(probes["event"]))
    chosen = pl.concat(found)
    chosen = chosen.hstack(events.select("name", "category", lasts=_LENGTH)[chosen["event"]])
    chosen = chosen.sort(pl.col("thread").ne_missing(pl.col("launcher")), "lasts", "event").unique("gap", keep="first")
    name = range_name().str.replace(r" at 0x[0-9a-f]+", "")
    return chosen.select("gap", cause=name, kind=pl.col("category").replace(_KINDS))
