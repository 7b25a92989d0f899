"""rocprof-compute's own collector, which writes counters, dispatches and kernel symbols for each pass and process."""

from __future__ import annotations

import re

import polars as pl

from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import Diagnostic
from tuiprof.model.units import counted
from tuiprof.readers.amd.launches import finish_launches, launch_columns
from tuiprof.readers.amd.pivot import Readings, pivot_counters
from tuiprof.readers.base import Format, Pass, Recording
from tuiprof.readers.probe import Probe
from tuiprof.readers.table import BAD_CELL, Table

_FILE_NAME = re.compile(r"(counters|dispatch|kernel_symbols|agents)_(?P<pass>(pmc_perf|SQC?_).*)_(?P<pid>\d+)")
_COUNTERS = ("dispatch_id", "counter_name", "counter_value")
_DISPATCHES = ("dispatch_id", "kernel_id", "start_timestamp")
_SYMBOLS = ("kernel_id", "kernel_name")


def _read(probe: Probe) -> Recording:
    table = Table.find(probe, *_COUNTERS)
    dispatches, notes = _sibling(probe, "dispatch", _DISPATCHES)
    symbols, more_notes = _sibling(probe, "kernel_symbols", _SYMBOLS)
    symbols = symbols.drop("dispatch_id").unique("symbol")
    launches = dispatches.unique("dispatch_id", maintain_order=True).join(
        symbols, "symbol", "left", maintain_order="left"
    )
    types = (pl.Int64, pl.String, pl.Float64)
    columns = table.locate({name: (dtype, name) for name, dtype in zip(_COUNTERS, types, strict=True)})
    numbers, parts, orphans = launches.select("dispatch_id").with_row_index("launch"), [], 0
    for block in table.blocks(columns):
        rows = block.drop_nulls("counter_name").join(numbers, "dispatch_id", maintain_order="left")
        parts.append(Readings.of(rows["launch"].to_numpy(), rows["counter_name"], rows["counter_value"]))
        orphans += block.height - rows.height
    if orphans:
        message = f"{probe.path} has {counted(orphans, 'reading')} for unknown dispatches, left out."
        notes.append(Diagnostic(BAD_CELL, "warning", message))
    passes = pivot_counters(launches, Readings.joined(parts), str(probe.path), add_repeats=True) or (Pass(launches),)
    return Recording(passes, diagnostics=(*table.diagnostics, *notes, *more_notes))


def _sibling(probe: Probe, kind: str, signature: tuple[str, ...]) -> tuple[pl.DataFrame, list[Diagnostic]]:
    name = f"{kind}_{probe.path.name.partition('_')[2]}".removesuffix(".gz")
    path = next((one for one in map(probe.path.with_name, (name, f"{name}.gz")) if one.is_file()), None)
    if path is None or not Probe(path).header(*signature):
        cause = f"it has no kernel names, and {name}.gz is missing or unreadable"
        raise TuiprofError("read", cause, "Copy the whole workload folder.", probe.path)
    table = Table.find(Probe(path), *signature)
    rows = table.read(launch_columns(table) | table.locate({"symbol": (pl.Int64, "kernel_id")}))
    return finish_launches(rows, table), table.diagnostics


def _is_companion(probe: Probe) -> bool:
    return not probe.path.name.startswith("counters_") and bool(_FILE_NAME.match(probe.path.name))


def _is_counters(probe: Probe) -> bool:
    return bool(probe.header(*_COUNTERS))


FORMATS = (
    Format("native counter table", "counters", _is_counters, _read, pass_file=_FILE_NAME.pattern),
    Format("part of a native counter table", "companion", _is_companion, lambda probe: Recording()),
)
