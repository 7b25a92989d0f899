"""One warning in full: its raw values, where they came from, and what they touch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.text import Text

from tuiprof.analysis.overview import process_counts
from tuiprof.analysis.rules import RULES
from tuiprof.analysis.rules.wording import listed
from tuiprof.analysis.study import Study
from tuiprof.analysis.warnings.evidence import Evidence, evidence
from tuiprof.model import units
from tuiprof.model.schema import PROCESS_KEY
from tuiprof.model.units import counted, plain
from tuiprof.report.columns import Column, Row, column, columns
from tuiprof.report.text import text_table
from tuiprof.report.warnings import explanation, labelled, place_of

_METRICS_NAMED = 12


@dataclass(frozen=True)
class Explained:
    """Some rows of `warnings`, each in full."""

    study: Study
    warnings: pl.DataFrame

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        for number, warning in enumerate(self.warnings.iter_rows(named=True)):
            if number:
                yield Text()
            yield _in_full(self.study, warning, options.max_width)


def _in_full(study: Study, warning: Row, width: int) -> RenderableType:
    found = evidence(study, warning)
    varying = [key for key, count in zip(PROCESS_KEY, process_counts(study), strict=True) if count > 1]
    place = place_of(warning, varying) or "the whole profile"
    severity = warning["severity"]
    parts: list[RenderableType] = [
        Text.assemble((severity, severity), "  ", (plain(warning["rule"]), "heading"), "  ", (place, "accent")),
        Text(plain(warning["message"])),
    ]
    if found.values.height:
        parts += [Text(), text_table(found.values, _value_columns(found.values), width)]
    facts = [*_sources(found, warning), *_affected(study, found, warning), *explanation(warning["rule"])]
    return Group(*parts, Text(), labelled(*facts))


def _value_columns(values: pl.DataFrame) -> list[Column]:
    def figure(row: Row, field: str) -> str:
        return units.quantity(row[field], row["unit"])

    def span(row: Row) -> str:
        low, high = (figure(row, end) if row["unit"] else units.compact(row[end]) for end in ("min", "max"))
        return low if low == high else f"{low} … {high}"

    shown = [column(values, "name", title="Value", shrink_to=20)]
    if own := values["value"].count():
        shown.append(Column("value", "Here", lambda row: figure(row, "value"), right=True))
    if values["median"].count():
        shown.append(Column("median", "Peers" if own else "Median", lambda row: figure(row, "median"), right=True))
        shown.append(Column("min", "Range", span, right=True, priority=3))
    origin = (replace(one, cut="middle", shrink_to=8) for one in columns(values, "pass:2 file:2"))
    return [*shown, *origin]


def _sources(found: Evidence, warning: Row) -> list[tuple[str, str]]:
    facts = []
    if found.values.height and found.peers:
        facts.append(("Over", found.peers) if warning["dispatch_id"] is None else ("Peers", f"median of {found.peers}"))
    if found.times:
        start, end = (units.MISSING if time is None else time for time in found.times)
        facts.append(("Times", f"recorded as {start} to {end} ns"))
    return facts


def _affected(study: Study, found: Evidence, warning: Row) -> list[tuple[str, str]]:
    if not found.metrics:
        return []
    names = list(dict.fromkeys(study.scope.metrics[id].name for id in found.metrics))
    rule = RULES.get(warning["rule"])
    effect = "left out of" if rule and rule.drops_out else "affects"
    return [("Metrics", f"{effect} {counted(len(names), 'metric')}: {listed(names, _METRICS_NAMED)}")]
