"""The `warnings` command."""

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups

commands = typer.Typer()


@commands.command(epilog="Example: tuiprof warnings out/ --kernel gemm")
@with_option_groups
def warnings(paths: Paths, reading: Reading, selecting: Selecting, output: Output) -> None:
    """List what makes numbers doubtful."""
    from tuiprof.analysis.warnings import warnings
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import open_study, selection_of
    from tuiprof.report.warnings import warning_columns

    study, selection = open_study(paths, reading), selection_of(selecting)
    answer("warnings", warnings(study, selection), warning_columns, study, selection, output)
