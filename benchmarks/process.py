"""Times whole processes, and watches their memory. Linux only."""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[object]
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float  # all resident memory, with mapped files
    heap_mb: float  # without mapped files, which the system can reclaim


def measure(command: Command, environment: Mapping[str, str] | None = None, folder: Path | None = None) -> Cost:
    peaks, finished = {"VmHWM": 0, "RssAnon": 0}, threading.Event()
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        env=os.environ | dict(environment or {}),
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )

    def watch() -> None:
        with suppress(OSError):
            while not finished.wait(_POLL_SECONDS):
                status = Path(f"/proc/{process.pid}/status").read_text()
                for field, kibibytes in re.findall(r"(VmHWM|RssAnon):\s+(\d+)", status):
                    peaks[field] = max(peaks[field], int(kibibytes))

    threading.Thread(target=watch).start()
    errors = process.communicate()[1]
    seconds = time.perf_counter() - start
    finished.set()
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors}")
    return Cost(seconds, *(kibibytes * 1024 / 10**6 for kibibytes in peaks.values()))


def alternate(repeats: int, *contenders: Callable[[], Cost]) -> list[Cost]:
    """Takes turns, so that a busy machine slows all alike. Gives the median time and the highest memory of each."""
    rounds = [[contender() for contender in contenders] for _ in range(repeats)]
    return [
        Cost(statistics.median(c.seconds for c in costs), max(c.peak_mb for c in costs), max(c.heap_mb for c in costs))
        for costs in zip(*rounds, strict=True)
    ]
