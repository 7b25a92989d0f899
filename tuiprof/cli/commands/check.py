"""The `check` command."""

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuiprof.cli.commands.compare import Matches, matches_of
from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups
from tuiprof.model.errors import TuiprofError

if TYPE_CHECKING:
    from tuiprof.analysis.study import Study
    from tuiprof.model.selection import Selection

FAILED = 1
_EXAMPLES = 3
_MAX_SLOWDOWN, _MIN_SHARE = 10, 1


class FailOn(StrEnum):
    warning = "warning"
    error = "error"


def wants_report(output: Output) -> bool:
    """Any option that arranges or formats rows asks for the table instead."""
    return output == Output()


def _percentage(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value < math.inf:
        raise typer.BadParameter("it must be a percentage, 0 or more")
    return value


def _percent_option(help: str, default: float) -> object:
    return typer.Option(metavar="PERCENT", help=help, parser=_percentage, show_default=str(default))


@with_option_groups
def check(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    fail_on: Annotated[
        FailOn | None, typer.Option(help="The mildest severity that fails.", show_default="error; none with --baseline")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Fail if kernels are slower than in this one.", readable=False)
    ] = None,
    max_slowdown: Annotated[float | None, _percent_option("The slowdown that is allowed.", _MAX_SLOWDOWN)] = None,
    min_share: Annotated[float | None, _percent_option("Skip kernels with less of the time.", _MIN_SHARE)] = None,
    match: Matches = None,
) -> None:
    """Exit with 1 if measurements are gravely doubtful, or if kernels are slower than in a baseline."""
    if baseline is None and (max_slowdown, min_share, match or None) != (None, None, None):
        raise TuiprofError("check for slowdowns", "there is no baseline", "Add --baseline BASE.")
    from tuiprof.analysis.selecting import selected
    from tuiprof.cli.request import open_study, selection_of

    study, selection = open_study(paths, reading), selection_of(selecting)
    if baseline:
        limits = (
            _MAX_SLOWDOWN if max_slowdown is None else max_slowdown,
            _MIN_SHARE if min_share is None else min_share,
        )
        failed = _check_speed(open_study([baseline], reading), study, selection, match, limits, fail_on, output)
    elif study.dispatch_count and selected(study, selection, ["row"]).is_empty():  # or a typo would pass for ever
        raise TuiprofError("check", f"no dispatch matches {selection.describe()}", "Widen the selection.")
    else:
        failed = _check_soundness(study, selection, fail_on or FailOn.error, output)
    if failed:
        raise typer.Exit(FAILED)


def _check_soundness(study: "Study", selection: "Selection", fail_on: FailOn, output: Output) -> bool:
    from tuiprof.analysis.selecting import selected
    from tuiprof.analysis.warnings import warnings
    from tuiprof.analysis.warnings.check import check
    from tuiprof.cli.answer import answer, show
    from tuiprof.cli.terminal import say
    from tuiprof.report.check import verdict
    from tuiprof.report.warnings import summary_columns, warnings_report

    results, found = check(study, selection, fail_on.value), warnings(study, selection)
    outcome = verdict(results, found, selected(study, selection, ["row"]).height, fail_on)
    if wants_report(output):
        if results.height:
            show(warnings_report(results, found, _EXAMPLES))
            show("")
        show(outcome)
    else:
        answer("check", results, summary_columns, study, selection, output)
        say(outcome.plain)
    return bool(results["failed"].any())


def _check_speed(
    base: "Study",
    study: "Study",
    selection: "Selection",
    match: list[str] | None,
    limits: tuple[float, float],
    fail_on: FailOn | None,
    output: Output,
) -> bool:
    from dataclasses import replace

    from tuiprof.analysis.compare.comparison import compare
    from tuiprof.analysis.compare.sides import Side
    from tuiprof.analysis.compare.slowdowns import slowdowns
    from tuiprof.analysis.warnings import warnings
    from tuiprof.analysis.warnings.check import check
    from tuiprof.cli.compare_answers import print_gate
    from tuiprof.model.selection import Selection
    from tuiprof.report.check import Gate, verdict

    comparison = compare(Side(base, Selection()), Side(study, selection), matches_of(match))
    gate = Gate(comparison, slowdowns(comparison, *limits), *limits)
    if fail_on:
        results = check(study, selection, fail_on.value)
        soundness = verdict(results, warnings(study, selection), 0, fail_on)
        gate = replace(gate, soundness=soundness, unsound=bool(results["failed"].any()))
    print_gate(gate, output)
    return gate.failed
