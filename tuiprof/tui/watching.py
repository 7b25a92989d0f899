"""Tells whether a profile's files have changed, with few enough calls for a shared file system."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from tuiprof.analysis.study import Study

_MOST_FILES, _MOST_FOLDERS = 64, 16
_NO_PROFILES = (".md", ".html", ".log", ".tmp", "~")
Stamp = frozenset[tuple[object, ...]]


def stamp(study: Study) -> Stamp:
    """The sizes and times of the files that were read, and the names in their folders. Of a job, a sample."""
    profile = study.whole.profile
    used = [Path(file.path) for file in profile.files if file.used]
    files = used[:: len(used) // _MOST_FILES + 1]
    found: set[tuple[object, ...]] = set()
    for path in files:
        with suppress(OSError):
            status = path.stat()
            found.add((path, status.st_size, status.st_mtime_ns))
    given = list(map(Path, profile.sources))
    inner = (path.parent for path in files if path not in given)
    for folder in list(dict.fromkeys([*given, *inner]))[:_MOST_FOLDERS]:
        with suppress(OSError):
            found |= {(one,) for one in folder.iterdir() if one.name[0] != "." and not one.name.endswith(_NO_PROFILES)}
    return frozenset(found)
