"""rocprofv3's host-trap and stochastic PC-sample CSVs."""

from __future__ import annotations

import polars as pl

from tuiprof.readers.base import Format, Recording
from tuiprof.readers.probe import Probe
from tuiprof.readers.sampling.tidy import count_samples, tidy_samples
from tuiprof.readers.table import Table

_SIGNATURE = ("Sample_Timestamp", "Dispatch_Id", "Instruction")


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
    samples = tidy_samples(table.read(columns, count_samples))
    return Recording(samples=samples, diagnostics=tuple(table.diagnostics))


FORMAT = Format("rocprofv3 PC samples", "samples", lambda probe: bool(probe.header(*_SIGNATURE)), _read)
