"""What the profile holds: `info`, `kernels` and `dispatches`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, Texts, with_option_groups
from tuiprof.cli.terminal import say

commands = typer.Typer()
MetricIds = Annotated[Texts, typer.Option("--metric", "-m", metavar="ID", help="Add a metric as a column, or `all`.")]


@commands.command(epilog="Example: tuiprof info workloads/app")
@with_option_groups
def info(paths: Paths, reading: Reading, selecting: Selecting, output: Output) -> None:
    """Show what was found: files, devices, passes and counters."""
    from tuiprof.analysis.info import info
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import open_study, selection_of
    from tuiprof.report.info import info_columns

    study = open_study(paths, reading)
    answer("info", info(study), info_columns, study, selection_of(selecting), output, sections="kind")


@commands.command(epilog="Example: tuiprof kernels out/ --top 10 --metric l2_hit_rate")
@with_option_groups
def kernels(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    by: Annotated[str, typer.Option(help="Group by kernel, shape, rank, gpu, operator or range.")] = "kernel",
    metric: MetricIds = None,
    bound: Annotated[bool, typer.Option("--bound", help="Add the unit of the GPU that limits each kernel.")] = False,
) -> None:
    """Rank kernels by the time that they took."""
    print_kernels(paths, reading, selecting, output, by, metric, bound)


def print_kernels(
    paths: Sequence[Path],
    reading: Reading,
    selecting: Selecting,
    output: Output,
    by: str = "kernel",
    metric: Texts = None,
    bound: bool = False,
) -> None:
    from tuiprof.analysis.jobs import in_outline
    from tuiprof.analysis.kernels import kernels
    from tuiprof.analysis.time.ranges import COLLECT_MARKERS, markers
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import metrics_named, open_selected
    from tuiprof.report.kernels import kernel_columns

    study, selection = open_selected(paths, reading, selecting)
    ids = metrics_named(study, metric, output)
    bound = bound or "bound" in (output.sort, *output.fields)
    sums_will_do = by in ("kernel", "rank") and not ids and not bound
    study = in_outline(study, selection) if sums_will_do else study
    table = kernels(study, selection, by, ids, bound)
    answer("kernels", table, lambda shown: kernel_columns(study, shown, ids), study, selection, output)
    if by == "range" and markers(study).is_empty():
        say(f"This profile has no marker ranges. {COLLECT_MARKERS}")
    if study.is_outline:
        say("This is from the ranks' summaries, which have no medians or warnings. --rank R reads a rank in full.")


@commands.command(epilog="Example: tuiprof dispatches out/ --kernel gemm --counters -o gemm.parquet")
@with_option_groups
def dispatches(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    counters: Annotated[
        bool, typer.Option("--counters", help="Add every counter. Such a .parquet file opens again.")
    ] = False,
    metric: MetricIds = None,
) -> None:
    """List every kernel launch."""
    from tuiprof.analysis.dispatches import dispatches
    from tuiprof.cli.answer import answer
    from tuiprof.cli.request import metrics_named, open_selected
    from tuiprof.report.tables import dispatch_columns

    study, selection = open_selected(paths, reading, selecting)
    ids = metrics_named(study, metric, output)
    table = dispatches(study, selection, counters, ids)
    extras = list(dict.fromkeys([*ids, *(study.profile.counters if counters else ())]))
    answer("dispatches", table, lambda shown: dispatch_columns(study, shown, extras), study, selection, output)
