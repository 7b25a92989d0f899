"""`tuiprof cache`."""

import typer

from tuiprof.cli.terminal import write
from tuiprof.model.cache_space import cache_folder, discard, size_limit, stored
from tuiprof.model.errors import TuiprofError
from tuiprof.model.units import counted, plain

commands = typer.Typer(help="Show or empty the cache.", no_args_is_help=True, epilog="Example: tuiprof cache info")


@commands.command(epilog="Example: TUIPROF_CACHE_DIR=/scratch/cache tuiprof cache info")
def info() -> None:
    """Show where the cache is, and how full."""
    entries = stored()
    size = f"{_megabytes(sum(entry.size for entry in entries))} of at most {_megabytes(size_limit())}"
    write(f"Folder  {plain(cache_folder())}\nHolds   {counted(len(entries), 'rank')}\nSize    {size}\n")


@commands.command(epilog="Example: tuiprof cache clear")
def clear() -> None:
    """Empty the cache. It holds nothing that cannot be read again."""
    entries = stored()
    for entry in entries:
        discard(entry.folder)
    if left := [entry for entry in entries if entry.folder.exists()]:
        raise TuiprofError("remove", "it is in use or read-only", "Check its permissions.", left[0].folder)
    write(f"Removed {counted(len(entries), 'rank')}, {_megabytes(sum(entry.size for entry in entries))}\n")


def _megabytes(size: int) -> str:
    return f"{size / 10**6:,.1f} MB"
