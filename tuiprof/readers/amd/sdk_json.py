"""rocprofv3's results.json: dispatches, counters and events."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import polars as pl

from tuiprof.model.arrays import np
from tuiprof.readers.amd import sdk_tables
from tuiprof.readers.amd.disassembly import with_disassembly
from tuiprof.readers.amd.pivot import split_passes
from tuiprof.readers.amd.sdk_records import (
    RECORD_DEPTH,
    Call,
    Collection,
    Copy,
    Dispatch,
    Fields,
    Process,
    Results,
    frame_of,
)
from tuiprof.readers.amd.sdk_samples import read_samples
from tuiprof.readers.amd.sdk_tables import looked_up, volume
from tuiprof.readers.base import Format, Pass, Recording
from tuiprof.readers.json_file import JsonFile
from tuiprof.readers.probe import Probe

_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"rocprofiler-sdk-tool"\s*:')
_TIMES = ("start_ns", "end_ns")
_TIMED: Fields = {
    "start_ns": (pl.Int64, "start_timestamp"),
    "end_ns": (pl.Int64, "end_timestamp"),
    "correlation_id": (pl.Int64, "correlation_id.internal"),
}
_DISPATCH: Fields = {
    **_TIMED,
    "rename": (pl.UInt64, "correlation_id.external"),
    "dispatch_id": (pl.Int64, "dispatch_info.dispatch_id"),
    "symbol": (pl.Int64, "dispatch_info.kernel_id"),
    "agent": (pl.UInt64, "dispatch_info.agent_id.handle"),
    "queue": (pl.Int64, "dispatch_info.queue_id.handle"),
    "stream": (pl.UInt64, "stream_id.handle"),
    "lds_bytes": (pl.Int64, "dispatch_info.group_segment_size"),
    "scratch_bytes": (pl.Int64, "dispatch_info.private_segment_size"),
    **{
        f"{s}_{axis}": (pl.Int64, f"dispatch_info.{s}.{axis}")
        for s in ("grid_size", "workgroup_size")
        for axis in "xyz"
    },
}
_READING: Fields = {"counter": (pl.UInt64, "counter_id.handle"), "value": (pl.Float64, "value")}
_CALL: Fields = {
    **_TIMED,
    "kind": (pl.Int32, "kind"),
    "operation": (pl.Int32, "operation"),
    "thread": (pl.Int64, "thread_id"),
}
_COPY: Fields = {
    **_CALL,
    "origin": (pl.UInt64, "src_agent_id.handle"),
    "destination": (pl.UInt64, "dst_agent_id.handle"),
    "bytes": (pl.Int64, "bytes"),
    "stream": (pl.UInt64, "stream_id.handle"),
}


def _read(probe: Probe) -> Recording:
    file = JsonFile(probe)
    found = file.decode(Results, RECORD_DEPTH).processes
    processes = found if isinstance(found, list) else [found]
    recording = sdk_tables.as_ranks([(process.metadata.pid, _read_process(file, process)) for process in processes])
    return replace(recording, diagnostics=tuple(file.diagnostics))


def _read_process(file: JsonFile, process: Process) -> Recording:
    passes = _passes(file, process)
    samples = read_samples(file, process)
    return Recording(
        passes,
        samples=None if samples is None else with_disassembly(samples, passes[0].dispatches, process, file),
        events=sdk_tables.stacked(list(_events(file, process))),
        devices=sdk_tables.gpu_devices(process.agents),
    )


def _passes(file: JsonFile, process: Process) -> tuple[Pass, ...]:
    batches = file.batches(process.buffer_records.pop("kernel_dispatch", []), Dispatch, "dispatch")
    traced = _described(pl.concat([_launches(batch) for batch in batches]), process)
    if not process.callback_records.counter_collection:
        return (Pass(traced),)
    counted = _described(pl.concat(list(_counted_launches(file, process))), process)
    if not counted.height:
        return (Pass(traced),)
    # Early releases time a dispatch only in the trace.
    times = traced.select("dispatch_id", *_TIMES).unique("dispatch_id", keep="first")
    counted = counted.join(times, "dispatch_id", "left", maintain_order="left")
    counted = counted.with_columns(pl.coalesce(pl.col(name).replace(0, None), f"{name}_right") for name in _TIMES)
    passes = split_passes(counted.drop(f"{name}_right" for name in _TIMES), str(file.probe.path))
    return sdk_tables.with_uncounted(passes, traced.join(counted, "dispatch_id", "anti"))


def _launches(batch: list[Dispatch]) -> pl.DataFrame:
    launches = frame_of(batch, _DISPATCH).with_columns(volume("grid_size"), volume("workgroup_size"))
    return launches.drop(pl.selectors.ends_with("_x", "_y", "_z"))


def _counted_launches(file: JsonFile, process: Process) -> Iterator[pl.DataFrame]:
    names = {counter.id.handle or 0: counter.name for counter in process.counters}
    for batch in file.batches(process.callback_records.counter_collection, Collection, "counter"):
        readings = frame_of(list(chain.from_iterable(one.records for one in batch)), _READING)
        owners = np.repeat(np.arange(len(batch), dtype=np.uint32), [len(one.records) for one in batch])
        lists = sdk_tables.listed_readings(sdk_tables.summed_readings(readings.with_columns(launch=owners)), names)
        yield _launches([one.dispatch_data for one in batch])[lists["launch"]].hstack(lists.drop("launch"))


def _described(launches: pl.DataFrame, process: Process) -> pl.DataFrame:
    used = set(launches["symbol"].unique())
    symbols = {symbol.kernel_id: symbol for symbol in process.kernel_symbols if symbol.kernel_id in used}
    renames = {entry.key: entry.value for entry in process.strings.correlation_id.external if entry.key}
    names = {key: symbol.name for key, symbol in symbols.items()}
    registers = {"vgprs": "arch_vgpr_count", "agprs": "accum_vgpr_count", "sgprs": "sgpr_count"}
    return launches.with_columns(
        *(
            looked_up("symbol", {key: getattr(symbol, field) for key, symbol in symbols.items()}, pl.Int64).alias(name)
            for name, field in registers.items()
        ),
        kernel=pl.coalesce(looked_up("rename", renames, pl.String), looked_up("symbol", names, pl.String)),
        gpu=looked_up("agent", {agent.id.handle: agent.gpu for agent in process.agents}, pl.Int64),
        pid=pl.lit(process.metadata.pid).cast(pl.Int64, strict=False),
    ).drop("rename", "agent")


def _events(file: JsonFile, process: Process) -> Iterator[pl.DataFrame]:
    operations = {
        kind * 2**32 + operation: name
        for kind, domain in enumerate(process.strings.buffer_records)
        for operation, name in enumerate(domain.operations)
    }
    messages = {entry.key: entry.value for entry in process.strings.marker_api if entry.value}
    operation = looked_up(pl.col("kind").cast(pl.Int64) * 2**32 + pl.col("operation"), operations, pl.String)
    for domain in [name for name in process.buffer_records if name.endswith("_api") or name == "memory_copy"]:
        if not process.buffer_records[domain]:
            continue
        shape, fields = (Copy, _COPY) if domain == "memory_copy" else (Call, _CALL)
        batches = file.batches(process.buffer_records.pop(domain), shape, domain)
        events = pl.concat([frame_of(batch, fields) for batch in batches])
        name, category = operation.fill_null(domain), "api"
        if domain == "memory_copy":
            gpus = {agent.id.handle: agent.gpu for agent in process.agents}
            events, category = events.with_columns(sdk_tables.copy_gpu(gpus)), "copy"
        elif domain == "marker_api":
            name, category = pl.coalesce(looked_up("correlation_id", messages, pl.String), name), "marker"
        yield events.with_columns(name=name, category=pl.lit(category)).drop("kind", "operation")


FORMAT = Format("rocprofv3 JSON", "container", lambda probe: bool(_START.match(probe.head)), _read, named="results")
