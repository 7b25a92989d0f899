"""Work that can wait until the user has an answer."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

_waiting: SimpleQueue[Callable[[], object]] = SimpleQueue()


def defer(work: Callable[[], object]) -> None:
    _waiting.put(work)


def run_deferred() -> None:
    with suppress(Empty):
        while True:
            _waiting.get_nowait()()
