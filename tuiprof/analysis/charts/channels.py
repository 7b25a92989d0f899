"""How evenly traffic is spread over the channels of the L2 cache."""

from __future__ import annotations

import re

import polars as pl

from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.expr.compile import divide
from tuiprof.model.selection import Selection

_PER_CHANNEL = re.compile(r"(?:TCC|GL2C)_(?:(EA)0?_)?(\w+)\[(\d{1,6})\]")
_COUNTS = {
    "REQ": "requests",
    "READ": "reads",
    "WRITE": "writes",
    "ATOMIC": "atomics",
    "HIT": "hits",
    "MISS": "misses",
    "EA_RDREQ": "fabric_reads",
    "EA_WRREQ": "fabric_writes",
    "EA_RDREQ_LEVEL": "fabric_read_wait",
    "TAG_STALL": "tag_stall_cycles",
}


def channels(study: Study, selection: Selection) -> pl.DataFrame:
    """A row for each channel, with the counts of a mean dispatch. `vs_mean` compares its requests with the others'."""
    return study.remember(("channels", selection), lambda: _channels(study, selection))


def has_channels(study: Study) -> bool:
    return any(map(_PER_CHANNEL.fullmatch, study.profile.counters))


def _channels(study: Study, selection: Selection) -> pl.DataFrame:
    counters = {}
    for name in study.profile.counters:
        match = _PER_CHANNEL.fullmatch(name)
        if match and (count := _COUNTS.get("_".join(filter(None, match.group(1, 2))))):
            counters[name] = (int(match[3]), count)
    dispatches = selected(study, selection, ["row", *counters])
    by_channel: dict[int, dict[str, float | None]] = {}
    if dispatches.height:
        means = dispatches.mean().row(0, named=True)
        for name, (channel, count) in counters.items():
            by_channel.setdefault(channel, {"channel": channel})[count] = means[name]
    schema = {"channel": pl.Int64, **dict.fromkeys(_COUNTS.values(), pl.Float64)}
    table = pl.DataFrame(list(by_channel.values()), schema).sort("channel")
    lookups = pl.col("hits") + pl.col("misses")
    requests = pl.coalesce("requests", lookups)
    return table.select(
        "channel",
        requests,
        divide(requests, requests.mean()).alias("vs_mean"),
        (100 * divide(pl.col("hits"), lookups)).alias("hit_pct"),
        *("reads", "writes", "atomics", "fabric_reads", "fabric_writes", "tag_stall_cycles"),
        divide(pl.col("fabric_read_wait"), pl.col("fabric_reads")).alias("read_latency_cycles"),
    )
