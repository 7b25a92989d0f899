"""Kernels side by side, with the time that each gained or lost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from tuiprof.analysis.compare.code import Measured, measured, wave_cycles
from tuiprof.analysis.compare.pairing import Match, Pair, Source, find_kernel, kernels_of, pair_up
from tuiprof.analysis.compare.sides import SOURCE_KEY, Side, caveats, names_pass, same_profile, with_full_names
from tuiprof.analysis.compare.verdicts import DRIFT, TOO_FEW, judge
from tuiprof.analysis.selecting import carried_over, selected
from tuiprof.expr.compile import divide, known_sum
from tuiprof.model import schema
from tuiprof.model.errors import TuiprofError, require_choice
from tuiprof.model.selection import KERNEL_NAMES
from tuiprof.model.short_names import LONGEST_SHORT_NAME
from tuiprof.model.symbols import number_repeats

FIELDS = (
    "kernel", "short_name", "base_ns", "new_ns", "delta_ns", "change_pct", "low_pct", "high_pct", "verdict", "note",
    "base_calls", "new_calls", "pct", "paired_by", "guessed", "base_kernel", "new_kernel", "operator",
    "base_wave_cycles", "new_wave_cycles",
)  # fmt: skip
GROUPINGS = ("kernel", "operator")
BY_WAVE = "per wave traced"
NOT_KERNEL_TIME = "Cycles per wave are not kernel time. They are comparable only if each wave does the same work."
_BEYOND_NOISE_PCT, _BEYOND_NOISE_NS = 200, 50_000
_LABELS = {
    **dict.fromkeys(("kernel", "short_name", "paired_by", "base_kernel", "new_kernel", "operator"), pl.String),
    "guessed": pl.Boolean,
}


@dataclass(frozen=True, eq=False)
class Comparison:
    base: Side
    new: Side
    table: pl.DataFrame  # has FIELDS, with the most time gained or lost first
    pairs: dict[str, Pair]  # by the table's `short_name`
    caveats: list[str]

    def row(self, label: str) -> dict[str, Any]:
        return self.table.filter(short_name=label).row(0, named=True)

    def code(self, label: str) -> tuple[Measured, Measured] | None:
        """The samples or traced cycles of a pair, if both sides have some."""
        pair = self.pairs[label]
        old = measured(self.base, kernels_of(pair.base))
        return (old, now) if old and (now := measured(self.new, kernels_of(pair.new))) else None


def compare(base: Side, new: Side, matches: Sequence[tuple[str, str]] = (), by: str = "kernel") -> Comparison:
    """`matches` name a kernel of each side by any telling part; an empty name keeps the other kernel unpaired.

    Between two profiles, the new one's selection holds for both. Its conditions on names choose among the finished
    pairs, so that they neither part a renamed kernel from its past nor change a verdict."""
    require_choice(by, GROUPINGS, "grouping", "compare")
    if same_profile(base, new):
        return _remembered(replace(base, study=new.study), new, tuple(matches), by)
    unnamed = new.selection.without(*KERNEL_NAMES)
    base = replace(base, selection=base.selection + carried_over(unnamed, base.study))
    whole = _remembered(base, replace(new, selection=unnamed), tuple(matches), by)
    wanted = with_full_names(new.selection, base, new)
    kept = {label: pair for label, pair in whole.pairs.items() if names_pass(wanted, _names(whole, label))}
    return replace(whole, table=whole.table.filter(pl.col("short_name").is_in(list(kept))), pairs=kept)


def _remembered(base: Side, new: Side, matches: tuple[tuple[str, str], ...], by: str) -> Comparison:
    return new.study.remember(("compare", base, new.selection, matches, by), lambda: _compare(base, new, matches, by))


def _compare(base: Side, new: Side, matches: Sequence[tuple[str, str]], by: str) -> Comparison:
    old, now = base.sources(), new.sources()
    if by == "operator" and not (old["operator"].count() and now["operator"].count()):
        raise TuiprofError("compare by operator", "one profile has no operators", "Use two PyTorch profiler traces.")
    pairs = pair_up(_listed(old), _listed(now), _resolved(matches, base, new), by == "operator")
    old, now = _numbered(old, [pair.base for pair in pairs]), _numbered(now, [pair.new for pair in pairs])
    table = _labels(pairs, base, new)
    for name, side in (("base", old), ("new", now)):
        sums = side.group_by("pair").agg(pl.col("calls", "timed").sum(), ns=known_sum("total_ns"))
        sums = sums.select("pair", pl.exclude("pair").name.prefix(f"{name}_"))
        table = table.join(sums, "pair", "left", maintain_order="left")
    launches = pl.concat([_launches(base, old, table, is_new=False), _launches(new, now, table, is_new=True)])
    same_work = table.select((pl.col("base_calls") == pl.col("new_calls")).mean() >= 0.5).item()
    judged = judge(launches, DRIFT[base.counted + new.counted], bool(same_work))
    table = table.with_columns(
        base_wave_cycles=wave_cycles(base, [kernels_of(pair.base) for pair in pairs]),
        new_wave_cycles=wave_cycles(new, [kernels_of(pair.new) for pair in pairs]),
    )
    finished = _finished(table.join(judged, "pair", "left", maintain_order="left"))
    noted = [NOT_KERNEL_TIME] * (BY_WAVE in finished["note"]) + caveats(base, new)
    return Comparison(base, new, finished, dict(zip(table["short_name"], pairs, strict=True)), noted)


def _resolved(matches: Sequence[tuple[str, str]], base: Side, new: Side) -> list[Match]:
    """A later match overrules an earlier one that names the same kernel."""

    def find(text: str, side: Side, where: str) -> str | None:
        if not text:
            return None
        return next(iter(side.study.kernels_called([text])), None) or find_kernel(text, side.study.short_names, where)

    return [(find(old, base, "the baseline"), find(now, new, "the new profile")) for old, now in reversed(matches)]


def _listed(sources: pl.DataFrame) -> list[Source]:
    return [Source(*row) for row in sources.select(SOURCE_KEY).rows()]


def _numbered(sources: pl.DataFrame, members: Sequence[Sequence[Source]]) -> pl.DataFrame:
    numbers = {source: number for number, group in enumerate(members) for source in group}
    return sources.with_columns(pair=pl.Series([numbers[one] for one in _listed(sources)], dtype=pl.UInt32))


def _labels(pairs: Sequence[Pair], base: Side, new: Side) -> pl.DataFrame:
    rows, labels = [], {}
    for number, pair in enumerate(pairs):
        old, now = kernels_of(pair.base), kernels_of(pair.new)
        kernel = (now or old)[0]
        labels[str(number)] = pair.operator or (new if now else base).study.short_names[kernel]
        sole = [kernels[0] if len(kernels) == 1 else None for kernels in (old, now)]
        rows.append((pair.operator or kernel, None, pair.paired_by, *sole, pair.operator, pair.guessed))
    distinct = pl.Series(list(number_repeats(labels, LONGEST_SHORT_NAME).values()), dtype=pl.String)
    return pl.DataFrame(rows, _LABELS, orient="row").with_columns(short_name=distinct).with_row_index("pair")


def _launches(side: Side, sources: pl.DataFrame, table: pl.DataFrame, is_new: bool) -> pl.DataFrame:
    """An operator's kernels are told apart as shapes are. LDS is no part of the shape here, since tuning changes it."""
    geometry = ("grid_size", "workgroup_size")
    paired = table.drop_nulls("paired_by").select("pair", is_operator=pl.col("operator").is_not_null())
    numbers = sources.join(paired, "pair").select(*SOURCE_KEY, "pair", "is_operator")
    numbers = numbers.with_columns(member=pl.when("is_operator").then(pl.col("kernel").hash()))
    rows = selected(side.study, side.selection, [*SOURCE_KEY, *geometry, "duration_ns"]).drop_nulls("duration_ns")
    rows = rows.join(numbers, SOURCE_KEY, nulls_equal=True, maintain_order="left")
    return rows.select("pair", "duration_ns", is_new=pl.lit(is_new), shape=pl.struct("member", *geometry).hash())


