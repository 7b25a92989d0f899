"""rocprofv3's host-trap and stochastic PC-sample CSVs."""

from __future__ import annotations

import polars as pl

from tuiprof.readers.base import Format, Recording
from tuiprof.readers.probe import Probe
from tuiprof.readers.table import Table

_SIGNATURE = ("Sample_Timestamp", "Dispatch_Id", "Instruction")
_TYPE_PREFIX = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_"
_REASON_PREFIX = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_"


def _read(probe: Probe) -> Recording:
    table = Table.find(probe, *_SIGNATURE)
    columns = table.locate(
        {
            "dispatch_id": (pl.Int64, "Dispatch_Id"),
            "instruction": (pl.String, "Instruction"),
            "source": (pl.String, "Instruction_Comment"),
            "mask": (pl.UInt64, "Exec_Mask"),
            "issued": (pl.Int64, "Wave_Issued_Instruction"),
            "instruction_type": (pl.String, "Instruction_Type"),
            "stall_reason": (pl.String, "Stall_Reason"),
        }
    )
    lanes = pl.col("mask").bitwise_count_ones().cast(pl.Float64).sum() if "mask" in columns else pl.lit(None)
    keys = [name for name in columns if name != "mask"]
    samples = table.read(columns, lambda rows: rows.group_by(keys).agg(samples=pl.len(), active_lanes=lanes))
    stochastic = {"issued", "instruction_type", "stall_reason"} <= columns.keys()
    samples = samples.with_columns(
        pl.col("dispatch_id").replace(0, None),  # 0 means that the profiler found no dispatch
        pl.selectors.string().replace("", None),
        method=pl.lit("stochastic" if stochastic else "host-trap"),
    )
    if stochastic:
        issued = pl.col("issued") != 0
        samples = samples.with_columns(
            issued,
            # Issued samples carry a filler reason, and stalled ones a filler type.
            pl.when(issued).then(pl.col("instruction_type").str.strip_prefix(_TYPE_PREFIX)),
            pl.when(~issued).then(pl.col("stall_reason").str.strip_prefix(_REASON_PREFIX)),
        )
    return Recording(samples=samples, diagnostics=tuple(table.diagnostics))


FORMAT = Format("rocprofv3 PC samples", "samples", lambda probe: bool(probe.header(*_SIGNATURE)), _read)
