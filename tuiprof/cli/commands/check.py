"""The `check` command."""

from enum import StrEnum
from typing import Annotated

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups

FAILED = 1
_EXAMPLES = 3


class FailOn(StrEnum):
    warning = "warning"
    error = "error"


def wants_report(output: Output) -> bool:
    """Any option that arranges or formats rows asks for the table instead."""
    return output == Output()


@with_option_groups
def check(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    fail_on: Annotated[FailOn, typer.Option(help="The mildest severity that fails.")] = FailOn.error,
) -> None:
    """Report doubtful measurements, and exit with 1 if they are grave."""
    from tuiprof.analysis.check import check
    from tuiprof.analysis.selecting import selected
    from tuiprof.analysis.warnings import warnings
    from tuiprof.cli.answer import answer, show
    from tuiprof.cli.request import open_study, selection_of
    from tuiprof.cli.terminal import say
    from tuiprof.model.errors import TuiprofError
    from tuiprof.report.check import verdict
    from tuiprof.report.warnings import summary_columns, warnings_report

    study, selection = open_study(paths, reading), selection_of(selecting)
    dispatches = selected(study, selection, ["row"]).height
    if study.dispatch_count and not dispatches:  # a mistyped kernel must not pass for ever
        raise TuiprofError("check", f"no dispatch matches {selection.describe()}", "Widen the selection.")
    results, found = check(study, selection, fail_on.value), warnings(study, selection)
    outcome = verdict(results, found, dispatches, fail_on)
    if wants_report(output):
        if results.height:
            show(warnings_report(results, found, _EXAMPLES))
            show("")
        show(outcome)
    else:
        answer("check", results, summary_columns, study, selection, output)
        say(outcome.plain)
    if results["failed"].any():
        raise typer.Exit(FAILED)
