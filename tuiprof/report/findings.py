"""How findings look to people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import polars as pl
from rich.console import Group, RenderableType
from rich.text import Text

from tuiprof.analysis.findings.diagnosis import OURS, findings_left_out
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.model.selection import Selection
from tuiprof.model.units import duration, plain
from tuiprof.report.columns import Column, Row, column, columns
from tuiprof.report.drawing import Hanging


def finding_columns(table: pl.DataFrame) -> list[Column]:
    borrowed = (table["credit"] != OURS).any()
    return [
        *(columns(table, "short_name") if table["kernel"].n_unique() > 1 else []),
        *columns(table, "finding"),
        column(table, "evidence", shrink_to=24),
        *columns(table, "metric:3 total_ns:4", "credit:2" if borrowed else ""),
    ]


def finding_line(row: Row) -> Text:
    """Its name, then its evidence."""
    credit = "" if row["credit"] == OURS else f" ({plain(row['credit'])})"
    return Text.assemble((plain(row["finding"]), "warning"), (credit, "muted"), ": ", plain(row["evidence"]))


def advice_line(row: Row) -> Text:
    return Text.assemble(("→ ", "accent"), plain(row["advice"])) if row["advice"] else Text()


def finding_in_full(row: Row, indent: int = 0) -> RenderableType:
    advice = [Hanging(advice_line(row), indent + 2)] if row["advice"] else []
    metric = (f" [{row['metric']}]" if row["metric"] else "", "muted")
    return Group(Hanging(Text.assemble(finding_line(row), metric), indent), *advice)


def findings_in_brief(found: Sequence[Row], width: int, height: int) -> list[Text]:
    """The fullest form that fits, for lines that will be cut at `width`. The first finding loses detail last."""
    if not found:
        return []
    evidence, others = finding_line(found[0]), [finding_line(row) for row in found[1:]]
    advice = [Text.assemble("  ", advice_line(found[0]))] if found[0]["advice"] else []
    borrowed = Counter(plain(row["credit"]) for row in found[1:] if row["credit"] != OURS)
    ours = [row["finding"] for row in found[1:] if row["credit"] == OURS]
    names = ", ".join([*dict.fromkeys(ours), *(f"{count} from {credit}" for credit, count in borrowed.items())])
    also = [Text.assemble(("also ", "muted"), (names, "warning"))] if names else []
    wrapped = Hanging(evidence).lines(width)
    too_long = advice and advice[0].cell_len > width
    whole = [*wrapped, *(Hanging(advice_line(found[0]), 2).lines(width) if too_long else advice)]
    forms = (
        [*whole, *others],
        [*whole, *also],
        [*wrapped, *advice, *also],
        [evidence, *advice, *also],
        [evidence, *also],
    )
    return next((form for form in forms if len(form) <= height), [evidence])


def findings_in_full(table: pl.DataFrame) -> RenderableType:
    """Each run of findings under its kernel, with nothing cut."""
    parts: list[RenderableType] = []
    kernel = object()
    for row in table.iter_rows(named=True):
        if row["kernel"] != kernel:
            kernel = row["kernel"]
            time = "" if row["total_ns"] is None else f"  {duration(row['total_ns'])}"
            name = plain(row["short_name"] or "Unknown kernel")
            parts += [*([Text()] if parts else []), Text.assemble((name, "heading"), (time, "muted"))]
        parts.append(finding_in_full(row, indent=2))
    return Group(*parts)


def no_findings(study: Study, selection: Selection) -> str:
    if left_out := findings_left_out(study, selection):
        return f"No findings. {left_out}"
    counters = study.profile.counters
    cause = "the counters show no flaw, or are too few to tell" if counters else "the profile has no counters"
    return nothing_to_show(study, selection, "No findings", cause)


def nothing_to_show(study: Study, selection: Selection, lack: str, cause: str) -> str:
    """Blames the selection before the counters."""
    if selection and study.dispatch_count and selected(study, selection, ["row"]).is_empty():
        return f"{lack}: no dispatch is selected."
    if study.scope.archs == ("mgpusim",):
        return f"{lack}: this needs hardware counters, and MGPUSim reports other figures. See its metrics."
    return f"{lack}: {cause}. Collect all counters with\n\n  {study.vendor.commands['counters']}"