def _finished(table: pl.DataFrame) -> pl.DataFrame:
    """Fills in the pairs that had no launches to judge."""
    base, new = pl.col("base_ns"), pl.col("new_ns")
    added, removed = pl.col("base_calls").is_null(), pl.col("new_calls").is_null()
    unjudged = pl.when(added).then(pl.lit("added")).when(removed).then(pl.lit("removed")).otherwise(pl.lit("unsure"))
    ratio = divide(divide(new, pl.col("new_timed")), divide(base, pl.col("base_timed")))
    per_wave = divide(pl.col("new_wave_cycles"), pl.col("base_wave_cycles"))
    untimed = pl.when(per_wave.is_null()).then(pl.lit("no usable times")).otherwise(pl.lit(BY_WAVE))
    lack = pl.when(ratio.is_null()).then(untimed).otherwise(pl.lit("only totals were recorded"))
    table = table.with_columns(
        delta_ns=pl.when(added).then(new).when(removed).then(-base).otherwise(new - base),
        change_pct=pl.coalesce("change_pct", 100 * (ratio - 1), 100 * (per_wave - 1)),
        verdict=pl.coalesce("verdict", unjudged),
        note=pl.when(pl.col("verdict").is_null() & ~added & ~removed).then(lack).otherwise("note"),
        pct=100 * pl.max_horizontal(divide(base, base.sum()), divide(new, new.sum())),
    )
    order = (pl.col("delta_ns").abs(), "pct", (pl.col("new_wave_cycles") - pl.col("base_wave_cycles")).abs())
    return table.sort(order, descending=True, nulls_last=True, maintain_order=True).select(FIELDS)


