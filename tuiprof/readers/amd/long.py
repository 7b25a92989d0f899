"""CSVs with a row for each dispatch and counter: counter_collection.csv and the long pmc_perf.csv."""

from __future__ import annotations

import numpy as np
import polars as pl

from tuiprof.readers.amd.counter_names import canonical, counters_of_pass
from tuiprof.readers.amd.launches import DISPATCH_IDS, KERNEL_NAMES, launch_columns, tidy_launches
from tuiprof.readers.base import Format, Pass, Recording
from tuiprof.readers.probe import Probe
from tuiprof.readers.table import Table

_SIGNATURE = (KERNEL_NAMES, DISPATCH_IDS, "Counter_Name", "Counter_Value")


def _read(probe: Probe) -> Recording:
    table = Table.find(probe, *_SIGNATURE)
    fields = launch_columns(table)
    reading = table.locate({"counter": (pl.String, "Counter_Name"), "value": (pl.Float64, "Counter_Value")})
    # One row for each launch, holding lists of its readings: far smaller than the rows as written.
    launches = table.read(
        fields | reading,
        lambda rows: (
            rows.drop_nulls("counter")
            .group_by(*fields, maintain_order=True)
            .agg(pl.col("counter").cast(pl.Categorical), "value")
        ),
    )
    passes = spread_passes(tidy_launches(launches, table), str(probe.path))
    return Recording(passes, diagnostics=tuple(table.diagnostics))


def spread_passes(launches: pl.DataFrame, file: str) -> tuple[Pass, ...]:
    """From launches with the list columns `counter` and `value` to a column for each counter."""
    identity = [name for name in ("pid", "dispatch_id") if name in launches.columns]
    if not launches.select(identity).is_duplicated().any():
        return (_spread(launches, "", file),)
    # Ids repeat where passes were concatenated. Each pass has its own set of counters.
    counter_set = pl.col("counter").list.eval(pl.element().hash() // 2**20).list.sum()
    parts = launches.with_columns(counter_set=counter_set).partition_by("counter_set", include_key=False)
    return tuple(_spread(part, f"pass_{number}", file) for number, part in enumerate(parts))


def _spread(launches: pl.DataFrame, pass_name: str, file: str) -> Pass:
    readings = launches.select("counter", "value").with_row_index("launch").explode("counter", "value")
    written = readings["counter"].cast(pl.Categorical).unique(maintain_order=True)
    names = [canonical(name) for name in written]
    slots = {name: slot for slot, name in enumerate(dict.fromkeys(names))}
    codes = written.to_physical().to_numpy()
    slot_of_code = np.zeros(int(codes.max(initial=0)) + 1, np.int64)
    slot_of_code[codes] = [slots[name] for name in names]
    # Polars's pivot is ten times slower than this scatter, and fills gaps with 0.
    cells = slot_of_code[readings["counter"].to_physical().to_numpy()] * launches.height + readings["launch"].to_numpy()
    shape = (len(slots), launches.height)
    values = np.bincount(cells, readings["value"].to_numpy(), shape[0] * shape[1]).astype(np.float64, copy=False)
    values[np.bincount(cells, minlength=values.size) == 0] = np.nan
    counters = counters_of_pass(list(slots), pass_name, file)
    columns = [pl.Series(c.name, row, nan_to_null=True) for c, row in zip(counters, values.reshape(shape), strict=True)]
    dispatches = launches.drop("counter", "value").with_columns(columns)
    return Pass(dispatches, {c.name: c for c in counters}, counters[0].pass_name if counters else pass_name)


FORMAT = Format("long counter CSV", "counters", lambda probe: bool(probe.header(*_SIGNATURE)), _read)
