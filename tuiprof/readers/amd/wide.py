"""CSVs with a row for each dispatch: pmc_perf.csv, its side files, rocprof results and kernel traces."""

from __future__ import annotations

import re

import polars as pl

from tuiprof.readers.amd.counter_names import counters_of_header
from tuiprof.readers.amd.launches import DISPATCH_IDS, KERNEL_NAMES, launch_columns, tidy_launches
from tuiprof.readers.base import Format, Pass, Recording
from tuiprof.readers.probe import Probe
from tuiprof.readers.table import Table

# What level counters are divided by.
_DENOMINATOR = re.compile(r"GRBM_GUI_ACTIVE|SQ_IFETCH|SQ_INSTS_(LDS|SMEM\w*|VMEM)")


def read_wide(probe: Probe, levels_only: bool = False) -> Recording:
    table = Table.find(probe, KERNEL_NAMES, DISPATCH_IDS)
    counters = counters_of_header(table.header.names, str(probe.path))
    if levels_only:
        counters = {p: c for p, c in counters.items() if c.name.endswith("_ACCUM") or _DENOMINATOR.fullmatch(c.name)}
    columns = launch_columns(table) | {counter.name: (position, pl.Float64) for position, counter in counters.items()}
    dispatches = tidy_launches(table.read(columns), table)
    passes = {counter.pass_name for counter in counters.values()}
    if len(passes) > 1 or probe.path.name.lower().startswith("pmc_perf."):
        dispatches = dispatches.with_columns(merged=True)
    read = Pass(dispatches, {c.name: c for c in counters.values()}, passes.pop() if len(passes) == 1 else "")
    return Recording((read,), diagnostics=tuple(table.diagnostics))


def _is_trace(probe: Probe) -> bool:
    return bool(probe.header(KERNEL_NAMES, DISPATCH_IDS, "Grid_Size_X"))


TRACE = Format("rocprofv3 kernel trace", "trace", _is_trace, read_wide)
FORMAT = Format("wide counter CSV", "counters", lambda probe: bool(probe.header(KERNEL_NAMES, DISPATCH_IDS)), read_wide)
