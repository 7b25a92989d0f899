"""The raw page as Nsight Compute's window exports it: a row for each metric, and a column for each launch."""

from __future__ import annotations

import re
from dataclasses import replace

import polars as pl

from tuiprof.model.errors import TuiprofError
from tuiprof.readers.base import Format, Recording
from tuiprof.readers.nvidia.console import open_end, read_lines
from tuiprof.readers.nvidia.ncu_raw import read_columns
from tuiprof.readers.probe import Header, Probe, column_key, split_line
from tuiprof.readers.table import Table

_FIRST_LINE = re.compile(r'"?ID"?([,;\t])"?\d+"?(?:\1"?\d+"?)*\1*', re.IGNORECASE)
_KERNEL_NAMES = ("demangledname", "functionname", "kernelname")


def _header(probe: Probe) -> Header | None:
    if not any(column_key(line).strip('"').startswith(_KERNEL_NAMES) for line in probe.lines):
        return None
    for number, line in enumerate(probe.lines, 1):
        if match := _FIRST_LINE.fullmatch(line):
            return Header(tuple(split_line(line.rstrip(match[1]), match[1])), match[1], number)
    return None


def _read(probe: Probe) -> Recording:
    header = probe.required(_header(probe))
    table, ids = Table(probe, header), header.names[1:]
    rows = table.read({str(position): (position, pl.String) for position in range(len(header.names))})
    parts = pl.col("0").str.extract_groups(r"^\s*(.*?)(?: \[(.*)\])?\s*$").struct
    rows = rows.with_columns(name=parts[0], unit=parts[1].fill_null("")).drop("0").drop_nulls("name")
    rows = rows.unique("name", keep="first", maintain_order=True)
    is_metric = pl.col("name").str.contains(r"^\S+__\S+$")
    fields = {column_key(name): cells for *cells, name, _ in rows.filter(~is_metric).rows()}
    metrics = rows.filter(is_metric)
    if metrics.is_empty():
        raise TuiprofError("read", "it contains no metrics", "Export the raw page again.", probe.path)
    launches = pl.DataFrame({"dispatch_id": pl.Series(ids).cast(pl.Int64, strict=False)}).with_columns(
        kernel=pl.Series(
            next((fields[key] for key in _KERNEL_NAMES if key in fields), [None] * len(ids)), dtype=pl.String
        ),
        units=0,
    )
    texts = metrics.drop("unit").transpose(column_names="name")
    recording = read_columns(probe, header.separator, launches, texts, [metrics["unit"].to_list()])
    notes = table.diagnostics or open_end(probe, read_lines(probe))
    return replace(recording, diagnostics=(*notes, *recording.diagnostics))


FORMAT = Format("Nsight Compute raw page, transposed", "whole", lambda probe: bool(_header(probe)), _read)
