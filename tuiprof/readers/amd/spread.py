"""From readings in long form to a column for each counter, pass by pass."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import Counter
from tuiprof.readers.amd.counter_names import counters_of_pass
from tuiprof.readers.amd.multiplex import demultiplexed
from tuiprof.readers.amd.readings import Readings
from tuiprof.readers.arrays import np
from tuiprof.readers.base import Pass
from tuiprof.readers.probe import MAX_COLUMNS

MAX_COUNTER_SETS = 1000
_LAUNCHES_AROUND_A_STRAY = 8


@dataclass
class _Group:
    """Launches that collected one set of counters, or a part of it where rows were lost."""

    counters: frozenset[int]
    launches: np.ndarray


def spread_passes(launches: pl.DataFrame, file: str) -> tuple[Pass, ...]:
    """From launches with the list columns `counter` and `value`."""
    rows = launches.select("counter", "value").with_row_index("launch").explode("counter", "value")
    readings = Readings.joined([Readings.of(rows["launch"].to_numpy(), rows["counter"], rows["value"])])
    return spread(launches.drop("counter", "value"), readings, file)


def spread(launches: pl.DataFrame, readings: Readings, file: str, add_repeats: bool = False) -> tuple[Pass, ...]:
    """Different sets of counters are passes where dispatch ids repeat, and multiplexed where they do not."""
    sets = [_Group(*found) for found in readings.counter_sets(launches.height)]
    if len(readings.names) > MAX_COLUMNS or len(sets) > MAX_COUNTER_SETS:
        cause = f"it has over {MAX_COLUMNS:,} counters, or over {MAX_COUNTER_SETS:,} different sets of them"
        raise TuiprofError("read", cause, "Use the file as the profiler wrote it.", file)
    ids = launches.select(name for name in ("guid", "dispatch_id") if name in launches).hash_rows()
    groups = _whole_sets(sets, ids.to_numpy())
    if len(groups) <= 1:
        if not ids.is_unique().all() and "pid" in launches and launches["pid"].n_unique() > 1:
            launches = launches.with_columns(rank=pl.col("pid").cast(pl.String))  # processes joined in one file
        return tuple(_spread(launches, readings, group, "", file, add_repeats) for group in groups)
    label = "set" if ids.is_unique().all() else "pass"
    passes = [_spread(launches, readings, one, f"{label}_{n}", file, add_repeats) for n, one in enumerate(groups)]
    return (demultiplexed(passes),) if label == "set" else tuple(passes)


def _whole_sets(sets: list[_Group], ids: np.ndarray) -> list[_Group]:
    whole: list[_Group] = []
    for part in sorted(sets, key=lambda one: (-len(one.counters), -len(one.launches))):
        for group in whole:
            if _is_variant(part, group) and not np.isin(ids[part.launches], ids[group.launches]).any():
                group.counters |= part.counters
                group.launches = np.sort(np.concatenate([group.launches, part.launches]))
                break
        else:
            whole.append(part)
    return sorted(whole, key=lambda group: int(group.launches[0]))


def _is_variant(part: _Group, group: _Group) -> bool:
    """A lost row or a garbled name must not be taken for multiplexing, which would fill the gap."""
    is_stray = len(part.launches) == 1 and len(group.launches) >= _LAUNCHES_AROUND_A_STRAY
    return is_stray or 2 * len(part.counters & group.counters) > len(part.counters) or not part.counters


def _spread(launches: pl.DataFrame, readings: Readings, group: _Group, name: str, file: str, add: bool) -> Pass:
    rows = np.full(launches.height, -1, np.int32)
    rows[group.launches] = np.arange(len(group.launches))
    slots = sorted(group.counters)
    first = counters_of_pass([readings.names[slot] for slot in slots], name, file)
    counters, columns = {}, []
    for repeat, matrix in enumerate(readings.scattered(rows, slots, add)):
        replay = f"{name}_replay_{repeat}".lstrip("_")
        for counter, values in zip(first, matrix, strict=True):
            if repeat:
                counter = Counter(f"{counter.name}@{replay}", replay, file)
            if counter.name not in counters and not (repeat and np.isnan(values).all()):
                counters[counter.name] = counter
                columns.append(pl.Series(counter.name, values, nan_to_null=True))
    return Pass(launches[group.launches].hstack(columns), counters, first[0].pass_name if first else name)
