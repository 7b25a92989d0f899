"""The commands that say what limits a kernel."""

import typer

from tuiprof.cli.options import Output, OutputFormat, Paths, Reading, Selecting, with_option_groups

commands = typer.Typer()


@commands.command(epilog="Example: tuiprof findings out/ --kernel gemm")
@with_option_groups
def findings(paths: Paths, reading: Reading, selecting: Selecting, output: Output) -> None:
    """Say what limits each kernel, with the evidence and one thing to try."""
    from tuiprof.analysis.arrange import Arrangement, arrange
    from tuiprof.analysis.findings import findings, findings_left_out
    from tuiprof.cli.answer import answer, show
    from tuiprof.cli.request import open_study, selection_of
    from tuiprof.cli.terminal import say
    from tuiprof.report.findings import finding_columns, findings_in_full, no_findings

    study, selection = open_study(paths, reading), selection_of(selecting)
    table = findings(study, selection)
    if not _for_people(output):
        answer("findings", table, finding_columns, study, selection, output)
    elif (shown := arrange(table, Arrangement(output.search, output.sort, output.reverse, top=output.top))).height:
        show(findings_in_full(shown))
    elif table.height and output.search:
        say(f"Nothing matches: {output.search}.")
    if note := findings_left_out(study, selection) if table.height else no_findings(study, selection):
        say(note)


def _for_people(output: Output) -> bool:
    return output.format == OutputFormat.table and not output.file and not output.columns
