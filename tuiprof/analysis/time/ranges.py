"""Marker ranges (roctx, NVTX, PyTorch annotations), and the work that was launched within them."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.schema import PROCESS_KEY
from tuiprof.model.selection import ANY_RANGE
from tuiprof.model.timing import ROUNDED, STRAY

# PyTorch makes every NVTX name unique, which would give each call a group of its own.
_SERIAL_NUMBERS = r", (seq|op_id) = \d+"
_AUTOGRAD = "autograd::engine::"


def how_to_collect_markers(study: Study) -> str:
    return f"Collect them with `{study.vendor.commands['markers']}`."


def range_name() -> pl.Expr:
    return pl.col("name").fill_null("").str.replace_all(_SERIAL_NUMBERS, "")


def markers(study: Study) -> pl.DataFrame:
    """Every range that lasted some time, named in `range`."""
    lasting = (pl.col("category") == "marker") & (pl.col("end_ns") > pl.col("start_ns"))
    found = study.profile.events.filter(lasting).select(
        *PROCESS_KEY, "thread", "start_ns", "end_ns", range=range_name()
    )
    return study.remember("markers", found.collect)


def matching_markers(study: Study, texts: Sequence[str]) -> pl.DataFrame:
    """A range's whole name means that range alone; other text means all that contain it, in any case."""
    known = markers(study)
    names, chosen = known["range"].unique().sort(), []
    for text in texts:
        part = "" if text == ANY_RANGE else text.lower()
        found = names.filter(
            names == text if text in names else names.str.to_lowercase().str.contains(part, literal=True)
        )
        if names.is_empty():
            raise TuiprofError("select a range", "this profile has no marker ranges", how_to_collect_markers(study))
        if found.is_empty():
            advice = suggestion(text, names.head(1000), "`tuiprof kernels --by range` lists them.")
            raise TuiprofError("select a range", f"no marker range is named like '{text}'", advice)
        chosen.append(found)
    return known.filter(pl.col("range").is_in(pl.concat(chosen).implode()))


def rows_in_ranges(study: Study, texts: Sequence[str]) -> pl.Series:
    """The `row` of each dispatch that was launched within a matching range."""
    return launched_within(_dispatch_launches(study), matching_markers(study, texts))["row"]


def range_members(study: Study) -> pl.DataFrame:
    """A `row` and `range` for each dispatch and each name of a range around it."""

    def compute() -> pl.DataFrame:
        pairs = launched_within(_dispatch_launches(study), markers(study), by=("range",))
        return pairs.select("row", "range").unique(maintain_order=True)

    return study.remember("range members", compute)


def with_launches(study: Study, work: pl.DataFrame) -> pl.DataFrame:
    """Adds the `launch_ns` and `thread` of the host call with the same correlation id; without one, the own start."""
    events, key = study.profile.events, (*PROCESS_KEY, "correlation_id")
    # Autograd's workers run the backward pass for a thread that waits, so they are inside that thread's ranges.
    workers = events.filter(pl.col("name").str.starts_with(_AUTOGRAD)).select(*PROCESS_KEY, "thread", worker=True)
    calls = (
        events.filter(pl.col("category") == "api")
        .drop_nulls(["correlation_id", "start_ns"])
        .group_by(key)
        .agg(pl.col("thread").get(pl.col("start_ns").arg_min()), launch_ns=pl.min("start_ns"))
        .join(workers.unique(), (*PROCESS_KEY, "thread"), "left")
        .select(*key, "launch_ns", thread=pl.when(pl.col("worker").is_null()).then("thread"))
    )
    work = work.drop("thread", strict=False).join(calls.collect(), key, "left", maintain_order="left")
    return work.with_columns(pl.col("launch_ns").fill_null(pl.col("start_ns")))


def launched_within(launches: pl.DataFrame, ranges: pl.DataFrame, by: Sequence[str] = ()) -> pl.DataFrame:
    """The launches, once for each `visit` to a range that holds them. An unknown thread matches any thread."""
    launches, thread = launches.drop_nulls("launch_ns"), pl.col("thread")
    known, unknown = thread.is_not_null(), thread.is_null()
    matches = (
        _holding(launches.filter(known), ranges.filter(known), (*PROCESS_KEY, "thread"), by),
        _holding(launches.filter(known), ranges.filter(unknown), PROCESS_KEY, by),
        _holding(launches.filter(unknown), ranges, PROCESS_KEY, by),
    )
    return pl.concat(
        one.with_columns(visit=pl.col("visit").cast(pl.Int64) * len(matches) + kind) for kind, one in enumerate(matches)
    )


def _holding(launches: pl.DataFrame, ranges: pl.DataFrame, place: Sequence[str], by: Sequence[str]) -> pl.DataFrame:
    """Each visit holds a run of the sorted launches, so the work is in proportion to the matches."""
    launches = launches.sort(*place, "launch_ns")
    positions = launches.select(*place, "launch_ns").with_row_index("position")
    group = (*place, *by)
    fresh = (pl.col("start_ns") >= pl.col("end_ns").cum_max().shift().over(group)).fill_null(True)
    visits = ranges.sort(*group, "start_ns").with_columns(visit=fresh.cum_sum())
    visits = visits.group_by("visit").agg(pl.first(*group), pl.min("start_ns"), pl.max("end_ns"))
    for edge, name in (("start_ns", "first"), ("end_ns", "last")):
        visits = visits.sort(edge).join_asof(
            positions.rename({"position": name, "launch_ns": edge}),
            on=edge,
            by=place,
            strategy="forward" if name == "first" else "backward",
            allow_exact_matches=name == "first",
            check_sortedness=False,
        )
    held = visits.filter(pl.col("first") <= pl.col("last")).sort("visit")
    held = held.select("visit", *by, position=pl.int_ranges("first", pl.col("last") + 1)).explode("position")
    return launches[held["position"]].hstack(held.drop("position"))


def _dispatch_launches(study: Study) -> pl.DataFrame:
    def compute() -> pl.DataFrame:
        dispatches = study.columns(["row", *PROCESS_KEY, "correlation_id", "start_ns", "time_fault"])
        misplaced = pl.col("time_fault").is_in([ROUNDED, STRAY]).fill_null(False)
        return with_launches(study, dispatches.with_columns(pl.when(~misplaced).then("start_ns")))

    return study.remember("dispatch launches", compute)
