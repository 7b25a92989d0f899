"""`tuiprof cache`."""

import typer

from tuiprof.cli.terminal import write
from tuiprof.environment.cache_folder import Stored, cache_folder, discard, size_limit, stored
from tuiprof.model.errors import TuiprofError
from tuiprof.model.units import counted, plain

commands = typer.Typer(help="Show or empty the cache.", no_args_is_help=True, epilog="Example: tuiprof cache info")


@commands.command(epilog="Example: TUIPROF_CACHE_DIR=/scratch/cache tuiprof cache info")
def info() -> None:
    """Show where the cache is, and its size."""
    entries = stored()
    size = f"{_megabytes(sum(entry.size for entry in entries))} of at most {_megabytes(size_limit())}"
    write(f"Folder  {plain(cache_folder())}\nHolds   {_ranks(entries)}\nSize    {size}\n")


@commands.command(epilog="Example: tuiprof cache clear")
def clear() -> None:
    """Empty the cache. Profiles are read again when needed."""
    entries = stored()
    ranks = _ranks(entries)
    for entry in entries:
        discard(entry.folder)
    if left := [entry for entry in entries if entry.folder.exists()]:
        raise TuiprofError("remove", "it is in use or read-only", "Check its permissions.", left[0].folder)
    write(f"Removed {ranks}, {_megabytes(sum(entry.size for entry in entries))}\n")


def _ranks(entries: list[Stored]) -> str:
    return counted(sum(entry.is_rank for entry in entries), "rank")


def _megabytes(size: int) -> str:
    return f"{size / 10**6:,.1f} MB"
