"""The explorer, on the user's profile or on the bundled sample."""

import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuiprof.cli.options import Output, Paths, Reading, Selecting, with_option_groups
from tuiprof.model.errors import TuiprofError, os_errors

if TYPE_CHECKING:
    from tuiprof.tui.app import Launch

commands = typer.Typer()
ThemeName = Annotated[
    str | None, typer.Option("--theme", metavar="NAME", help="dark, light, high-contrast, ascii or your own.")
]


@commands.command(epilog="Example: tuiprof workloads/new --baseline workloads/old")
@with_option_groups
def explore(
    paths: Paths,
    reading: Reading,
    selecting: Selecting,
    output: Output,
    baseline: Annotated[Path | None, typer.Option(metavar="PATH", help="A profile to compare with.")] = None,
    theme: ThemeName = None,
) -> None:
    """Open the explorer; `tuiprof PATH...` does the same. Without a terminal, print its first table."""
    _explore(paths, reading, selecting, output, baseline, theme)


class Sample(StrEnum):
    demo = "demo"
    tuned = "tuned"
    job = "job"


@commands.command(epilog='Examples:\n\ntuiprof demo tuned\n\ntuiprof findings "$(tuiprof demo --path)"')
@with_option_groups
def demo(
    reading: Reading,
    selecting: Selecting,
    output: Output,
    sample: Annotated[
        Sample, typer.Argument(help="`tuned` has `demo` as its baseline; `job` has 16 ranks.")
    ] = Sample.demo,
    path: Annotated[bool, typer.Option("--path", help="Print the sample's folder instead.")] = False,
    theme: ThemeName = None,
) -> None:
    """Open the explorer on a bundled, synthetic profile."""
    from tuiprof.model.files import bundled

    samples = bundled("sample_traces")
    if path:
        print(samples / sample)
    else:
        baseline = samples / Sample.demo if sample == Sample.tuned else None
        _explore([samples / sample], reading, selecting, output, baseline, theme, f"{sample} (synthetic)")


def _explore(
    paths: Sequence[Path],
    reading: Reading,
    selecting: Selecting,
    output: Output,
    baseline: Path | None,
    theme: str | None,
    title: str = "",
) -> None:
    for path in (*paths, *filter(None, [baseline])):
        with os_errors("open", path, "Check the path; `tuiprof --help` lists the commands."):
            path.stat()
    if sys.stdin.isatty() and sys.stdout.isatty() and output.is_default:
        _run(launch_of(paths, reading, selecting, baseline, theme, title))
    elif baseline:
        from tuiprof.analysis.compare.comparison import compare
        from tuiprof.analysis.compare.sides import Side
        from tuiprof.cli.compare_answers import print_comparison
        from tuiprof.cli.request import open_selected

        base, new = open_selected([baseline], reading, Selecting()), open_selected(paths, reading, selecting)
        print_comparison(compare(Side(*base), Side(*new)), output)
    else:
        from tuiprof.cli.commands.overview import print_kernels

        print_kernels(paths, reading, selecting, output)


def launch_of(
    paths: Sequence[Path],
    reading: Reading,
    selecting: Selecting,
    baseline: Path | None = None,
    theme: str | None = None,
    title: str = "",
) -> "Launch":
    from tuiprof.model.settings import load_settings
    from tuiprof.tui.app import Launch

    if TYPE_CHECKING:
        from tuiprof.tui.view import Context

    def load() -> "Context":
        from tuiprof.cli.request import open_study, selection_of
        from tuiprof.model.selection import Selection
        from tuiprof.tui.view import Baseline, Context

        selection = selection_of(selecting)
        earlier = Baseline(open_study([baseline], reading), Selection(), _name(baseline)) if baseline else None
        return Context(open_study(paths, reading), selection, earlier)

    words = [str(path) if not str(path).startswith("-") else f"./{path}" for path in paths]
    return Launch(title or " ".join(map(_name, paths)), load, [*words, *reading.arguments()], load_settings(), theme)


def _name(path: Path) -> str:
    return "/".join(path.absolute().parts[-2:])


def _run(launch: "Launch") -> None:
    from tuiprof.cli.terminal import OUR_BUG, OUR_BUG_MESSAGE, exit_at_once, say
    from tuiprof.model.deferred import deferred_work_is_running
    from tuiprof.tui.app import TuiprofApp
    from tuiprof.tui.background import work_is_running

    app = TuiprofApp(launch)
    failure: TuiprofError | None = app.run()
    if failure:
        raise failure
    status = OUR_BUG if app.return_code else 0
    if status:
        say(OUR_BUG_MESSAGE)
    if work_is_running() or deferred_work_is_running():
        sys.stdout.flush()
        exit_at_once(status)
    raise typer.Exit(status)
