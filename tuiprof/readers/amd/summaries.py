"""The *_stats.csv files of rocprof and rocprofv3, and the tables of `rocpd summary`."""

from __future__ import annotations

import re

import polars as pl

from tuiprof.readers.amd.by_products import by_product
from tuiprof.readers.base import Format, Recording
from tuiprof.readers.probe import Probe
from tuiprof.readers.table import Table

_TOTAL = ("TotalDurationNs", "Duration (nsec)")
_SIGNATURE = ("Name", "Calls", _TOTAL)
# Every summary has the same header, so the file's name or its rows must tell what was timed.
_OF_KERNELS = re.compile(r"(kernels?(_trace)?_|\.)(stats|summary)", re.IGNORECASE)
_OF_OTHERS = re.compile(
    r"(api|hip|hsa|copy|copies|domain|marker|roctx|rccl|memory|allocations?|collection)_(stats|summary)", re.IGNORECASE
)
_NO_KERNEL = re.compile(r"_*hip[A-Z]\w+|hsa_\w+|(MEMORY|SCRATCH|HIP|HSA|MARKER)_[A-Z_]+|KERNEL_DISPATCH")


def _is_of_kernels(probe: Probe) -> bool:
    if not probe.header(*_SIGNATURE) or _OF_OTHERS.search(probe.path.name):
        return False
    table = Table.find(probe, *_SIGNATURE)
    first = table.first_cell(table.position("Name") or 0)
    return bool(_OF_KERNELS.search(probe.path.name)) or not _NO_KERNEL.fullmatch(first)


def _read(probe: Probe) -> Recording:
    table = Table.find(probe, *_SIGNATURE)
    columns = table.locate(
        {
            "kernel": (pl.String, "Name"),
            "calls": (pl.Int64, "Calls"),
            "total_ns": (pl.Float64, *_TOTAL),
            "min_ns": (pl.Float64, "MinNs", "Min (nsec)"),
            "max_ns": (pl.Float64, "MaxNs", "Max (nsec)"),
        }
    )
    totals = (
        table.read(columns)
        .filter(pl.any_horizontal(pl.all().is_not_null()))
        .with_columns(pl.col("kernel").fill_null(""))
    )
    return Recording(totals=totals, diagnostics=tuple(table.diagnostics))


FORMATS = (
    Format(
        "kernel summary",
        "summary",
        _is_of_kernels,
        _read,
        named="kernel_stats|domain_(trace|stats)|kernels_summary",
        precedence=1,
    ),
    by_product("other summary", lambda probe: probe.header(*_SIGNATURE), "it summarises calls or copies, not kernels"),
)
