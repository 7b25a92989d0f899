"""The `warnings` command."""

from enum import StrEnum
from typing import Annotated

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, Texts, items, with_option_groups

commands = typer.Typer()
_SHOWN_FOR_EACH_RULE = 10


class By(StrEnum):
    dispatch = "dispatch"
    rule = "rule"


@commands.command(epilog="Example: tuiprof warnings out/ --rule clock-mismatch")
@with_option_groups
def warnings(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    by: Annotated[By, typer.Option(help="A row for each offending dispatch, or for each rule.")] = By.dispatch,
    rule: Annotated[Texts, typer.Option(metavar="RULE", help="Only this rule's warnings.", show_default=False)] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show the raw values behind each rule's first.")] = False,
) -> None:
    """List what makes numbers doubtful."""
    from tuiprof.analysis.warnings import warnings, warnings_by_rule
    from tuiprof.cli.answer import TABLE_ROWS, answer, show
    from tuiprof.cli.request import open_selected
    from tuiprof.cli.terminal import say
    from tuiprof.report.evidence import Explained
    from tuiprof.report.warnings import NO_WARNINGS, summary_columns, warning_columns, warnings_report

    if explain and not (output.is_default and by == By.dispatch):
        raise typer.BadParameter("it prints a report, so leave out --by and the output options", param_hint="--explain")
    study, selection, rules = *open_selected(paths, reading, selecting), items(rule)
    found = warnings(study, selection, rules)
    if by == By.rule:
        answer("warnings", warnings_by_rule(study, selection, rules), summary_columns, study, selection, output)
    elif not output.is_default:
        answer("warnings", found, warning_columns, study, selection, output)
    elif explain:
        show(Explained(study, found.unique("rule", keep="first", maintain_order=True)))
    elif found.height:
        most = TABLE_ROWS if rules else _SHOWN_FOR_EACH_RULE
        show(warnings_report(warnings_by_rule(study, selection, rules), found, most))
    if found.is_empty() and output.is_default:
        say("No warnings match." if selection or rules else NO_WARNINGS)
