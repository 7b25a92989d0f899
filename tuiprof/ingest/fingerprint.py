"""Tells whether a rank's files, and the code that reads them, are still what they were."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import polars as pl

from tuiprof.ingest.rank_plan import RankPlan

Stamp = tuple[int, int, int, int]

_SECOND = 10**9
_CLOCK_TICK = _SECOND // 50


def stamp(path: Path) -> Stamp:
    """No program can set the change time, so it shows a rewrite that keeps the size and the modification time."""
    status = path.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def settled_stamps(paths: Iterable[Path], since_ns: int) -> dict[str, Stamp]:
    """Empty if a file is gone, or changed so near that moment that another write could get the same time."""
    try:
        stamps = {str(path): stamp(path) for path in paths}
    except OSError:
        return {}
    now = time.time_ns()
    for *_, changed in stamps.values():
        resolution = _CLOCK_TICK if changed % _SECOND else 2 * _SECOND  # Lustre keeps whole seconds
        if since_ns - resolution < changed < now + resolution:
            return {}
    return stamps


def fingerprint(plan: RankPlan) -> str | None:
    """None while its files have not settled."""
    paths = [member.path for member in plan.members]
    logs = [log for path in paths if (log := path.with_name(f"{path.name}-wal")).exists()]  # SQLite's latest writes
    stamps = settled_stamps((*paths, *logs), time.time_ns())
    return digest(plan, stamps) if stamps else None


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii((_reader_version(), facts)).encode()).hexdigest()[:32]


@cache
def _reader_version() -> str:
    """From the code itself, so that nobody has to remember to raise a number."""
    package, code = Path(__file__).parents[1], hashlib.sha256(pl.__version__.encode())
    for layer in ("ingest", "readers", "expr", "model"):
        for module in sorted((package / layer).rglob("*.py")):
            code.update(module.read_bytes())
    return code.hexdigest()
