"""rocprofv3's host-trap and stochastic PC-sample CSVs."""

from __future__ import annotations

import re

import polars as pl

from tuiprof.model.profile import Diagnostic
from tuiprof.readers.base import Format, Recording
from tuiprof.readers.probe import Probe
from tuiprof.readers.quoting import Requoted
from tuiprof.readers.sampling.fillers import count_samples, without_fillers
from tuiprof.readers.table import BAD_CELL, Table

_SIGNATURE = ("Sample_Timestamp", "Dispatch_Id", "Instruction")
_ROW = re.compile(rb'(?m)^(\d+,\d+,\d+,")(.*?)(",")(.*?)(",\d+(?:,\d+,"\w*","\w*",\d+)?\r?)$')


def _read(probe: Probe) -> Recording:
    table = Table.find(Requoted(probe.path, _ROW, 8 if probe.header("Stall_Reason") else 4), *_SIGNATURE)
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
    if "mask" in columns and any("e+" in "".join(row[columns["mask"][0] :][:1]).lower() for row in table.first_rows):
        del columns["mask"]
        message = f"{probe.path} has execution masks that a spreadsheet rounded, so active lanes are unknown."
        table.diagnostics.append(Diagnostic(BAD_CELL, "warning", message))
    samples = without_fillers(table.read(columns, count_samples))
    return Recording(samples=samples, diagnostics=tuple(table.diagnostics))


FORMAT = Format(
    "rocprofv3 PC samples",
    "samples",
    lambda probe: bool(probe.header(*_SIGNATURE)),
    _read,
    named="pc_sampling(_host_trap|_stochastic)?",
)
