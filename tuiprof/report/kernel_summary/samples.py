"""Where a kernel's PC samples fell."""

from __future__ import annotations

import re

from rich.text import Text

from tuiprof.analysis.hotspots import hotspots
from tuiprof.analysis.samples.attribution import has_samples
from tuiprof.analysis.study import Study
from tuiprof.model import units
from tuiprof.model.selection import Selection
from tuiprof.report.columns import Row

_INSTRUCTIONS, _STALLS = 5, 3


def hottest(study: Study, selection: Selection) -> list[Row]:
    rows = hotspots(study, selection).head(_INSTRUCTIONS).to_dicts() if has_samples(study) else []
    return [row for row in rows if row["pct"]]


def stall_lines(study: Study, selection: Selection) -> list[Text]:
    """The commonest reasons, as shares of all samples."""
    rows = hotspots(study, selection, "stall").drop_nulls("stall_reason").head(_STALLS).to_dicts()
    shares = ", ".join(f"{units.plain(row['stall_reason'])} {row['pct_of_all']:.0f}%" for row in rows)
    return [Text.assemble(("Stalls ", "muted"), shares)] if shares else []


def instruction_line(row: Row) -> Text:
    what = row["instruction"] or (hex(row["address"]) if row["address"] is not None else "not decoded")
    count = f" ({units.counted(row['samples'], 'sample')})" if row.get("samples") else ""
    place = re.split(r"[/\\]", (row["source"] or "").partition(" -> ")[0])[-1]
    parts = ((count, "muted"), f"  {units.plain(what).strip()}", (f"  {units.plain(place)}".rstrip(), "muted"))
    return Text.assemble(f"{units.percent(row['pct']):>6}", *parts, no_wrap=True, overflow="ellipsis")
