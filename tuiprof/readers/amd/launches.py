"""The columns that describe a launch, under all the names that AMD has given them."""

from __future__ import annotations

import math

import polars as pl

from tuiprof.model.timing import ROUNDED
from tuiprof.readers.probe import column_key
from tuiprof.readers.table import Table, Type

KERNEL_NAMES = ("Kernel_Name",)
DISPATCH_IDS = ("Dispatch_ID", "Index")

_ALIASES: dict[str, tuple[Type, *tuple[str, ...]]] = {
    "dispatch_id": (pl.Int64, *DISPATCH_IDS),
    "kernel": (pl.String, *KERNEL_NAMES),
    "start_ns": (pl.Int64, "Start_Timestamp", "BeginNs"),
    "end_ns": (pl.Int64, "End_Timestamp", "EndNs"),
    "gpu": (pl.String, "GPU_ID", "Agent_Id"),
    "queue": (pl.Int64, "Queue_ID"),
    "pid": (pl.Int64, "PID", "Process_Id"),
    "correlation_id": (pl.Int64, "Correlation_ID"),
    "grid_size": (pl.Int64, "Grid_Size", "grd"),
    "workgroup_size": (pl.Int64, "Workgroup_Size", "wgr"),
    "lds_bytes": (pl.Int64, "LDS_Per_Workgroup", "LDS_Block_Size", "Group_Segment_Size", "lds"),
    "scratch_bytes": (pl.Int64, "Scratch_Per_Workitem", "Scratch_Size", "Private_Segment_Size", "scr"),
    "vgprs": (pl.Int64, "Arch_VGPR", "VGPR_Count", "vgpr"),
    "agprs": (pl.Int64, "Accum_VGPR", "Accum_VGPR_Count"),
    "sgprs": (pl.Int64, "SGPR", "SGPR_Count"),
    **{f"{size}_{axis}": (pl.Int64, f"{size}_{axis}") for size in ("grid_size", "workgroup_size") for axis in "xyz"},
}
_UNUSED = (
    "queue-index", "tid", "fbar", "sig", "obj", "wave_size", "DispatchNs", "CompleteNs", "DurationNs", "Duration",
    "Kernel_ID", "Thread_Id", "Stream_Id", "Kind", "GUID", "XCC_Index", "Node", "",
)  # fmt: skip
NOT_COUNTERS = frozenset(map(column_key, (*_UNUSED, *(name for spec in _ALIASES.values() for name in spec[1:]))))

# A spreadsheet shows 810970123456789 as 8.1097E+14, and saves what it shows.
_ROUNDED_TIME = r"^\s*\d[.,]?\d{0,11}[eE]\+?\d+\s*$"
_TIMES = ("start_ns", "end_ns")


def launch_columns(table: Table) -> dict[str, tuple[int, Type]]:
    """Times that are not plain integers are read as text, which keeps the other columns on the fast path."""
    columns, first = table.locate(_ALIASES), table.first_row()
    for name in _TIMES:
        if name in columns and not "".join(first[columns[name][0] :][:1]).isdigit():
            columns[name] = (columns[name][0], pl.String)
    return columns


def tidy_launches(launches: pl.DataFrame, table: Table) -> pl.DataFrame:
    """From the columns of `launch_columns` to those of the model."""
    present, changes = launches.collect_schema(), []
    if text_times := [name for name in _TIMES if present.get(name) == pl.String]:
        rounded = pl.any_horizontal(pl.col(text_times).str.contains(_ROUNDED_TIME))
        changes += [table.parse(name, pl.Int64) for name in text_times]
        changes.append(pl.when(rounded).then(pl.lit(ROUNDED)).alias("time_fault"))
    if "gpu" in present:  # either 2 or "Agent 2"
        changes.append(pl.col("gpu").cast(pl.String).str.extract(r"(\d+)").cast(pl.Int64, strict=False))
    for size in ("grid_size", "workgroup_size"):
        if size not in present and (axes := [f"{size}_{axis}" for axis in "xyz" if f"{size}_{axis}" in present]):
            changes.append(math.prod(map(pl.col, axes), start=pl.lit(1, pl.Int64)).alias(size))
    return launches.with_columns(changes)