def _names(comparison: Comparison, label: str) -> set[str]:
    pair = comparison.pairs[label]
    sides = ((comparison.base, pair.base), (comparison.new, pair.new))
    kernels = [(side, source.kernel) for side, sources in sides for source in sources]
    return {label, *(name for side, kernel in kernels for name in (kernel, side.study.short_names[kernel]))}


def slowdowns(
    comparison: Comparison, steps: pl.DataFrame | None, max_slowdown: float, min_share: float
) -> pl.DataFrame:
    """The comparison of the kernels with at least `min_share` percent of either side's time, those that `failed` first.

    The first row of `steps` is judged like a kernel, and has `is_step`.
    `doubtful` ones may be over the limit too, but the data cannot tell."""
    if not comparison.table.drop_nulls(["base_ns", "new_ns"]).height:  # such a check would pass for ever
        advice = "Check the paths and the selection, or pair renamed kernels with --match OLD=NEW."
        raise TuiprofError("check for slowdowns", "no kernel has usable times in both profiles", advice)
    verdict, over = pl.col("verdict"), (pl.col("change_pct") > max_slowdown).fill_null(False)
    table = comparison.table.filter(pl.col("pct") >= min_share).with_columns(is_step=False)
    if steps is not None:
        step = steps.head(1).with_columns(is_step=True, guessed=False)
        table = pl.concat([schema.conform(step, table.schema), table])  # type: ignore[arg-type]
    # Profiles with counters often have one launch. No noise triples one that lasts for some time.
    excess = pl.col("new_ns") / pl.col("new_calls") - pl.col("base_ns") / pl.col("base_calls")
    is_clear = (pl.col("note") == TOO_FEW) & (pl.col("change_pct") >= _BEYOND_NOISE_PCT) & (excess >= _BEYOND_NOISE_NS)
    table = table.with_columns(
        verdict=pl.when(is_clear).then(pl.lit("slower")).otherwise(verdict),
        note=pl.when(is_clear).then(pl.lit("few launches, but far apart")).otherwise("note"),
    ).with_columns(
        failed=over & (verdict == "slower"),
        doubtful=(over & verdict.is_in(["unsure", "same"])) | (verdict == "added"),
    )
    return table.sort("failed", descending=True, maintain_order=True)
