"""What is to be read for one rank."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tuiprof.model.profile import Diagnostic

Content = Literal["counters", "dispatches", "times", "kernels", "samples", "events", "devices", "levels"]


@dataclass(frozen=True)
class Member:
    """It is read unless a member of a lower tier already gave what it `brings`."""

    path: Path
    format: str
    execution: str = ""  # files of one execution share dispatch ids and a clock
    tier: int = 0
    brings: Content | None = None
    fault: str = ""  # why it cannot be read, if that is known already


@dataclass(frozen=True)
class RankPlan:
    """The files of one process, over all its passes. Its result depends on nothing else."""

    run: str
    rank: str | None  # None leaves it to the process id in the data
    members: tuple[Member, ...]
    notes: tuple[Diagnostic, ...] = ()  # the passes and ranks that are missing
    has_peers: bool = False
