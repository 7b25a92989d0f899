"""The `hotspots` command."""

from pathlib import Path
from typing import Annotated

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups

commands = typer.Typer()

_BY = "instruction, line, call-site, stall, opcode, class, kernel or lanes; address and source give listings."


@commands.command(epilog="Example: tuiprof hotspots out/ --kernel gemm --by line")
@with_option_groups
def hotspots(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    by: Annotated[str, typer.Option(metavar="VIEW", help=f"Group by {_BY}", show_default="instruction")] = "",
    line: Annotated[str | None, typer.Option(metavar="FILE:LINE", help="Only the samples of a source line.")] = None,
    stall: Annotated[str | None, typer.Option(metavar="REASON", help="Only samples stalled for this reason.")] = None,
    opcode: Annotated[str | None, typer.Option(metavar="NAME", help="Only the samples of an opcode.")] = None,
    instruction_class: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Only the samples of a class, such as matrix.")
    ] = None,
    supported: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Check the opcodes against a list of mnemonics.", readable=False),
    ] = None,
) -> None:
    """Show which instructions and source lines take the time, and why they stall."""
    from tuiprof.analysis.hotspots import hotspots
    from tuiprof.analysis.samples.caveats import caveats, why_empty
    from tuiprof.analysis.samples.coverage import coverage_summary, read_supported
    from tuiprof.analysis.samples.focus import Focus
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import open_selected
    from tuiprof.cli.terminal import say
    from tuiprof.report.hotspots import hotspot_columns, reading_aids

    by = by or ("opcode" if supported else "instruction")
    mnemonics = read_supported(supported) if supported else None
    study, selection = open_selected(paths, reading, selecting)
    table = hotspots(study, selection, by, Focus(line, opcode, instruction_class, stall), mnemonics)
    sections = {"address": "short_name", "source": "file"}.get(by)
    sections = sections if sections and not table[sections].has_nulls() else None
    answer("hotspots", table, lambda _: hotspot_columns(table, by), study, selection, output, sections)
    notes = caveats(study, selection, by, table) if table.height else [why_empty(study, selection, by)]
    if table.height and supported:
        notes.insert(0, coverage_summary(table))
    if output.in_usual_columns:
        notes += reading_aids(table, by)
    say(*notes)
