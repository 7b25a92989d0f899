"""What a reader should know before trusting a comparison."""

from __future__ import annotations

from tuiprof.analysis.compare.sides import Side, other_hardware, same_profile
from tuiprof.analysis.overview import overview
from tuiprof.analysis.selecting import selected
from tuiprof.model.units import counted


def caveats(base: Side, new: Side) -> list[str]:
    """The gravest first."""
    found = []
    if other_hardware(base, new):
        found.append(f"Different hardware: {base.hardware} → {new.hardware}.")
    if same_profile(base, new):
        old, now = (selected(side.study, side.selection, ["row"])["row"] for side in (base, new))
        if both := int(old.is_in(now.implode()).sum()):
            found.append(f"The selection includes {counted(both, 'dispatch')} of the baseline. Select something else.")
    elif alone := (new.selection - base.selection).describe():
        found.append(f"Only the new profile is narrowed to {alone}.")
    if base.counted != new.counted:
        which = "baseline" if base.counted else "new profile"
        found.append(f"Only the {which} was timed under counter collection, which itself changes times.")
    elif base.counted:
        found.append("Timed under counter collection; confirm small changes with a kernel trace.")
    for name, side in (("baseline", base), ("new", new)):
        rows = selected(side.study, side.selection, ["duration_ns"])
        if untimed := rows["duration_ns"].null_count():
            found.append(f"Times leave out {counted(untimed, f'{name} dispatch')} without a usable duration.")
        if suspect := overview(side.study, side.selection).suspect:
            found.append(f"Measurement faults affect {counted(suspect, f'{name} dispatch')}; see the warnings.")
    return found
