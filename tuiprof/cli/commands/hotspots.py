"""The `hotspots` command."""

from typing import Annotated

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups

commands = typer.Typer()


@commands.command(epilog="Example: tuiprof hotspots out/ --kernel gemm")
@with_option_groups
def hotspots(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    by: Annotated[str, typer.Option(help="Group by instruction, line, opcode, kernel or stall.")] = "instruction",
) -> None:
    """Show where the PC samples fell."""
    from tuiprof.analysis.hotspots import hotspots
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import open_study, selection_of
    from tuiprof.report.hotspots import hotspot_columns

    study, selection = open_study(paths, reading), selection_of(selecting)
    answer("hotspots", hotspots(study, selection, by), hotspot_columns, study, selection, output)
