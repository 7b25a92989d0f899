"""The kernel summary of `nsys stats`, which gives totals but no dispatches."""

from __future__ import annotations

import polars as pl

from tuiprof.model.errors import TuiprofError
from tuiprof.readers.base import Format, Recording
from tuiprof.readers.nvidia.console import printed_table
from tuiprof.readers.nvidia.devices import nvidia_device
from tuiprof.readers.nvidia.trace_units import TIMES, Quantities, unit_in_name
from tuiprof.readers.probe import Probe

_WANTED = ("Name", "Instances", "Time (%)")
_TIMES = {"total_ns": ("Total Time",), "min_ns": ("Min", "Minimum"), "max_ns": ("Max", "Maximum")}


def _read(probe: Probe) -> Recording:
    table = printed_table(probe, *_WANTED)
    quantities = Quantities(table, [unit_in_name(name) for name in table.header.names])
    times = {name: quantities.find(names, TIMES) for name, names in _TIMES.items()}
    if not times["total_ns"]:
        advice = "Use the file as the profiler wrote it, with its units."
        raise TuiprofError("read", "it has no Total Time with a unit", advice, probe.path, table.header.line)
    totals = quantities.read(table.locate({"kernel": (pl.String, "Name"), "calls": (pl.Int64, "Instances")}), times)
    totals = totals.drop_nulls(["kernel", "calls", "total_ns"])
    return Recording(totals=totals, devices=(nvidia_device(None),), diagnostics=tuple(table.diagnostics))


FORMAT = Format("Nsight Systems kernel summary", "whole", lambda probe: bool(probe.header(*_WANTED)), _read)
