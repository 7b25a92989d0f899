"""The two things that are compared, and what one selection means for two profiles."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from tuiprof.analysis.overview import overview
from tuiprof.analysis.samples.attribution import has_samples
from tuiprof.analysis.samples.tally import tally
from tuiprof.analysis.selecting import selected, selected_totals
from tuiprof.analysis.study import Study
from tuiprof.analysis.time.caveats import counted_processes
from tuiprof.expr.compile import known_sum
from tuiprof.model.device import lineage
from tuiprof.model.schema import PROCESS_KEY
from tuiprof.model.selection import Selection
from tuiprof.model.units import counted

SOURCE_KEY = ("kernel", "operator")
_MODEL = re.compile(r"[A-Za-z]*\d[A-Za-z\d]*")


@dataclass(frozen=True)
class Side:
    study: Study
    selection: Selection

    @property
    def hardware(self) -> str:
        return " and ".join(sorted({device.label for device in self.study.devices_in_use}))

    @cached_property
    def counted(self) -> bool:
        """Whether its times were taken while counters were collected."""
        if not (counted := counted_processes(self.study)):
            return False
        return not counted.isdisjoint(selected(self.study, self.selection, PROCESS_KEY).unique().rows())

    def sources(self) -> pl.DataFrame:
        """`calls`, `timed` and `total_ns` of each kernel under each operator, also where no launches are listed."""
        duration = pl.col("duration_ns")
        launches = selected(self.study, self.selection, [*SOURCE_KEY, "duration_ns"])
        parts = [
            launches.select(*SOURCE_KEY, calls=1, timed=duration.is_not_null().cast(pl.Int64), total_ns=duration),
            selected_totals(self.study, self.selection).select("kernel", "calls", "total_ns", "timed").collect(),
        ]
        if has_samples(self.study):
            sampled = tally(self.study, self.selection).select("kernel").unique().sort("kernel")
            parts.append(sampled.join(launches, "kernel", "anti", maintain_order="left"))
        rows = pl.concat(parts, how="diagonal_relaxed").drop_nulls("kernel")
        return rows.group_by(SOURCE_KEY, maintain_order=True).agg(pl.col("calls", "timed").sum(), known_sum("total_ns"))


def same_profile(base: Side, new: Side) -> bool:
    return base.study.whole.profile is new.study.whole.profile


def same_vendor(base: Side, new: Side) -> bool:
    return len({lineage(device.arch)[-2] for side in (base, new) for device in side.study.devices_in_use}) == 1


def other_hardware(base: Side, new: Side) -> bool:
    """Only what both profiles record can tell them apart."""
    old, now = base.study.devices_in_use, new.study.devices_in_use
    facts = (
        [{device.arch for device in devices if lineage(device.arch)[1:] != ("any",)} for devices in (old, now)],
        [{device.spec("cu_per_gpu") for device in devices} - {None} for devices in (old, now)],
    )
    if not same_vendor(base, new) or any(before and after and before != after for before, after in facts):
        return True
    # Profilers spell one model differently, as in MI300, MI300X_A1 and AMD Instinct MI300X.
    before, after = ([model for one in devices for model in _MODEL.findall(one.model)[:1]] for devices in (old, now))
    return bool(before and after) and not any(a.startswith(b) or b.startswith(a) for a in before for b in after)


def with_full_names(selection: Selection, *sides: Side) -> Selection:
    """Adds the full name of each kernel that is named exactly, in whatever form."""

    def widened(names: tuple[str, ...]) -> tuple[str, ...]:
        return (*names, *(full for side in sides for full in side.study.kernels_called(names)))

    wanted, unwanted = widened(selection.exact_kernels), widened(selection.excluded_exact_kernels)
    return replace(selection, exact_kernels=wanted, excluded_exact_kernels=unwanted)


def names_pass(selection: Selection, names: Collection[str]) -> bool:
    """Whether a pair, known by any of `names`, meets the selection's conditions on kernel names."""

    def contain(texts: Collection[str]) -> bool:
        return any(text.casefold() in name.casefold() for text in texts for name in names)

    return (
        (not selection.kernels or contain(selection.kernels))
        and (not selection.exact_kernels or any(name in names for name in selection.exact_kernels))
        and not contain(selection.excluded_kernels)
        and not any(name in names for name in selection.excluded_exact_kernels)
    )


def hardware_caveat(base: Side, new: Side) -> str:
    return f"Different hardware: {base.hardware} → {new.hardware}." if other_hardware(base, new) else ""


def caveats(base: Side, new: Side) -> list[str]:
    """The gravest first."""
    found = list(filter(None, [hardware_caveat(base, new)]))
    if same_profile(base, new):
        old, now = (selected(side.study, side.selection, ["row"])["row"] for side in (base, new))
        if both := int(old.is_in(now.implode()).sum()):
            found.append(f"The selection includes {counted(both, 'dispatch')} of the baseline. Select something else.")
    elif alone := (new.selection - base.selection).describe():
        found.append(f"Only the new profile is filtered to {alone}.")
    if base.counted != new.counted:
        which = "baseline" if base.counted else "new profile"
        found.append(f"Only the {which} was timed under counter collection, which affects times.")
    elif base.counted:
        found.append("Timed under counter collection; confirm small changes with a kernel trace.")
    for name, side in (("baseline", base), ("new", new)):
        rows = selected(side.study, side.selection, ["duration_ns"])
        if untimed := rows["duration_ns"].null_count():
            found.append(f"Times leave out {counted(untimed, f'{name} dispatch')} without a usable duration.")
        if suspect := overview(side.study, side.selection).suspect:
            found.append(f"Measurement faults affect {counted(suspect, f'{name} dispatch')}; see the warnings.")
    return found
