"""`compare`, and `check` against a baseline."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from rich.console import Group, RenderableType
from rich.text import Text

from tuiprof.analysis.compare.causes import with_causes
from tuiprof.analysis.compare.changes import METRIC, changes
from tuiprof.analysis.compare.code import CODE_GROUPINGS, MOVES, PER_CALL, PER_WAVE, SHARE, moves
from tuiprof.analysis.compare.comparison import GROUPINGS, NOT_KERNEL_TIME, Comparison, compare, slowdowns
from tuiprof.analysis.compare.sides import Side, hardware_caveat, other_hardware
from tuiprof.analysis.compare.wall_time import STEP, span_change, step_changes
from tuiprof.analysis.samples.attribution import has_samples
from tuiprof.analysis.warnings.listing import check, warnings
from tuiprof.model.errors import TuiprofError, require_choice, suggestion
from tuiprof.queries.query import Note, Query, Result, Subject, option, with_data
from tuiprof.report.check import Gate, verdict
from tuiprof.report.columns import Column, text_table
from tuiprof.report.compare import (
    causes,
    change_columns,
    comparison_columns,
    guesses,
    highlights,
    judgement,
    legend,
    move_columns,
    pairing,
    summary,
)
from tuiprof.report.steps import step_change_columns, step_change_summary, time_change

_METRICS_SHOWN = 20
_UNITS = {
    PER_WAVE: "In cycles per wave traced, which is not kernel time.",
    PER_CALL: "Each call's time is split in proportion to its samples.",
    SHARE: "In percent of each side's own total: if one falls, the others rise. Add --kernel-trace for times.",
}


@dataclass(frozen=True)
class Compare(Query):
    command = "compare"
    baseline_flag = ""
    matches: tuple[tuple[str, str], ...] = option((), "--match", "=".join)
    by: str = "kernel"

    def sides(self, subject: Subject) -> tuple[Side, Side]:
        subject = with_data(subject, self)
        if not (base := subject.baseline):
            raise TuiprofError("compare", "there is no baseline", "Give a second profile, or a part of this one.")
        return Side(base.study, base.selection), Side(subject.study, subject.selection)

    def comparison(self, subject: Subject) -> Comparison:
        return compare(*self.sides(subject), self.matches, self.by)

    def wall_time(self, subject: Subject) -> str:
        """The verdict on the step or, failing that, the change in elapsed time."""
        if (steps := step_changes(*self.sides(subject))) is not None:
            return step_change_summary(steps)
        span = span_change(*self.sides(subject))
        return f"Elapsed {time_change(*span)}, from the first GPU event to the last." if span else ""

    def table(self, subject: Subject) -> pl.DataFrame:
        return with_causes(self.comparison(subject))

    def columns(self, subject: Subject, table: pl.DataFrame) -> Sequence[Column]:
        return comparison_columns(table)

    def notes(self, subject: Subject, table: pl.DataFrame) -> Iterator[Note]:
        yield Note(self.wall_time(subject), "headline")
        yield Note(summary(table), "summary")
        yield from (Note("", "legend", hint=line) for line in causes(table))
        yield Note("", hint=guesses(table))
        yield Note("", hint="--by operator groups every kernel by its operator." * ("operator" in table["paired_by"]))
        found = self.comparison(subject)
        if has_samples(found.base.study) and has_samples(found.new.study):
            yield Note("", hint="--by loop, line, class or stall shows what changed in the code.")
        yield from map(Note, found.caveats)

    def empty(self, subject: Subject) -> str:
        return "Neither side has a selected kernel."


@dataclass(frozen=True)
class Changes(Compare):
    """What changed within one pair: by default, the one whose time moved most."""

    export_name = "compare metrics"
    metrics: bool = True
    pair: str | None = None

    def table(self, subject: Subject) -> pl.DataFrame:
        return changes(self.comparison(subject), _label(self.comparison(subject), self.pair))

    def columns(self, subject: Subject, table: pl.DataFrame) -> Sequence[Column]:
        return change_columns(table)

    def notes(self, subject: Subject, table: pl.DataFrame) -> Iterator[Note]:
        comparison, label = self.comparison(subject), _label(self.comparison(subject), self.pair)
        yield Note(f"{label} · {judgement(comparison.row(label))}", "summary")
        yield Note(with_causes(comparison).filter(short_name=label)["cause"].item() or "", "summary")
        yield Note(pairing(comparison, comparison.row(label), 60), "summary")
        if table.filter(kind=METRIC).is_empty():
            yield Note(f"No metrics on both sides: use `{subject.study.vendor.commands['counters']}`.")
        elif other_hardware(comparison.base, comparison.new):
            yield Note("Different hardware: only comparable metrics are shown.")
        yield from map(Note, comparison.caveats)
        yield from (Note(line, "legend") for line in legend(table))
        yield Note("", hint="--pair NAME shows another pair." * (comparison.table["paired_by"].count() > 1))

    def empty(self, subject: Subject) -> str:
        return f"The two sides have no comparable data for {_label(self.comparison(subject), self.pair)}."

    def page(self, result: Result, rows: pl.DataFrame, width: int) -> RenderableType | None:
        if rows is not result.table:
            return None
        shown = highlights(rows, _METRICS_SHOWN)
        more = [Text("--top N or --format csv also lists the metrics that changed less.", "muted")]
        return Group(text_table(shown, change_columns(shown), width), *more * (shown.height < rows.height))


@dataclass(frozen=True)
class CodeChanges(Compare):
    """What moved by loop, line, class or stall, in each pair that has samples or a thread trace on both sides."""

    export_name = "compare code"
    pair: str | None = None

    def comparison(self, subject: Subject) -> Comparison:
        return Compare(self.matches).comparison(subject)

    def table(self, subject: Subject) -> pl.DataFrame:
        comparison = self.comparison(subject)
        labels = (
            [_label(comparison, self.pair)] if self.pair else comparison.table.drop_nulls("paired_by")["short_name"]
        )
        parts = [
            moves(*sides, self.by).select(pl.lit(label).alias("short_name"), pl.all())
            for label in labels
            if (sides := comparison.code(label))
        ]
        return pl.concat(parts or [pl.DataFrame(schema={"short_name": pl.String, **MOVES})])

    def columns(self, subject: Subject, table: pl.DataFrame) -> Sequence[Column]:
        return move_columns(table, self.by)

    def notes(self, subject: Subject, table: pl.DataFrame) -> Iterator[Note]:
        yield from (Note(_UNITS[unit]) for unit in table["unit"].unique(maintain_order=True))
        yield from (Note(text) for text in self.comparison(subject).caveats if text != NOT_KERNEL_TIME)

    def empty(self, subject: Subject) -> str:
        return "No kernel has PC samples or a thread trace on both sides. Pair a renamed one with --match OLD=NEW."


@dataclass(frozen=True)
class StepChanges(Compare):
    """The mean step's wall time, and then its parts."""

    export_name = "compare steps"
    needs_dispatches = False

    def table(self, subject: Subject) -> pl.DataFrame:
        if (table := step_changes(*self.sides(subject))) is None:
            advice = "Both need a trace with steps and without counters. --range NAME makes any range the step."
            raise TuiprofError("compare by step", "one side has no steps, or the selection filters by kernel", advice)
        return table

    def columns(self, subject: Subject, table: pl.DataFrame) -> Sequence[Column]:
        return step_change_columns(table)

    def notes(self, subject: Subject, table: pl.DataFrame) -> Iterator[Note]:
        yield Note(step_change_summary(table), "headline")
        yield Note(hardware_caveat(*self.sides(subject)))


