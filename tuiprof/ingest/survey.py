"""Finds the ranks under a path. The cache spares opening every file again to learn what it is."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from tuiprof.ingest.fingerprint import Stamp, digest, settled_stamps, stamp
from tuiprof.ingest.rank_plan import RankPlan
from tuiprof.ingest.records import read_record, write_record
from tuiprof.model.cache_space import SURVEY, make_private
from tuiprof.model.deferred import defer
from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import UNREADABLE, Diagnostic, SourceFile


class Survey(Struct, frozen=True):
    plans: list[RankPlan]
    skipped: list[SourceFile]
    failures: list[Diagnostic]
    stamps: dict[str, Stamp]  # of every file and folder that was looked at


def survey(path: Path, only: tuple[str, ...], cache: Path | None) -> Survey:
    """`only` names the folders in `path` to look at, if not all."""
    path = path.absolute()  # workers and later runs may stand in other folders
    record = cache and cache / digest(path, only, os.path.realpath(path)) / SURVEY
    if record and (known := read_record(record, Survey)):
        with suppress(OSError):
            if all(stamp(Path(name)) == stamped for name, stamped in known.stamps.items()):
                return known
    found = _look(path, only)
    if record and found.stamps and not found.failures:
        defer(partial(_store, record, found))
    return found


def _look(path: Path, only: tuple[str, ...]) -> Survey:
    # The readers take longer to import than a cached profile takes to open.
    from tuiprof.ingest.discover import discover
    from tuiprof.ingest.identify import WHAT_OPENS
    from tuiprof.ingest.plan import plan_ranks

    start = time.time_ns()
    discovery = discover(path, only)
    plans, unused = plan_ranks(discovery)
    if not plans:
        raise next(iter(discovery.failures), TuiprofError("open", "it holds no profile", WHAT_OPENS, path))
    files = [*(one.path for one in discovery.found), *(Path(one.path) for one in discovery.skipped)]
    stamps = settled_stamps({*files, *(file.parent for file in files), *discovery.folders}, start)
    if discovery.target:
        return Survey(plans, [], [], stamps)
    failures = [Diagnostic(UNREADABLE, "warning", str(error)) for error in discovery.failures]
    return Survey(plans, [*unused, *discovery.skipped], failures, stamps)


def _store(record: Path, found: Survey) -> None:
    with suppress(OSError, UnicodeError):
        make_private(record.parents[1])
        record.parent.mkdir(0o700, exist_ok=True)
        write_record(record, found)
