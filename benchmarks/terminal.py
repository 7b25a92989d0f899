"""Runs a program on an 80x24 pseudo-terminal, and times what it draws."""

from __future__ import annotations

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Mapping
from pathlib import Path

from benchmarks.process import Command

DOWN, PAGE_DOWN, ENTER, ESCAPE = "\x1b[B", "\x1b[6~", "\r", "\x1b"
_STYLES = re.compile(rb"\x1b\[[0-9;]*m")
_PATIENCE_SECONDS = 120


class Terminal:
    def __init__(self, command: Command, environment: Mapping[str, str] | None = None) -> None:
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        settings = {"TERM": "xterm-256color", "LANG": "C.UTF-8", "COLUMNS": "80", "LINES": "24", **(environment or {})}
        self._since = time.perf_counter()
        words = list(map(str, command))
        self._process = subprocess.Popen(words, stdin=slave, stdout=slave, stderr=slave, env=os.environ | settings)
        os.close(slave)

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *failure: object) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._master)

    def press(self, keys: str) -> Terminal:
        self._since = time.perf_counter()
        os.write(self._master, keys.encode())
        return self

    def until(self, pattern: str) -> float:
        """Seconds from the start, or from the last key, until text that matches is drawn."""
        drawn = b""
        while not re.search(pattern, text := _STYLES.sub(b"", drawn).decode(errors="replace")):
            if not (more := self._read(_PATIENCE_SECONDS)):
                raise SystemExit(f"'{pattern}' was never drawn. The last output was {text[-2000:]!r}")
            drawn += more
        return time.perf_counter() - self._since

    def until_quiet(self, quiet_seconds: float = 1) -> float:
        """Seconds from the last key until the last thing is drawn."""
        last = self._since
        while self._read(quiet_seconds):
            last = time.perf_counter()
        return last - self._since

    def settle(self, quiet_seconds: float = 0.5) -> int:
        """Waits until nothing more is drawn, and gives the number of bytes that were."""
        return sum(map(len, iter(lambda: self._read(quiet_seconds), b"")))

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 10**6

    def _read(self, timeout: float) -> bytes:
        return os.read(self._master, 1 << 16) if select.select([self._master], [], [], timeout)[0] else b""
