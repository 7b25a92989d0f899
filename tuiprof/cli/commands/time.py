"""Where the time went: `breakdown`, `gaps`, `timeline` and `ranks`."""

from typing import Annotated

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups
from tuiprof.cli.terminal import say
from tuiprof.model.errors import TuiprofError

commands = typer.Typer()


@commands.command(epilog="Example: tuiprof breakdown out/ --exclude-range warmup --by gpu")
@with_option_groups
def breakdown(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    by: Annotated[str, typer.Option(help="Group by category or gpu.")] = "category",
) -> None:
    """Split GPU time into kernels, copies, communication and idling."""
    from tuiprof.analysis.time.breakdown import breakdown
    from tuiprof.analysis.time.caveats import caveats, unrecorded
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import open_selected
    from tuiprof.report.time import breakdown_columns

    study, selection = open_selected(paths, reading, selecting)
    answer("breakdown", breakdown(study, selection, by), breakdown_columns, study, selection, output)
    say(*caveats(study, selection, advise=True), *unrecorded(study, selection))


@commands.command(epilog="Example: tuiprof gaps out/ --top 10")
@with_option_groups
def gaps(paths: Paths, reading: Reading, selecting: Selecting, output: Output) -> None:
    """List the times when a GPU was idle, with the host call that ran during each."""
    from tuiprof.analysis.time.caveats import caveats, unrecorded
    from tuiprof.analysis.time.gaps import gaps
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import open_selected
    from tuiprof.report.time import gap_columns

    study, selection = open_selected(paths, reading, selecting)
    answer("gaps", gaps(study, selection), lambda shown: gap_columns(study, shown), study, selection, output)
    say(*caveats(study, selection, advise=True), *unrecorded(study, selection))


@commands.command(epilog="Example: tuiprof timeline out/ --range decode --chart")
@with_option_groups
def timeline(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    process: Annotated[str | None, typer.Option(metavar="RUN:RANK", help="Only this process.")] = None,
    between: Annotated[str | None, typer.Option(metavar="START-END", help="Only these times, in ns.")] = None,
    host: Annotated[bool, typer.Option("--host", help="Also list host API calls and operators.")] = False,
    chart: Annotated[bool, typer.Option("--chart", help="Draw the lanes instead of listing the events.")] = False,
) -> None:
    """List kernels, copies and marker ranges in order of time, or draw them."""
    from tuiprof.analysis.time.caveats import caveats
    from tuiprof.analysis.time.timeline import events, find_process, processes
    from tuiprof.cli.answer import answer, show
    from tuiprof.cli.request import open_selected
    from tuiprof.report.time import event_columns
    from tuiprof.report.timeline import Charts

    window = _window(between) if between else None
    if chart and not output.is_default:
        raise TuiprofError("draw the chart", "it is no table", "Leave out either --chart or the output options.")
    study, selection = open_selected(paths, reading, selecting)
    only = find_process(study, selection, process) if process else None
    if chart:
        show(Charts(study, selection, [only] if only else processes(study, selection), window))
    else:
        table = events(study, selection, only, window, host)
        answer("timeline", table, lambda shown: event_columns(study, shown), study, selection, output)
    say(*caveats(study, selection, advise=True))


@commands.command(epilog="Example: tuiprof ranks job/ --exclude-range warmup")
@with_option_groups
def ranks(paths: Paths, reading: Reading, selecting: Selecting, output: Output) -> None:
    """Set each rank's kernel time against the median, and name the stragglers."""
    from tuiprof.analysis.ranks import ranks
    from tuiprof.analysis.ranks.absent import absence_notes
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import open_selected
    from tuiprof.report.ranks import rank_columns

    study, selection = open_selected(paths, reading, selecting)
    answer("ranks", ranks(study, selection), rank_columns, study, selection, output)
    say(*(f"warning: {note}." for note in absence_notes(study.whole.profile)))


def _window(text: str) -> tuple[int, int]:
    from tuiprof.model.selection import parse_spans

    window, *more = parse_spans(text)
    if more or window[0] == window[1]:
        raise TuiprofError("use --between", f"'{text}' is not one stretch of time", "Write it like 1000-2500.")
    return window
