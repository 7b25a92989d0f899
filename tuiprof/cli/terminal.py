"""Standard output for results, and standard error for messages and progress."""

from __future__ import annotations

import os
import sys
import time
from typing import NoReturn

from tuiprof.environment.files import remove_scratch_files
from tuiprof.model.units import plain

BAD_INPUT, OUR_BUG = 2, 70
OUR_BUG_MESSAGE = "tuiprof: this is a bug in tuiprof, not in your profile. Please report it with the lines above."

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_CLEAR_LINE = "\r\x1b[K"


class _ProgressLine:
    """Appears only on a terminal, and only for work that takes a while."""

    def __init__(self) -> None:
        self.next_draw = time.monotonic() + _QUIET_SECONDS
        self.drawn = False

    def update(self, label: str, done: int, total: int) -> None:
        if time.monotonic() >= self.next_draw and sys.stderr.isatty():
            share = f" {100 * done // total}%" if total > 1 else ""
            print(f"{_CLEAR_LINE}{plain(label)[:70]}{share}", end="", file=sys.stderr, flush=True)
            self.next_draw, self.drawn = time.monotonic() + _REDRAW_SECONDS, True

    def end(self) -> None:
        if self.drawn:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
            self.drawn = False


_line = _ProgressLine()
show_progress, end_progress = _line.update, _line.end


def write(text: str) -> None:
    end_progress()
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8", "replace"))
    sys.stdout.buffer.flush()


def say(*messages: str) -> None:
    """Each that is not empty, on a line of its own."""
    end_progress()
    for message in filter(None, messages):
        print("\n".join(map(plain, message.split("\n"))), file=sys.stderr)


def exit_at_once(status: int) -> NoReturn:
    """Without waiting for other threads. Polars cannot be stopped, and crashes if Python shuts down around it."""
    end_progress()
    remove_scratch_files()
    os._exit(status)
