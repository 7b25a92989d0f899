"""Prints or writes a comparison. Tables go to standard output, and what is said about them to standard error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from tuiprof.analysis.compare.changes import changes
from tuiprof.analysis.compare.comparison import Comparison
from tuiprof.analysis.compare.sides import other_hardware, same_profile
from tuiprof.cli.answer import answer, show
from tuiprof.cli.options import Output, OutputFormat
from tuiprof.cli.terminal import say, write
from tuiprof.model.errors import os_errors
from tuiprof.model.files import atomically
from tuiprof.report.check import Gate
from tuiprof.report.columns import Column
from tuiprof.report.compare import comparison_columns, guesses, judgement, pairing, summary
from tuiprof.report.compare_changes import change_columns, highlights, legend, metric_note
from tuiprof.report.export import would_overwrite

_METRICS_SHOWN = 20


def print_comparison(comparison: Comparison, output: Output) -> None:
    table = comparison.table
    _answer(comparison, "compare", table, comparison_columns, output)
    if table.is_empty():
        say("Neither side has a kernel that is selected.")
        return
    by_operator = "--by operator groups every kernel by its operator." * ("operator" in table["paired_by"])
    say(summary(table), guesses(table), by_operator, *comparison.caveats)


def print_changes(comparison: Comparison, label: str, output: Output) -> None:
    row, table = comparison.row(label), changes(comparison, label)
    shown = highlights(table, _METRICS_SHOWN) if output.is_default else table
    _answer(comparison, "compare metrics", shown, change_columns, output)
    say(
        f"{label} · {judgement(row)}",
        pairing(comparison, row, 60),
        metric_note(table, other_hardware(comparison.base, comparison.new)),
        *comparison.caveats,
        *(legend(shown) if output.for_people else ()),
        "--pair NAME shows another pair." * (comparison.table["paired_by"].count() > 1),
        "--top N or --format csv also lists the metrics that moved less." * (shown.height < table.height),
    )


def print_gate(gate: Gate, output: Output) -> None:
    """Markdown is a report for people, unless rows or columns were arranged."""
    plain = replace(output, format=OutputFormat.table, file=None).is_default
    if plain and output.file and output.file.suffix.lower() == ".md":
        _refuse_inputs(output.file, gate.comparison)
        with os_errors("write", output.file), atomically(output.file) as scratch:
            scratch.write_text(gate.markdown(), "utf-8")
    elif plain and not output.file and output.format == OutputFormat.markdown:
        write(gate.markdown())
    else:
        _answer(gate.comparison, "check", gate.table, comparison_columns, output)
        say(*gate.remarks())
    if output.is_default:
        show(gate.outcome())
    else:
        say(gate.outcome().plain)


def _answer(
    comparison: Comparison,
    view: str,
    table: pl.DataFrame,
    columns: Callable[[pl.DataFrame], Sequence[Column]],
    output: Output,
) -> None:
    if output.file:
        _refuse_inputs(output.file, comparison)
    answer(view, table, columns, comparison.new.study, comparison.new.selection, output)
    serious = [one for one in comparison.base.study.profile.diagnostics if one.severity != "info"]
    if serious and not same_profile(comparison.base, comparison.new):
        say(f"{serious[0].severity} in the baseline: {serious[0].message}")


def _refuse_inputs(path: Path, comparison: Comparison) -> None:
    would_overwrite(path, [comparison.base.study, comparison.new.study])
