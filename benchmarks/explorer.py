"""The cases that time the explorer, from a key to what it draws on a pseudo-terminal."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Iterator

from benchmarks import inputs
from benchmarks.bench import Bench, Result, against
from benchmarks.commands import DISPATCHES
from benchmarks.process import Command, Cost, alternate
from benchmarks.terminal import DOWN, ENTER, ESCAPE, PAGE_DOWN, Terminal

_EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("tuiprof")
Empty().run()
"""
_KEYS_A_SECOND = 20
_IDLE_SECONDS = 5


def first_screen(bench: Bench) -> Iterator[Result]:
    def start(command: Command) -> Cost:
        with Terminal(command, bench.environment) as terminal:
            return Cost(terminal.until("tuiprof  |tuiprof$"), 0, 0)

    ours = bench.command(bench.input(inputs.wide_workload, DISPATCHES))
    floor, first = alternate(2 * bench.repeats, lambda: start([sys.executable, "-c", _EMPTY_APP]), lambda: start(ours))
    result = against("First screen, against an empty Textual app", first, floor, 1.5)
    yield Result(result.work, result.measured.rpartition(",")[0], result.target, result.met)


def moving(bench: Bench) -> Iterator[Result]:
    with Terminal(bench.command(bench.input(inputs.kernel_trace, 10**6)), bench.environment) as terminal:
        terminal.until(f"1/{inputs.KERNELS}")
        terminal.press("2").until("1/1,000,000")
        terminal.settle(3)
        delays = []
        for key in [DOWN] * 100 + [PAGE_DOWN] * 100:
            delays.append(terminal.press(key).until("/1,000,000"))
            terminal.settle(1 / _KEYS_A_SECOND)
        terminal.settle(2)
        busy = terminal.cpu_seconds()
        sent = terminal.settle(_IDLE_SECONDS)
        busy = terminal.cpu_seconds() - busy
    slow = 1000 * statistics.quantiles(delays, n=20)[-1]
    measured = f"median {1000 * statistics.median(delays):.0f} ms, 95% within {slow:.0f} ms"
    yield Result("Moving and paging in 1,000,000 dispatches", measured, "95% within 50 ms", slow <= 50)
    measured = f"{busy:.2f} s of CPU, {sent} bytes sent"
    yield Result(f"An idle explorer, for {_IDLE_SECONDS} s", measured, "none of either", busy < 0.05 and not sent)


def selecting(bench: Bench) -> Iterator[Result]:
    delays: dict[str, list[float]] = {"Selecting a kernel": [], "Its metrics": [], "Sorting": [], "Filtering": []}
    with Terminal(bench.command(bench.input(inputs.wide_workload, DISPATCHES)), bench.environment) as terminal:

        def step(keys: str, drawn: str = "", work: str = "") -> None:
            seconds = terminal.press(keys).until(drawn)
            if work:
                delays[work].append(seconds)
            terminal.settle()

        terminal.until(f"1/{inputs.KERNELS}")
        time.sleep(2)
        for round in range(2 * bench.repeats + 1):
            step(DOWN)
            step(ENTER, r"1/29\d", "Selecting a kernel")
            step("3", r"\[3 Metrics", "Its metrics")
            step(ESCAPE, r"\[1 Kernels")
            step("2", "/17,845")
            step("s", "Duration", "Sorting")
            step(f"fduration_ns > {400 + round}us")
            step(ENTER, r"of 17,845\)", "Filtering")
            step(ESCAPE, "/17,845")
            step("1", r"\[1 Kernels")
    for work, seconds in delays.items():
        usual = 1000 * statistics.median(seconds)
        measured = f"median {usual:.0f} ms, slowest {1000 * max(seconds):.0f} ms"
        yield Result(f"{work}, at 17,845 dispatches", measured, "200 ms", usual <= 200)
