"""`findings`: what limits each kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from rich.console import RenderableType

from tuiprof.analysis.findings.diagnosis import findings, findings_left_out
from tuiprof.queries.query import Note, Query, Result, Subject
from tuiprof.report.columns import Column
from tuiprof.report.findings import finding_columns, findings_in_full, no_findings


@dataclass(frozen=True)
class Findings(Query):
    command = "findings"

    def table(self, subject: Subject) -> pl.DataFrame:
        return findings(subject.study, subject.selection)

    def columns(self, subject: Subject, table: pl.DataFrame) -> Sequence[Column]:
        return finding_columns(table)

    def notes(self, subject: Subject, table: pl.DataFrame) -> Iterator[Note]:
        yield Note(findings_left_out(subject.study, subject.selection))

    def empty(self, subject: Subject) -> str:
        return no_findings(subject.study, subject.selection)

    def page(self, result: Result, rows: pl.DataFrame, width: int) -> RenderableType:
        return findings_in_full(rows)
