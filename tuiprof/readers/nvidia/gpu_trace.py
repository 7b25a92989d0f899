"""The GPU traces of `nsys stats` and nvprof: a row for each kernel, copy and fill."""

from __future__ import annotations

import math
from collections.abc import Mapping

import polars as pl

from tuiprof.model.errors import TuiprofError
from tuiprof.model.schema import padded
from tuiprof.readers.base import Format, Pass, Recording
from tuiprof.readers.nvidia.console import NEXT_NVPROF_TABLE, find_header, printed_table
from tuiprof.readers.nvidia.devices import nvidia_device
from tuiprof.readers.nvidia.trace_units import DECIMAL, NVPROF, TIMES, Quantities
from tuiprof.readers.probe import Probe
from tuiprof.readers.table import Table, Type

_GRID, _BLOCK = (tuple(f"{part} {axis}" for axis in "XYZ") for part in ("Grid", "Block"))
_COLUMNS: dict[str, tuple[Type, *tuple[str, ...]]] = {
    "name": (pl.String, "Name"),
    "device": (pl.String, "Device"),
    "queue": (pl.Int64, "Strm", "Stream"),
    "correlation_id": (pl.Int64, "CorrId", "Correlation_ID"),
    "vgprs": (pl.Int64, "Reg/Trd", "Registers Per Thread"),
    **{name: (pl.Int64, name, f"Grd{name[-1]}") for name in _GRID},
    **{name: (pl.Int64, name, f"Blk{name[-1]}") for name in _BLOCK},
}
_TIMES = {"start": ("Start",), "duration": ("Duration",)}
_SIZES = {"static": ("StcSMem", "Static SMem"), "dynamic": ("DymSMem", "Dynamic SMem"), "size": ("Bytes", "Size")}
_NSYS, _NVPROF = ("Name", "GrdX", "BlkX", "CorrId"), ("Start", "Duration", "Name", "Device", "Stream")


def _read_nsys(probe: Probe) -> Recording:
    table = printed_table(probe, *_NSYS)
    quantities = Quantities.in_names(table)
    rates = {unit + end: size / 1e9 for unit, size in DECIMAL.items() for end in ("/s", "ps")}
    rows = _rows(quantities, DECIMAL, rate=quantities.find(("Throughput",), rates))
    # Sizes are rounded to a thousandth of their unit, which makes small copies 0. Their rates have more digits.
    size, moved = pl.col("size"), pl.col("rate") * pl.col("duration")
    step = quantities.find(_SIZES["size"], DECIMAL)
    is_closer = (moved - size).abs() <= (step[1] if step else 0) / 2000
    return _recording(table, rows.with_columns(size=pl.when(is_closer).then(moved).when(size > 0).then(size)))


def _read_nvprof(probe: Probe) -> Recording:
    table = printed_table(probe, *_NVPROF, ends_at=NEXT_NVPROF_TABLE)
    rows = _rows(Quantities.in_first_row(table), NVPROF).filter(pl.col("name").str.strip_chars() != "")
    parts = pl.col("name").str.extract_groups(r"(?s)^(.*?)(?: \[(\d+)\])?\s*$").struct
    called = pl.coalesce("correlation_id", parts[1].cast(pl.Int64, strict=False))
    return _recording(table, rows.with_columns(name=parts[0], correlation_id=called))


def _rows(quantities: Quantities, sizes: Mapping[str, float], **more: tuple[int, float] | None) -> pl.DataFrame:
    table = quantities.table
    scaled = {name: quantities.find(names, TIMES) for name, names in _TIMES.items()}
    if not all(scaled.values()):
        advice = "Use the file as the profiler wrote it, with its units."
        raise TuiprofError("read", "Start and Duration have no unit", advice, table.probe.path, table.header.line)
    scaled |= {name: quantities.find(names, sizes) for name, names in _SIZES.items()} | more
    rows = quantities.read(table.locate(_COLUMNS), scaled)
    return padded(rows, {name: spec[0] for name, spec in _COLUMNS.items()})


def _recording(table: Table, rows: pl.DataFrame) -> Recording:
    def whole(value: pl.Expr) -> pl.Expr:
        return value.round().cast(pl.Int64, strict=False)

    device, name = pl.col("device").str.strip_chars(), pl.col("name").str.strip_chars()
    block = math.prod(map(pl.col, _BLOCK), start=pl.lit(1, pl.Int64))
    rows = rows.with_columns(
        start_ns=whole(pl.col("start")),
        end_ns=whole(pl.col("start")) + whole(pl.col("duration")),
        gpu=device.str.extract(r"(?:^|\()(\d+)\)?$").cast(pl.Int64, strict=False),
        model=device.str.replace(r"\s*(?:^|\()\d+\)?$", ""),
    )
    is_copy = name.str.starts_with("[").fill_null(True) & pl.col(_GRID[0]).is_null()
    place = ("gpu", "queue", "start_ns", "end_ns", "correlation_id")
    dispatches = rows.filter(~is_copy).select(
        *place,
        "vgprs",
        dispatch_id=pl.int_range(pl.len()),
        kernel=name,
        duration_ns=pl.col("duration").round(),
        workgroup_size=block,
        grid_size=math.prod(map(pl.col, _GRID), start=block),
        lds_bytes=whole(pl.col("static") + pl.col("dynamic")),
    )
    # nvprof also lists page faults and throttling, which move no data.
    copies = rows.filter(is_copy, name.str.contains("(?i)memcpy|memset")).drop_nulls(["start_ns", "end_ns"])
    events = copies.select(
        *place, name=name.str.strip_chars("[]"), category=pl.lit("copy"), bytes=whole(pl.col("size"))
    )
    used = (
        rows.select("gpu", "model")
        .filter(~pl.col("model").is_in(["", "-"]))
        .unique("gpu", keep="first", maintain_order=True)
    )
    devices = tuple(nvidia_device(gpu, model) for gpu, model in used.rows()) or (nvidia_device(None),)
    return Recording((Pass(dispatches),), events=events, devices=devices, diagnostics=tuple(table.diagnostics))


NSYS = Format(
    "Nsight Systems GPU trace",
    "whole",
    lambda probe: bool(find_header(probe, *_NSYS)),
    _read_nsys,
    named="cuda_gpu_trace|gputrace",
)
NVPROF_TRACE = Format("nvprof GPU trace", "whole", lambda probe: bool(find_header(probe, *_NVPROF)), _read_nvprof)
