"""Runs a function on a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from tuiprof.model.errors import TuiprofError
from tuiprof.model.progress import checkpoint

Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 300
_POLL_SECONDS = 0.25
_IN_FLIGHT = 2000  # Dask holds each result until it is fetched


def run_on_cluster(
    scheduler: str, function: Callable[..., Result], *arguments: Sequence[Any]
) -> Generator[Result, None, None]:
    """Like `map`. `scheduler` is an address or a scheduler file. Dask repeats the tasks of a worker that dies."""
    with _connect(scheduler) as client:
        futures = (client.submit(function, *call, pure=False) for call in zip(*arguments, strict=True))
        waiting = deque(islice(futures, _IN_FLIGHT))
        while waiting:
            yield _result(client, waiting.popleft(), scheduler)
            waiting.extend(islice(futures, 1))


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        advice = 'Install tuiprof with its cluster extra: pip install ".[cluster]".'
        raise TuiprofError("use --scheduler", "Dask is not installed", advice) from None
    is_address = ":" in scheduler and not Path(scheduler).exists()
    if not is_address and not Path(scheduler).is_file():
        advice = "Give an address such as tcp://node01:8786, or the file from `dask scheduler --scheduler-file`."
        raise TuiprofError("reach the scheduler", "there is no such file", advice, scheduler)
    try:
        place = {"address" if is_address else "scheduler_file": scheduler}
        return Client(**place, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, KeyError) as error:
        advice = "Check that it is running, and that this machine can reach it."
        raise TuiprofError("reach the scheduler", str(error), advice, scheduler) from error


def _result(client: Any, future: Any, scheduler: str) -> Any:
    """Waits in short steps, so that the user can cancel."""
    idle_seconds = 0.0
    while idle_seconds < _WORKER_WAIT_SECONDS:
        try:
            return future.result(_POLL_SECONDS)
        except TimeoutError:
            has_workers = client.status == "running" and client.nthreads()
            idle_seconds = 0 if has_workers else idle_seconds + _POLL_SECONDS
            checkpoint("Reading ranks on the cluster" if has_workers else "Waiting for a Dask worker")
        except Exception as error:
            advice = "Check the workers' logs, and that they have this version of tuiprof and see the same files."
            raise TuiprofError("read ranks on", f"{type(error).__name__}: {error}", advice, scheduler) from error
    cause = f"it has had no worker for {_WORKER_WAIT_SECONDS // 60} minutes"
    raise TuiprofError("read ranks on", cause, "Start some with `dask worker`.", scheduler)
