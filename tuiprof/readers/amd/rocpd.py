"""rocpd, the SQLite database that rocprofv3 writes by default. The stored environment and command are never read."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec
import polars as pl

from tuiprof.model.errors import TuiprofError
from tuiprof.model.units import counted
from tuiprof.readers.amd import sdk_tables
from tuiprof.readers.amd.pivot import split_passes
from tuiprof.readers.amd.rocpd_samples import read_samples
from tuiprof.readers.amd.rocpd_tables import Columns, Tables, numbers
from tuiprof.readers.amd.sdk_tables import Agent, looked_up, volume
from tuiprof.readers.base import Format, Pass, Recording
from tuiprof.readers.database import has_table, opened
from tuiprof.readers.probe import Probe

_DISPATCH_TABLE = "rocpd_kernel_dispatch"
_CONVERT = "Convert it with `rocpd convert --output-format csv`, and open the result."
_TIMED = numbers(start_ns="T.start", end_ns="T.end", correlation_id="E.stack_id")
_DISPATCH = _TIMED | numbers(
    launch="T.event_id",
    dispatch_id="T.dispatch_id",
    symbol="T.kernel_id",
    rename="T.region_name_id",
    agent="T.agent_id",
    queue="T.queue_id",
    pid="T.pid",
    lds_bytes="T.group_segment_size",
    scratch_bytes="T.private_segment_size",
    **{f"{size}_{axis}": f"T.{size}_{axis}" for size in ("grid_size", "workgroup_size") for axis in "xyz"},
)
_SYMBOL: Columns = {
    **numbers(symbol="id", vgprs="arch_vgpr_count", agprs="accum_vgpr_count", sgprs="sgpr_count"),
    "kernel": (pl.String, "COALESCE(NULLIF(display_name, ''), kernel_name)"),
}
_AGENT: Columns = {
    **numbers(id="id", number="logical_index"),
    **{name: (pl.String, name) for name in ("name", "product_name", "extdata")},
}
_READING: Columns = {**numbers(launch="event_id", counter="pmc_id"), "value": (pl.Float64, "value")}
_COPY = _TIMED | numbers(
    name="T.name_id", thread="T.tid", origin="T.src_agent_id", destination="T.dst_agent_id", bytes="T.size"
)
_MESSAGE = "CASE WHEN E.extdata <> '{}' AND json_valid(E.extdata) THEN json_extract(E.extdata, '$.message') END"
_ABOUT_EVENT: Columns = {**numbers(domain="E.category_id"), "message": (pl.String, _MESSAGE)}
_REGION: Columns = {**_TIMED, **numbers(name="T.name_id", thread="T.tid"), **_ABOUT_EVENT}
_INSTANT: Columns = {
    **numbers(start_ns="T.timestamp", end_ns="T.timestamp", correlation_id="E.stack_id", thread="K.tid"),
    **_ABOUT_EVENT,
}


def _read(probe: Probe) -> Recording:
    with opened(probe) as database:
        names = [name for name in database.tables() if name.startswith(_DISPATCH_TABLE)]
        if not names or any("start" not in database.columns(name) for name in names):
            raise TuiprofError("read", "its tables are not those of rocpd schema 3", _CONVERT, probe.path)
        processes = [_read_process(Tables(database, name.removeprefix(_DISPATCH_TABLE))) for name in names]
        return replace(sdk_tables.as_ranks(processes), diagnostics=tuple(database.diagnostics))


def _read_process(tables: Tables) -> tuple[int | None, Recording]:
    optional = tables.database.optional
    pids = tables.frame("info_process", numbers(pid="pid"))["pid"]
    agents = dict(_agents(tables))
    gpus = {key: agent.gpu for key, agent in agents.items()}
    dispatches = _dispatches(tables, gpus)
    events = [optional("copies", lambda: _copies(tables, gpus)), optional("calls and markers", lambda: _calls(tables))]
    return next(iter(pids), None), Recording(
        optional("counters", lambda: _passes(tables, dispatches)) or (Pass(dispatches),),
        samples=optional("PC samples", lambda: read_samples(tables)),
        events=sdk_tables.stacked(events),
        devices=sdk_tables.gpu_devices(list(agents.values())),
    )


def _agents(tables: Tables) -> Iterator[tuple[int, Agent]]:
    for key, number, name, product, details in tables.frame("info_agent", _AGENT).iter_rows():
        try:
            agent = msgspec.json.decode(details or "{}", type=Agent)
        except (msgspec.DecodeError, RecursionError) as error:
            tables.database.report("bad-cell", f"the specs of agent {number} cannot be read: {error}.")
            agent = Agent()
        yield key, msgspec.structs.replace(agent, name=name or "", product_name=product or "", logical_node_id=number)


def _dispatches(tables: Tables, gpus: Mapping[int, int | None]) -> pl.DataFrame:
    shaped = (
        batch.with_columns(volume("grid_size"), volume("workgroup_size")).drop(pl.selectors.ends_with("_x", "_y", "_z"))
        for batch in tables.batches("kernel_dispatch", _DISPATCH, tables.with_event)
    )
    symbols = tables.frame("info_kernel_symbol", _SYMBOL).unique("symbol")
    dispatches = pl.concat(list(shaped)).join(symbols, "symbol", "left", maintain_order="left")
    dispatches = dispatches.with_columns(
        kernel=pl.coalesce(looked_up("rename", tables.strings, pl.String), "kernel"),
        gpu=looked_up("agent", gpus, pl.Int64),
    )
    if orphans := dispatches.filter(pl.any_horizontal(pl.col("kernel", "gpu").is_null())).height:
        amount = counted(orphans, "dispatch")
        tables.database.report("bad-cell", f"the kernel or GPU of {amount} is not in the database. They are kept.")
    return dispatches.drop("symbol", "rename", "agent")


def _passes(tables: Tables, dispatches: pl.DataFrame) -> tuple[Pass, ...]:
    # Streamed counters share the table, but belong to moments and not to dispatches.
    whole = "WHERE sample_id IS NULL" if "sample_id" in tables.columns("pmc_event") else ""
    readings = pl.concat([sdk_tables.summed_readings(batch) for batch in tables.batches("pmc_event", _READING, whole)])
    # So do the sizes and addresses of the driver's events, such as page migrations.
    for table in ("region", "sample") if readings.height else ():
        owners = tables.frame(table, numbers(launch="event_id")).join(dispatches, "launch", "anti")
        readings = readings.join(owners, "launch", "anti", maintain_order="left")
    if not readings.height:
        return ()
    lists = sdk_tables.listed_readings(sdk_tables.summed_readings(readings), tables.texts("info_pmc", "name"))
    if orphans := int(lists.join(dispatches, "launch", "anti")["value"].list.len().sum()):
        amount = counted(orphans, "counter reading")
        tables.database.report("bad-cell", f"no dispatch matches {amount}, so they are left out.")
    launches = dispatches.join(lists, "launch", maintain_order="left")
    if not launches.height:
        return ()
    passes = split_passes(launches, str(tables.database.path))
    return sdk_tables.with_uncounted(passes, dispatches.join(lists, "launch", "anti"))


def _copies(tables: Tables, gpus: Mapping[int, int | None]) -> pl.DataFrame:
    return tables.frame("memory_copy", _COPY, tables.with_event).with_columns(
        sdk_tables.copy_gpu(gpus), name=looked_up("name", tables.strings, pl.String), category=pl.lit("copy")
    )


def _calls(tables: Tables) -> pl.DataFrame:
    regions = tables.frame("region", _REGION, tables.with_event)
    # A marker without duration is stored as a sample.
    track = f"LEFT JOIN {tables.name('track')} K ON K.id = T.track_id"
    instants = tables.frame("sample", _INSTANT, f"{tables.with_event} {track} WHERE E.extdata LIKE '%message%'")
    domain = looked_up("domain", tables.strings, pl.String)
    is_marker = domain.str.contains("(?i)marker|roctx") | pl.col("message").is_not_null()
    of_driver = domain.str.contains("(?i)kfd").fill_null(False)  # page faults and the like are no calls of the host
    return (
        pl.concat([regions, instants], how="diagonal")
        .filter(~of_driver)
        .with_columns(
            name=pl.coalesce("message", looked_up("name", tables.strings, pl.String), domain),
            category=pl.when(is_marker).then(pl.lit("marker")).otherwise(pl.lit("api")),
        )
    )


def _guid(probe: Probe) -> str | None:
    found = re.search(rb"rocpd_[a-z_]+_([0-9a-f]{8}_[0-9a-f_]{27})", probe.head)
    return found[1].decode().replace("_", "-") if found else None


FORMAT = Format(
    "rocpd database", "container", lambda probe: has_table(probe, "rocpd_info_"), _read, guid=_guid, precedence=1
)