@dataclass(frozen=True)
class SpeedCheck(Compare):
    command = "check"
    baseline_flag = "--baseline"
    lists_damage = True
    fail_on: str = "error"
    max_slowdown: float = 10
    min_share: float = 1

    def table(self, subject: Subject) -> pl.DataFrame:
        if not all(0 <= limit < math.inf for limit in (self.max_slowdown, self.min_share)):
            raise TuiprofError("check for slowdowns", "a limit is not a percentage", "Give a number that is 0 or more.")
        return slowdowns(
            self.comparison(subject), step_changes(*self.sides(subject)), self.max_slowdown, self.min_share
        )

    def notes(self, subject: Subject, table: pl.DataFrame) -> Iterator[Note]:
        overall, *caveats = self.gate(subject, table).remarks()
        yield Note(self.wall_time(subject), "headline")
        yield from (Note(overall, "summary"), *map(Note, caveats))

    def is_blank(self, table: pl.DataFrame) -> bool:
        return False

    def gate(self, subject: Subject, table: pl.DataFrame) -> Gate:
        results, found = (
            check(subject.study, subject.selection, self.fail_on),
            warnings(subject.study, subject.selection),
        )
        measurements = verdict(results, found, 0, self.fail_on) if found.height else None
        limits = (self.max_slowdown, self.min_share)
        return Gate(self.comparison(subject), table, *limits, measurements, bool(results["failed"].any()))

    def outcome(self, result: Result) -> tuple[bool, Text]:
        gate = self.gate(result.subject, result.table)
        return gate.failed, gate.outcome()


def _label(comparison: Comparison, wanted: str | None) -> str:
    name, rows = (
        wanted or "",
        comparison.table.drop_nulls("paired_by").select("short_name", "kernel").rows(),
    )
    if not rows:
        raise TuiprofError("compare metrics", "no kernel is on both sides", "Pair two with --match OLD=NEW.")
    exact = [label for label, kernel in rows if name in (label, kernel)]
    called = () if exact else comparison.new.study.kernels_called([name])
    exact += [label for label, kernel in rows if kernel in called]
    if not (found := exact or [label for label, kernel in rows if name.casefold() in kernel.casefold()]):
        advice = suggestion(name, dict(rows), "Without --metrics, the pairs are listed.")
        raise TuiprofError("compare metrics", f"there is no pair '{name}'", advice)
    return str(found[0])


def comparing(matches: tuple[tuple[str, str], ...], by: str, metrics: bool, pair: str | None) -> Compare:
    """The query that the options of `compare` ask for."""
    require_choice(by, (*GROUPINGS, STEP, *CODE_GROUPINGS), "grouping", "compare")
    if by == STEP:
        return StepChanges(by=by)
    if by not in CODE_GROUPINGS:
        return Changes(matches, by, pair=pair) if metrics or pair else Compare(matches, by)
    if metrics:
        raise TuiprofError("compare metrics", f"they cannot be grouped by {by}", "Leave out --metrics or --by.")
    return CodeChanges(matches, by, pair)


def parse_matches(texts: Iterable[str] | None) -> tuple[tuple[str, str], ...]:
    for text in texts or ():
        if "=" not in text or not text.strip("= "):
            raise TuiprofError("use --match", f"'{text}' is not OLD=NEW", "Write it like --match gemm=gemm_tiled.")
    return tuple((old.strip(), new.strip()) for old, _, new in (text.partition("=") for text in texts or ()))
