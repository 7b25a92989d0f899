"""Runs slow work off the thread that draws."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from tuiprof.model.progress import Cancelled, watched_by

Result = TypeVar("Result")
_THREAD_NAME = "tuiprof-work"


class Background:
    """Cancelling the awaiting task returns at once, and stops the work at its next checkpoint."""

    def __init__(self) -> None:
        self.progress = ("", 0, 0)

    async def run(self, work: Callable[[], Result]) -> Result:
        future: Future[Result] = Future()
        abandoned = threading.Event()
        self.progress = ("", 0, 0)

        def listen(label: str, done: int, total: int) -> None:
            if abandoned.is_set():
                raise Cancelled
            self.progress = (label, done, total)

        def target() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    with watched_by(listen):
                        future.set_result(work())
                except Exception as error:
                    future.set_exception(error)
                except BaseException as error:  # a panic in Polars would otherwise bypass the app's error handling
                    future.set_exception(RuntimeError(error))

        # Not the loop's executor, whose threads would keep the user waiting at exit.
        threading.Thread(target=target, name=_THREAD_NAME, daemon=True).start()
        try:
            return await asyncio.wrap_future(future)
        finally:
            abandoned.set()


def work_is_running() -> bool:
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())
