"""Where the time went: `breakdown`, `gaps` and `timeline`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl
from rich.console import RenderableType

from tuiprof.analysis.study import Study
from tuiprof.analysis.time.activity import Process
from tuiprof.analysis.time.breakdown import breakdown
from tuiprof.analysis.time.caveats import caveats, no_timeline, unrecorded
from tuiprof.analysis.time.gaps import gaps
from tuiprof.analysis.time.gpu_time import gpu_times
from tuiprof.analysis.time.timeline import events, find_process, processes
from tuiprof.model.errors import TuiprofError
from tuiprof.model.selection import Span, parse_spans
from tuiprof.queries.query import Note, Query, Result, Subject, option
from tuiprof.report.columns import Column
from tuiprof.report.time import breakdown_columns, event_columns, gap_columns
from tuiprof.report.timeline import Charts


def how_to_trace(study: Study) -> str:
    return f"Trace one run without counters: `{study.vendor.commands['trace']}`."


@dataclass(frozen=True)
class TimeQuery(Query):
    def notes(self, subject: Subject, table: pl.DataFrame) -> Iterator[Note]:
        study, selection = subject.study, subject.selection
        hint = how_to_trace(study) if no_timeline(study, selection) else ""
        yield from (Note(text, hint=hint) for text in (*caveats(study, selection), *unrecorded(study, selection)))

    def empty(self, subject: Subject) -> str:
        reason = no_timeline(subject.study, subject.selection)
        return f"{reason}\n\n{how_to_trace(subject.study)}" if reason else super().empty(subject)


@dataclass(frozen=True)
class Breakdown(TimeQuery):
    command = "breakdown"
    by: str = "category"

    def table(self, subject: Subject) -> pl.DataFrame:
        return breakdown(subject.study, subject.selection, self.by)

    def columns(self, subject: Subject, table: pl.DataFrame) -> Sequence[Column]:
        return breakdown_columns(table)


@dataclass(frozen=True)
class Gaps(TimeQuery):
    command = "gaps"

    def table(self, subject: Subject) -> pl.DataFrame:
        return gaps(subject.study, subject.selection)

    def columns(self, subject: Subject, table: pl.DataFrame) -> Sequence[Column]:
        return gap_columns(subject.study, table)

    def empty(self, subject: Subject) -> str:
        return "The GPU was never idle." if gpu_times(subject.study, subject.selection) else super().empty(subject)


@dataclass(frozen=True)
class Timeline(TimeQuery):
    command = "timeline"
    process: str | None = None
    between: Span | None = option(None, show=lambda window: "{}-{}".format(*window))
    host: bool = False
    drawn: bool = option(False, "--chart")

    def table(self, subject: Subject) -> pl.DataFrame:
        return events(subject.study, subject.selection, self._only(subject), self.between, self.host)

    def columns(self, subject: Subject, table: pl.DataFrame) -> Sequence[Column]:
        return event_columns(subject.study, table)

    def notes(self, subject: Subject, table: pl.DataFrame) -> Iterator[Note]:
        only = self._only(subject)
        selection = replace(subject.selection, runs=only[:1], ranks=only[1:]) if only else subject.selection
        yield from map(Note, caveats(subject.study, selection))

    def page(self, result: Result, rows: pl.DataFrame, width: int) -> RenderableType | None:
        study, selection, only = result.subject.study, result.subject.selection, self._only(result.subject)
        shown = [only] if only else processes(study, selection)
        return Charts(study, selection, shown, self.between) if self.drawn else None

    def _only(self, subject: Subject) -> Process | None:
        return find_process(subject.study, subject.selection, self.process) if self.process else None


def parse_window(text: str | None) -> Span | None:
    window, *more = parse_spans(text) if text else [None]
    if window and (more or window[0] == window[1]):
        raise TuiprofError("use --between", f"'{text}' is not one stretch of time", "Write it like 1000-2500.")
    return window
