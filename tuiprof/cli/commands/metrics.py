"""The `metrics` command."""

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups

commands = typer.Typer()


@commands.command(epilog="Example: tuiprof metrics out/ --kernel gemm")
@with_option_groups
def metrics(paths: Paths, reading: Reading, selecting: Selecting, output: Output) -> None:
    """Compute metrics over the selected dispatches."""
    from tuiprof.analysis.metrics import metrics
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import open_study, selection_of
    from tuiprof.report.metrics import metric_columns

    study, selection = open_study(paths, reading), selection_of(selecting)
    answer("metrics", metrics(study, selection), metric_columns, study, selection, output, sections="section")
