"""A workload's perfmon folder, which lists the counters that each pass was asked to collect."""

from __future__ import annotations

import re

from tuiprof.readers.amd.counter_names import canonical, counters_of_pass
from tuiprof.readers.base import Format, Recording
from tuiprof.readers.probe import MAX_LINE_BYTES, Probe

_FOLDER = "perfmon"
# Either "pmc: A B" or a YAML list under "pmc:".
_PASS = re.compile(r"pmc:(.*(?:\n[ \t]*- .*)*)")
_COUNTER = re.compile(r"\b[A-Z]\w+(?:\[\d+\])?")


def _read(probe: Probe) -> Recording:
    with probe.open(salvage=True) as file:
        passes = _PASS.findall(file.read(MAX_LINE_BYTES).decode(errors="replace"))
    requested = {}
    for number, text in enumerate(passes):
        name = probe.path.stem if len(passes) == 1 else f"{probe.path.stem}_{number}"
        counters = counters_of_pass([canonical(word) for word in _COUNTER.findall(text)], name, "")
        requested[name] = tuple(counter.name for counter in counters)
    return Recording(requested=requested)


FORMAT = Format("counter request", "companion", lambda probe: probe.path.parent.name == _FOLDER, _read, folder=_FOLDER)
