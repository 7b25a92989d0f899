"""The `metrics` command."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tuiprof.cli.options import Output, Reading, Selecting, with_option_groups
from tuiprof.cli.terminal import say
from tuiprof.model.errors import TuiprofError

commands = typer.Typer()


class Per(StrEnum):
    kernel = "kernel"
    wave = "wave"
    cycle = "cycle"
    second = "second"


@commands.command(epilog="Example: tuiprof metrics out/ --kernel gemm --explain l2_hit_rate")
@with_option_groups
def metrics(
    reading: Reading,
    selecting: Selecting,
    output: Output,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Profile folders or files.", show_default=False, readable=False)
    ] = None,
    per: Annotated[Per, typer.Option(help="What counts are divided by.", case_sensitive=False)] = Per.kernel,
    explain: Annotated[str | None, typer.Option(metavar="ID", help="Show where a metric's value comes from.")] = None,
    reference: Annotated[bool, typer.Option("--list", help="Describe the catalogue. Needs no profile.")] = False,
    counters: Annotated[bool, typer.Option("--counters", help="Every raw counter, in place of the metrics.")] = False,
    everything: Annotated[
        bool | None,
        typer.Option("--all/--collected", help="Keep metrics that were not collected. Only a table leaves them out."),
    ] = None,
) -> None:
    """Compute metrics over the selected dispatches."""
    if reference:
        _print_reference(paths or (), reading, output)
        return
    if not paths:
        raise TuiprofError("compute metrics", "no profile was given", "Name a folder or file, or use --list.")

    from tuiprof.analysis.metrics import metrics
    from tuiprof.analysis.metrics.explain import explain as facts_about
    from tuiprof.analysis.metrics.listing import misspellings
    from tuiprof.cli.answer import answer, show
    from tuiprof.cli.request import open_selected
    from tuiprof.report.explanation import explanation
    from tuiprof.report.metrics import folded_note, how_to_collect, metric_columns

    study, selection = open_selected(paths, reading, selecting)
    if explain is not None:
        facts = facts_about(study, selection, explain, per.value)
        if output.for_people:
            show(explanation(facts, wrap_commands=False))
        else:
            answer("explanation", facts, lambda _: (), study, selection, output)
    else:
        table = metrics(study, selection, per.value, counters)
        fold = output.for_people if everything is None else not everything
        shown = table.filter("collected") if fold else table
        answer("metrics", shown, metric_columns, study, selection, output, sections="section")
        if shown.height < table.height:
            say(f"{folded_note(table)}. --all shows them, and --explain ID says what one needs.")
        if borrowing := int(table["multiplexed"].sum()):
            say(f"{borrowing:,} of the values rest on multiplexed counters, which only some launches read.")
        if not study.profile.counters:
            say(how_to_collect(study, "This profile has no counters. Collect them with: "))
    say(*misspellings(study))


def _print_reference(paths: Sequence[Path], reading: Reading, output: Output) -> None:
    from tuiprof.analysis.metrics.listing import reference
    from tuiprof.analysis.study import Study
    from tuiprof.catalog.load import load_catalog
    from tuiprof.cli.answer import answer, arranged, show
    from tuiprof.cli.request import open_study, specs_of
    from tuiprof.model.profile import Profile
    from tuiprof.model.selection import Selection
    from tuiprof.report.columns import columns
    from tuiprof.report.explanation import reference_text

    if paths:
        study = open_study(paths, reading)
    else:
        study = Study(Profile(), load_catalog(reading.metrics_file or ()), specs=specs_of(reading))
    is_known = paths or "gpu_arch" in study.specs
    table = reference(study.catalog, study.scope.archs if is_known else ())
    if output.for_people and not (output.columns or output.sort):
        show(reference_text(arranged(table, output)))
    else:
        answer("reference", table, lambda shown: columns(shown, "id name unit description"), study, Selection(), output)
