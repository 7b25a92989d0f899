"""What a rule is, and how it reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from tuiprof.model import schema
from tuiprof.model.profile import Severity

if TYPE_CHECKING:
    from tuiprof.analysis.rules.inspection import Inspection

Limits = Mapping[str, float]

WARNINGS: Mapping[str, Any] = {
    "rule": pl.String,
    "severity": pl.String,
    "run": pl.String,
    "rank": pl.String,
    "dispatch_id": pl.Int64,
    "kernel": pl.String,
    "message": pl.String,
    "fault": pl.Boolean,  # one of measurement, not merely slow or varied execution
    "row": pl.UInt32,  # the dispatch's position in the study
    "doubts": pl.List(pl.String),  # the counters, fields, device figures or metrics that it puts in doubt
}
CYCLES = "GRBM_GUI_ACTIVE"
# Two doubts that name no single input.
EVERY_COUNTER = "every counter"
MIXED_PASSES = "mixed passes"

# The columns that tell which dispatch a warning is about.
IDENTITY = ("row", *schema.DISPATCH_KEY, "kernel")
# Whether a dispatch belongs to the process of the row above it.
SAME_PROCESS = pl.all_horizontal(pl.col(key) == pl.col(key).shift() for key in schema.PROCESS_KEY)


@dataclass(frozen=True)
class Rule:
    id: str
    find: Callable[[Inspection, Limits], Iterable[pl.DataFrame]]
    one: str  # completes "1 of 20 dispatches ..."
    many: str  # completes "3 of 20 dispatches ..."
    cause: str
    advice: str
    thresholds: Limits = field(default_factory=dict)
    fault: bool = True
    evidence: tuple[str, ...] = ()  # worth seeing beside what the warning doubts
    drops_out: bool = False  # its values are missing from metrics already, so they cannot skew any


def flag(
    dispatches: pl.DataFrame,
    offends: pl.Expr,
    severity: Severity | pl.Expr,
    message: pl.Expr,
    doubts: Sequence[str] = (),
) -> pl.DataFrame:
    """A warning for each offending dispatch. Messages are made for those alone."""
    offenders = dispatches.filter(offends)
    if offenders.is_empty():
        return pl.DataFrame()
    return offenders.select(
        *IDENTITY,
        severity=pl.lit(severity) if isinstance(severity, str) else severity,
        message=message,
        doubts=pl.lit(list(doubts), WARNINGS["doubts"]),
    )


def overall(
    run: str | None, rank: str | None, severity: Severity, message: str, doubts: Sequence[str] = ()
) -> pl.DataFrame:
    """One warning about a whole process."""
    row = {"run": run, "rank": rank, "severity": severity, "message": message, "doubts": list(doubts)}
    return pl.DataFrame([row], {name: WARNINGS[name] for name in row})
