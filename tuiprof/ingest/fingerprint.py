"""Tells whether a rank's files, and the code that reads them, are still what they were."""

from __future__ import annotations

import hashlib
import time
from functools import cache
from pathlib import Path

import polars as pl

from tuiprof.ingest.plan import RankPlan

Stamp = tuple[int, int, int, int]

_SECOND = 10**9
_CLOCK_TICK = _SECOND // 50


def stamp(path: Path) -> Stamp:
    """No program can set the change time, so it shows a rewrite that keeps the size and the modification time."""
    status = path.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def fingerprint(plan: RankPlan) -> str | None:
    """None while a file is gone, or so new that another write could get the same time."""
    paths = [member.path for member in plan.members]
    logs = [log for path in paths if (log := path.with_name(f"{path.name}-wal")).exists()]  # SQLite's latest writes
    try:
        stamps = [stamp(path) for path in (*paths, *logs)]
    except OSError:
        return None
    if any(_is_fresh(changed) for *_, changed in stamps):
        return None
    return hashlib.sha256(repr((_reader_version(), plan, stamps)).encode()).hexdigest()[:32]


def _is_fresh(changed_ns: int) -> bool:
    resolution = _CLOCK_TICK if changed_ns % _SECOND else 2 * _SECOND  # Lustre keeps whole seconds
    return abs(time.time_ns() - changed_ns) < resolution


@cache
def _reader_version() -> str:
    """From the code itself, so that nobody has to remember to raise a number."""
    package, digest = Path(__file__).parents[1], hashlib.sha256(pl.__version__.encode())
    for layer in ("ingest", "readers", "expr", "model"):
        for module in sorted((package / layer).rglob("*.py")):
            digest.update(module.read_bytes())
    return digest.hexdigest()
