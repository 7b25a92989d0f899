"""Work for which no answer has to wait. It runs on one thread of its own, in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

_worker = ThreadPoolExecutor(1, "tuiprof-deferred")
_submitted: deque[Future[object]] = deque()


def defer(work: Callable[[], object]) -> None:
    _submitted.append(_worker.submit(work))


def finish_deferred() -> None:
    while _submitted:
        _submitted[0].result()
        _submitted.popleft()


def deferred_work_is_running() -> bool:
    return not all(work.done() for work in list(_submitted))
