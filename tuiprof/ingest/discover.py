"""Finds the files under a path and recognises their formats."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tuiprof.model.errors import TuiprofError, os_errors
from tuiprof.model.profile import SourceFile
from tuiprof.model.progress import checkpoint
from tuiprof.readers import recognise
from tuiprof.readers.base import Format
from tuiprof.readers.probe import Probe

MAX_DEPTH = 12
UNRECOGNISED = "it is in no format that tuiprof knows"
WHAT_OPENS = "Give a profiler's output folder or one of its files; `tuiprof demo` shows an example."


@dataclass(frozen=True)
class Found:
    path: Path
    format: Format
    rank: str | None = None  # as recorded in the file


@dataclass
class Discovery:
    root: Path  # the folder that labels are relative to
    target: Path | None = None  # the file that was asked for, if it was not a folder
    found: list[Found] = field(default_factory=list)
    skipped: list[SourceFile] = field(default_factory=list)
    failures: list[TuiprofError] = field(default_factory=list)


def natural_key(text: object) -> list[tuple[int, str]]:
    """Sorts pmc_2 before pmc_10."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d{1,18})", str(text))]


def discover(path: Path) -> Discovery:
    """A folder gives all files below it; a file gives those beside it, from which its siblings are picked later."""
    with os_errors("open", path):
        mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        discovery, files = Discovery(path), list(_walk(path))
    elif stat.S_ISREG(mode):
        found = _recognise(path)
        if found.format.role in ("whole", "export"):
            return Discovery(path.parent, path, [found])
        discovery = Discovery(path.parent, path)
        with os_errors("list", path.parent):
            files = [sibling for sibling in path.parent.iterdir() if sibling.is_file()]
    else:
        raise TuiprofError("open", "it is not a regular file or folder", "Save the data to a file first.", path)
    for done, file in enumerate(sorted(files, key=natural_key)):
        checkpoint("Looking at files", done, len(files))
        try:
            discovery.found.append(_recognise(file))
        except TuiprofError as error:
            discovery.skipped.append(SourceFile(str(file), "unknown", False, error.cause))
            if error.cause != UNRECOGNISED:
                discovery.failures.append(error)
    return discovery


def _recognise(path: Path) -> Found:
    probe = Probe(path)
    if not probe.head.strip():
        raise TuiprofError("read", "it is empty", "Check that the profiler finished.", path)
    if format := recognise(probe):
        return Found(path, format, format.rank(probe))
    raise TuiprofError("read", UNRECOGNISED, WHAT_OPENS, path)


def _walk(folder: Path, depth: int = 0) -> Iterator[Path]:
    with os_errors("list", folder), os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    for entry in entries:
        if entry.is_file():
            yield Path(entry.path)
        elif entry.is_dir(follow_symlinks=False) and depth < MAX_DEPTH:
            yield from _walk(Path(entry.path), depth + 1)
