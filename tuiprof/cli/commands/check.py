"""The `check` command."""

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuiprof.cli.commands.compare import Matches, matches_of
from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups
from tuiprof.cli.terminal import say
from tuiprof.model.errors import TuiprofError
from tuiprof.model.selection import Selection

if TYPE_CHECKING:
    from tuiprof.analysis.study import Study

commands = typer.Typer()
FAILED = 1
_EXAMPLES = 3
_MAX_SLOWDOWN, _MIN_SHARE = 10, 1


class FailOn(StrEnum):
    warning = "warning"
    error = "error"
    never = "never"


def _percentage(text: str) -> float:
    value = float(text.removesuffix("%"))
    if not 0 <= value < math.inf:
        raise typer.BadParameter("it must be a percentage, 0 or more")
    return value


def _percent_option(help: str, default: float) -> object:
    return typer.Option(metavar="PERCENT", help=help, parser=_percentage, show_default=str(default))


@commands.command(epilog="Example: tuiprof check out/ --fail-on warning --ignore duration-outlier")
@with_option_groups
def check(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    fail_on: Annotated[
        FailOn, typer.Option(help="The mildest warning that fails.", case_sensitive=False)
    ] = FailOn.error,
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
    from tuiprof.cli.request import open_study, selection_of

    study, selection = open_study(paths, reading), selection_of(selecting)
    if baseline:
        limits = (
            _MAX_SLOWDOWN if max_slowdown is None else max_slowdown,
            _MIN_SHARE if min_share is None else min_share,
        )
        failed = _check_speed(open_study([baseline], reading), study, selection, match, limits, fail_on, output)
    else:
        failed = _check_soundness(study, selection, fail_on, output)
    if failed:
        raise typer.Exit(FAILED)


def _check_soundness(study: "Study", selection: Selection, fail_on: FailOn, output: Output) -> bool:
    from tuiprof.analysis.selecting import selected
    from tuiprof.analysis.warnings import warnings
    from tuiprof.analysis.warnings.check import check
    from tuiprof.cli.answer import answer, show
    from tuiprof.report.check import verdict
    from tuiprof.report.warnings import summary_columns, warnings_report

    checked = selected(study, selection, ["row"]).height
    if study.dispatch_count and not checked:  # or a typo would pass for ever
        raise TuiprofError("check", f"the selection ({selection.describe()}) has no dispatch", "Widen it.")
    results, found = check(study, selection, fail_on.value), warnings(study, selection)
    outcome = verdict(results, found, checked, fail_on)
    if output.is_default:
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
    selection: Selection,
    match: list[str] | None,
    limits: tuple[float, float],
    fail_on: FailOn,
    output: Output,
) -> bool:
    from tuiprof.analysis.compare.comparison import compare
    from tuiprof.analysis.compare.sides import Side
    from tuiprof.analysis.compare.slowdowns import slowdowns
    from tuiprof.analysis.warnings import warnings
    from tuiprof.analysis.warnings.check import check
    from tuiprof.cli.compare_answers import print_gate
    from tuiprof.report.check import Gate, verdict

    comparison = compare(Side(base, Selection()), Side(study, selection), matches_of(match))
    table = slowdowns(comparison, *limits)
    results, found = check(study, selection, fail_on.value), warnings(study, selection)
    soundness = verdict(results, found, 0, fail_on) if found.height else None
    gate = Gate(comparison, table, *limits, soundness, unsound=bool(results["failed"].any()))
    print_gate(gate, output)
    return gate.failed
