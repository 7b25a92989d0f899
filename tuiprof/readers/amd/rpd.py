"""rocmProfileData's .rpd traces. Their tables also start with rocpd_, but the schema is another."""

from __future__ import annotations

import polars as pl

from tuiprof.readers.amd import sdk_tables
from tuiprof.readers.amd.rocpd_tables import Tables, numbers
from tuiprof.readers.amd.sdk_tables import looked_up
from tuiprof.readers.base import Format, Pass, Recording
from tuiprof.readers.database import has_table, opened
from tuiprof.readers.probe import Probe

_TIMES = numbers(start_ns="T.start", end_ns="T.end")
_OPERATION = _TIMES | numbers(dispatch_id="id", gpu="gpuId", queue="queueId", name="description_id", kind="opType_id")
_CAUSE = numbers(dispatch_id="op_id", correlation_id="api_id")
# Its grid is left out: some calls count it in workgroups and others in work-items.
_LAUNCH = numbers(
    correlation_id="api_ptr_id",
    workgroup_size="NULLIF(workgroupX * workgroupY * workgroupZ, 0)",
    lds_bytes="groupSegmentSize",
)
_COPY = numbers(correlation_id="api_ptr_id", bytes="size")
_CALL = _TIMES | numbers(correlation_id="id", pid="pid", thread="tid", name="apiName_id", arguments="args_id")


def _read(probe: Probe) -> Recording:
    with opened(probe) as database:
        tables = Tables(database, "")
        calls = _calls(tables)
        operations = tables.frame("op", _OPERATION).with_columns(
            name=looked_up("name", tables.strings, pl.String), kind=looked_up("kind", tables.strings, pl.String)
        )
        for details, key in (
            (tables.frame("api_ops", _CAUSE), "dispatch_id"),
            (tables.frame("kernelapi", _LAUNCH), "correlation_id"),
            (tables.frame("copyapi", _COPY), "correlation_id"),
            (calls.select("correlation_id", "pid"), "correlation_id"),
        ):
            operations = operations.join(details.unique(key), key, "left", maintain_order="left")
    if calls["pid"].n_unique() > 1:
        operations, calls = (frame.with_columns(rank=pl.col("pid").cast(pl.String)) for frame in (operations, calls))
    kind = pl.col("kind")
    is_kernel = kind.str.contains("(?i)kernel|^task$|^dispatch$").fill_null(False)
    copies = operations.filter(~is_kernel, kind.str.contains("(?i)copy|fill|memset"))
    return Recording(
        (Pass(operations.filter(is_kernel).rename({"name": "kernel"})),),
        events=sdk_tables.stacked([copies.with_columns(name=kind, category=pl.lit("copy")), calls]),
    )


def _calls(tables: Tables) -> pl.DataFrame:
    calls = tables.frame("api", _CALL).with_columns(name=looked_up("name", tables.strings, pl.String))
    texts = tables.texts("ustring", "string") if tables.has("ustring") else tables.strings
    is_marker = pl.col("name") == "UserMarker"
    return calls.with_columns(
        name=pl.coalesce(pl.when(is_marker).then(looked_up("arguments", texts, pl.String)), "name"),
        category=pl.when(is_marker).then(pl.lit("marker")).otherwise(pl.lit("api")),
    )


FORMAT = Format("rocmProfileData trace", "whole", lambda probe: has_table(probe, "rocpd_op"), _read)
