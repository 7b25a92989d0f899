"""What a reader is, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from tuiprof.model.device import Device
from tuiprof.model.profile import Counter, Diagnostic
from tuiprof.readers.probe import Probe

# A `whole` file needs no siblings. The others are parts of a run, found by folder and prefix.
Role = Literal["whole", "export", "counters", "trace", "samples", "events", "devices", "summary", "by-product"]


@dataclass(frozen=True)
class Pass:
    """The dispatches of one execution: any columns of `schema.DISPATCHES`, then one for each counter."""

    dispatches: pl.DataFrame
    counters: Mapping[str, Counter] = field(default_factory=dict)
    name: str = ""


@dataclass(frozen=True)
class Recording:
    """The content of one file. Frames may lack columns of their schema; ingest adds `run` and `rank` where null."""

    passes: tuple[Pass, ...] = ()
    samples: pl.DataFrame | None = None
    events: pl.DataFrame | None = None
    totals: pl.DataFrame | None = None
    advice: pl.DataFrame | None = None
    devices: tuple[Device, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class Format:
    name: str
    role: Role
    recognise: Callable[[Probe], bool]
    read: Callable[[Probe], Recording]
    rank: Callable[[Probe], str | None] = lambda probe: None  # the rank that the file records, found cheaply
