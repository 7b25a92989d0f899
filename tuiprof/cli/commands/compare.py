"""The `compare` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuiprof.cli.options import Output, Reading, Selecting, Texts, with_option_groups
from tuiprof.model.errors import TuiprofError, suggestion

if TYPE_CHECKING:
    from tuiprof.analysis.compare.comparison import Comparison

commands = typer.Typer()
Matches = Annotated[
    Texts, typer.Option("--match", metavar="OLD=NEW", help="Pair a renamed kernel. OLD= or =NEW leaves one unpaired.")
]


@commands.command(epilog="Example: tuiprof compare before/ after/ --match gemm=gemm_tiled --metrics")
@with_option_groups
def compare(
    paths: Annotated[
        list[Path], typer.Argument(metavar="BASE NEW", help="Two profiles.", show_default=False, readable=False)
    ],
    reading: Reading,
    selecting: Selecting,
    output: Output,
    match: Matches = None,
    by: Annotated[str, typer.Option(help="Pair by kernel, or by operator.")] = "kernel",
    metrics: Annotated[bool, typer.Option("--metrics", help="Show what changed within one pair.")] = False,
    pair: Annotated[
        str | None, typer.Option(metavar="NAME", help="That pair. By default, the one whose time moved most.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="OPTIONS", help="Compare within one profile: the baseline's selection, as '--rank 0'."),
    ] = None,
) -> None:
    """Set two profiles side by side, and say which kernels became faster or slower."""
    if against is None and len(paths) < 2:
        raise TuiprofError("compare", "only one profile is given", "Give BASE and NEW, or use --against.")
    from tuiprof.analysis.compare.comparison import compare
    from tuiprof.analysis.compare.sides import Side
    from tuiprof.cli.compare_answers import print_changes, print_comparison
    from tuiprof.cli.request import open_study, selection_of
    from tuiprof.model.selection import Selection

    if against is None:
        base, study = Side(open_study(paths[:1], reading), Selection()), open_study(paths[1:], reading)
    else:
        earlier, study = selection_of(_parsed(against)), open_study(paths, reading)
        base = Side(study, earlier)
    selection = selection_of(selecting)
    comparison = compare(base, Side(study, selection), matches_of(match), by)
    if comparison.table.is_empty() and not selection:
        raise TuiprofError("compare", "neither side has a kernel", "Check the paths.")
    if metrics or pair:
        print_changes(comparison, _chosen(comparison, pair), output)
    else:
        print_comparison(comparison, output)


def matches_of(texts: Texts) -> list[tuple[str, str]]:
    for text in texts or ():
        if "=" not in text or not text.strip("= "):
            raise TuiprofError("use --match", f"'{text}' is not OLD=NEW", "Write it like --match gemm=gemm_tiled.")
    return [(old.strip(), new.strip()) for old, _, new in (text.partition("=") for text in texts or ())]


def _parsed(options: str) -> Selecting:
    found: list[Selecting] = []
    parser = typer.Typer(add_completion=False)

    @parser.command(add_help_option=False)
    @with_option_groups
    def collect(selecting: Selecting) -> None:
        found.append(selecting)

    try:
        parser(shlex.split(options), standalone_mode=False)
    except (ValueError, typer.TyperException) as error:
        raise TuiprofError("use --against", str(error), "Give selection options, as in '--rank 0'.") from error
    return found[0]


def _chosen(comparison: "Comparison", name: str | None) -> str:
    rows = comparison.table.drop_nulls("paired_by").select("short_name", "kernel").rows()
    if not rows:
        raise TuiprofError("compare metrics", "no kernel is on both sides", "Pair two with --match OLD=NEW.")
    exact = [label for label, kernel in rows if name in (label, kernel)]
    found = exact or [label for label, kernel in rows if (name or "").casefold() in kernel.casefold()]
    if not found:
        advice = suggestion(name or "", dict(rows), "Without --metrics, the pairs are listed.")
        raise TuiprofError("compare metrics", f"there is no pair '{name}'", advice)
    return str(found[0])
