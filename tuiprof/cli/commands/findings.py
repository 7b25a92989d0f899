"""The commands that say what limits a kernel."""

import shutil
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups
from tuiprof.cli.terminal import say

if TYPE_CHECKING:
    import polars as pl
    from rich.text import Text

    from tuiprof.analysis.study import Study
    from tuiprof.model.selection import Selection
    from tuiprof.report.columns import Column

commands = typer.Typer()
_CHART_HEIGHT = 18


@commands.command(epilog="Example: tuiprof findings out/ --kernel gemm")
@with_option_groups
def findings(paths: Paths, reading: Reading, selecting: Selecting, output: Output) -> None:
    """Say what limits each kernel, with the evidence and one thing to try."""
    from tuiprof.analysis.findings import findings, findings_left_out
    from tuiprof.cli.answer import answer, arranged, show
    from tuiprof.cli.request import open_selected
    from tuiprof.report.findings import finding_columns, findings_in_full, no_findings

    study, selection = open_selected(paths, reading, selecting)
    table = findings(study, selection)
    if not output.in_usual_columns:
        answer("findings", table, finding_columns, study, selection, output)
    elif (shown := arranged(table, output)).height:
        show(findings_in_full(shown))
    elif table.height and output.search:
        say(f"Nothing matches: {output.search}.")
    say((findings_left_out if table.height else no_findings)(study, selection))


@commands.command(epilog="Example: tuiprof roofline out/ --precision fp64 --level l2")
@with_option_groups
def roofline(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    precision: Annotated[
        str, typer.Option(help="float (all of them), fp64, fp32, fp16, bf16, fp8, fp4, int8 or int.")
    ] = "float",
    level: Annotated[str, typer.Option(help="The memory whose bytes count: hbm, l2, l1 or lds.")] = "hbm",
    by: Annotated[str, typer.Option(help="A point for each kernel or dispatch.")] = "kernel",
) -> None:
    """Place each kernel on the roofline."""
    from tuiprof.analysis.charts.roofline import roofline, roofline_caveat
    from tuiprof.cli.request import open_selected
    from tuiprof.report.roofline import no_roofline, placed, roofline_chart, roofline_columns

    study, selection = open_selected(paths, reading, selecting)
    precision, level = precision.lower(), level.lower()
    table = roofline(study, selection, precision, level, by.lower())
    first = next(placed(table).iter_rows(named=True), None)
    chart = roofline_chart(table, first, _chart_width(), _CHART_HEIGHT) if first else None
    note = (roofline_caveat if first else no_roofline)(study, selection, precision, level)
    _present(chart, note, "roofline", table, roofline_columns, study, selection, output)


@commands.command(epilog="Example: tuiprof memory out/ --kernel gemm")
@with_option_groups
def memory(paths: Paths, reading: Reading, selecting: Selecting, output: Output) -> None:
    """Show the traffic and hit rates of LDS, L1, L2, the fabric and HBM."""
    from tuiprof.analysis.charts.memory_flow import memory_caveat, memory_flow
    from tuiprof.cli.request import open_selected
    from tuiprof.report.memory_chart import has_traffic, memory_chart, memory_columns, no_traffic

    study, selection = open_selected(paths, reading, selecting)
    table = memory_flow(study, selection)
    chart = memory_chart(table, None, _chart_width()) if has_traffic(table) else None
    note = (memory_caveat if chart else no_traffic)(study, selection)
    _present(chart, note, "memory", table, memory_columns, study, selection, output)


@commands.command(epilog="Example: tuiprof channels out/ --kernel gemm --sort requests --top 5")
@with_option_groups
def channels(paths: Paths, reading: Reading, selecting: Selecting, output: Output) -> None:
    """Show how evenly the channels of the L2 cache are used."""
    from tuiprof.analysis.charts.channels import channels
    from tuiprof.analysis.findings.sound import included_doubts
    from tuiprof.cli.request import open_selected
    from tuiprof.report.channels import channel_chart, channel_columns, no_channels

    study, selection = open_selected(paths, reading, selecting)
    table = channels(study, selection)
    chart = channel_chart(table, None, _chart_width(), _CHART_HEIGHT) if table.height else None
    note = (included_doubts if chart else no_channels)(study, selection)
    _present(chart, note, "channels", table, channel_columns, study, selection, output)


def _present(
    chart: "Text | None",
    note: str,
    view: str,
    table: "pl.DataFrame",
    columns: "Callable[[pl.DataFrame], Sequence[Column]]",
    study: "Study",
    selection: "Selection",
    output: Output,
) -> None:
    """People get the chart above its table, or only why there is none. Scripts always get the table."""
    from tuiprof.cli.answer import answer, show

    if chart and output.in_usual_columns:
        show(chart + "\n")
    if chart or not output.in_usual_columns:
        answer(view, table, columns, study, selection, output)
    say(note)


def _chart_width() -> int:
    return min(shutil.get_terminal_size().columns - 1, 110)
