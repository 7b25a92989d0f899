"""The user's requests, worked through in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from textual.message import Message
from textual.worker import Worker

from tuiprof.model.errors import TuiprofError
from tuiprof.tui.widgets.progress import ProgressLine

Job = Callable[[], Awaitable[object]]
BROWSING = ("move", "sideways", "quit")


class Jobs:
    """Each job sees the place that the earlier ones led to. Its messages go up from the progress line."""

    class Done(Message):
        pass

    @dataclass
    class Failed(Message):
        error: TuiprofError

    def __init__(self, progress: ProgressLine) -> None:
        self._progress = progress
        self._queue: deque[tuple[Job, Collection[str]]] = deque()
        self._worker: Worker[None] | None = None

    def __bool__(self) -> bool:
        return bool(self._queue)

    @property
    def slow(self) -> bool:
        return bool(self._queue) and self._progress.display

    def add(self, job: Job, lets_through: Collection[str] = BROWSING) -> None:
        """`lets_through` names the actions that need not wait for it, should it be slow."""
        self._queue.append((job, lets_through))
        if len(self._queue) == 1:
            self._progress.start()
            self._worker = self._progress.run_worker(self._work_through(self._queue))

    def let_through(self, action: str) -> bool:
        return self.slow and all(action in actions for _, actions in self._queue)

    def cancel(self) -> None:
        if self._worker:
            self._worker.cancel()
        self._queue = deque()
        self._progress.stop()

    async def _work_through(self, queue: deque[tuple[Job, Collection[str]]]) -> None:
        while queue:
            job, _ = queue[0]
            try:
                await job()
            except TuiprofError as error:
                self._progress.post_message(self.Failed(error))
            queue.popleft()
        self._progress.stop()
        self._progress.post_message(self.Done())
