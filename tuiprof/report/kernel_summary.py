"""One kernel or dispatch at a glance: its launch, how busy the GPU was, its durations and its findings."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from tuiprof.analysis.durations import Spread, duration_spread
from tuiprof.analysis.findings import findings, findings_left_out, kernel_readings
from tuiprof.analysis.findings.launches import usual_launches
from tuiprof.analysis.findings.loads import UNITS, is_nvidia, unit_label
from tuiprof.analysis.hotspots import hotspots
from tuiprof.analysis.kernels import kernels
from tuiprof.analysis.samples.attribution import has_samples
from tuiprof.analysis.study import Study
from tuiprof.model import units
from tuiprof.model.selection import Selection
from tuiprof.model.symbols import elide
from tuiprof.report.columns import Row, bar
from tuiprof.report.findings import advice_line, finding_in_full, finding_line

_TALL = 16  # from this height on, nothing is cut to a line
_NAME_LINES = 4
_HOT_INSTRUCTIONS = 5
_GAP = "   "
_BLOCKS = " ▁▂▃▄▅▆▇█"
Gauge = tuple[str, float, str]  # label, percentage, and a sign to put before it


def kernel_summary(study: Study, selection: Selection, width: int, height: int) -> RenderableType:
    """For a selection of one kernel or dispatch. Of several kernels, it describes the longest."""
    launches = usual_launches(study, selection)
    launch = launches.row(0, named=True) if launches.height else {}
    total = {} if launch else _first(kernels(study, selection).to_dicts())
    hot = hotspots(study, selection).head(_HOT_INSTRUCTIONS).to_dicts() if has_samples(study) else []
    hot = [row for row in hot if row["pct"]]
    kernel = (launch or total or _first(hot)).get("kernel")
    readings = kernel_readings(study, selection)
    reading = _first(readings.filter(readings["kernel"].eq_missing(kernel)).to_dicts())
    found = [row for row in findings(study, selection).to_dicts() if row["kernel"] == kernel]
    if not (launch or total or hot):
        return Text("No dispatches or samples belong to this row.", "muted")

    name, facts = units.plain(study.short_names.get(kernel or "", "Unknown kernel")), _launch_facts(study, launch)
    spread = duration_spread(study, selection, bins=max(8, min(width - 4 if height >= _TALL else width - 58, 48)))
    note = [Text(left_out, "muted")] if (left_out := findings_left_out(study, selection)) else []
    if height >= _TALL:
        parts: list[Sequence[RenderableType]] = [
            [Text(elide(units.plain(kernel or name), width * _NAME_LINES), "heading", overflow="fold")],
            _packed(facts, width),
            [_gauge(gauge, 11, min(width - 20, 32)) for gauge in _gauges(study, reading)],
            _tall_durations(spread) if spread else _totals(total),
            [*map(finding_in_full, found), *note],
            [Text("Hottest instructions", "muted"), *map(_hot_line, hot)] if hot else [],
        ]
        return Group(*[line for part in parts if part for line in (Text(), *part)][1:])

    name = elide(name, max(width // 3, width - len(_GAP.join(["", *facts]))))
    lines = [Text.assemble((name, "heading"), *(_GAP + fact for fact in facts))]
    lines += _gauge_line(_gauges(study, reading, headline=True), width)
    lines += [_short_durations(spread)] if spread else _totals(total)
    room = height - len(lines) - len(note)
    lines += [*_short_findings(found, room), *note, *map(_hot_line, hot)]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return Group(*lines[:height])


def _first(rows: Sequence[Row]) -> Row:
    return rows[0] if rows else {}


def _launch_facts(study: Study, launch: Row) -> list[str]:
    registers, lds, scratch = ("registers", "shared", "local") if is_nvidia(study) else ("VGPRs", "LDS", "scratch")
    grid, group = launch.get("grid_size"), launch.get("workgroup_size")
    shape = f"grid {grid:,} / {group:,}" if grid and group else f"grid {grid:,}" if grid else ""
    accumulators = f"+{launch['agprs']}" if launch.get("agprs") else ""
    facts = [
        shape + (f" (1 of {launch['shapes']:,} shapes)" if shape and launch["shapes"] > 1 else ""),
        launch.get("vgprs") and f"{launch['vgprs']}{accumulators} {registers}",
        launch.get("lds_bytes") and f"{units.size(launch['lds_bytes'])} {lds}",
        launch.get("scratch_bytes") and f"{units.size(launch['scratch_bytes'])} {scratch}",
    ]
    return [fact for fact in facts if fact]


def _packed(facts: Sequence[str], width: int) -> list[Text]:
    """Wrapped between facts, never inside one."""
    lines: list[str] = []
    for fact in facts:
        if lines and len(lines[-1] + _GAP + fact) <= width:
            lines[-1] += _GAP + fact
        else:
            lines.append(fact)
    return [Text(line) for line in lines]


def _gauges(study: Study, reading: Row, headline: bool = False) -> list[Gauge]:
    """As a headline: the busiest unit of each side, and the occupancy."""
    gauges: list[Gauge] = []
    for memory in (False, True):
        side = {name: unit for name, unit in UNITS.items() if unit.memory == memory}
        loads = {name: reading[unit.metric] for name, unit in side.items() if reading.get(unit.metric) is not None}
        named = {name: load for name, load in loads.items() if not side[name].summary}
        loads = loads if is_nvidia(study) or not named else named
        if headline and loads:
            top = reading["busiest"] if reading["busiest"] in loads else max(loads, key=loads.__getitem__)
            loads = {top: loads[top]}
        labels = {name: unit_label(study, name) for name in loads}
        gauges += [
            (label.capitalize() if label.islower() else label, loads[name], "") for name, label in labels.items()
        ]
    if reading.get("occupancy_pct") is not None:
        gauges.append(("Occupancy", reading["occupancy_pct"], ""))
    elif reading.get("limit_pct") is not None:
        gauges.append(("Occupancy", reading["limit_pct"], "≤"))
    extras = {"L2 hits": "l2_hit_pct", "L1 hits": "l1_hit_pct", "Lanes used": "active_lane_pct"}
    gauges += [(label, reading[id], "") for label, id in extras.items() if reading.get(id) is not None]
    return gauges[:3] if headline else gauges


def _gauge(gauge: Gauge, label_width: int, bar_width: int) -> Text:
    label, share, sign = gauge
    figure = f"{sign}{'<1' if 0 < share < 1 else units.number(round(share))}%"
    filled = bar(share, bar_width)
    filled.rstrip()
    track = ("·" * (bar_width - filled.cell_len), "muted")
    return Text.assemble(f"{label:<{label_width}} ", filled, track, f" {figure:>4}")


def _gauge_line(gauges: Sequence[Gauge], width: int) -> list[Text]:
    if not gauges:
        return []
    spare = width + len(_GAP) - sum(len(label) + len(sign) + 6 + len(_GAP) for label, _, sign in gauges)
    return [Text(_GAP).join(_gauge(gauge, 0, max(3, min(spare // len(gauges), 12))) for gauge in gauges)]


def _histogram(spread: Spread, rows: int) -> list[Text]:
    """A bin that holds anything shows."""
    levels = [math.ceil(8 * rows * count / max(spread.counts)) for count in spread.counts]
    lines = []
    for row in reversed(range(rows)):
        line = Text("".join(_BLOCKS[min(max(level - 8 * row, 0), 8)] for level in levels), "bar")
        if spread.own_bin is not None:
            line.stylize("warning", spread.own_bin, spread.own_bin + 1)
        lines.append(line)
    return lines


def _typical(spread: Spread) -> str:
    if spread.calls == 1:
        return f"{units.duration(spread.median_ns)}, its only call"
    if spread.own_ns is None:
        return f"median {units.duration(spread.median_ns)}"
    return f"this one {spread.own_ns / spread.median_ns:,.2f}× median"


def _short_durations(spread: Spread) -> Text:
    if not spread.counts:
        every = _typical(spread) if spread.calls == 1 else f"{units.duration(spread.min_ns)} in every call"
        return Text(f"Duration {every}")
    low, high = units.duration(spread.min_ns), units.duration(spread.max_ns)
    return Text.assemble(f"Durations {low} ", *_histogram(spread, 1), f" {high}{_GAP}{_typical(spread)}")


def _tall_durations(spread: Spread) -> list[Text]:
    if not spread.counts:
        return [_short_durations(spread)]
    low, high = units.duration(spread.min_ns), units.duration(spread.max_ns)
    middle = ("log scale" if spread.logarithmic else "").center(len(spread.counts) - len(low) - len(high))
    pointer = [] if spread.own_bin is None else [Text(" " * spread.own_bin + "▲", "warning")]
    heading = Text(f"Durations of {units.counted(spread.calls, 'call')}: {_typical(spread)}")
    return [heading, *_histogram(spread, 3), *pointer, Text(low + middle + high, "muted")]


def _totals(total: Row) -> list[Text]:
    """Of a kernel that only a summary file lists."""
    if not total.get("calls"):
        return []
    line = f"{units.counted(total['calls'], 'call')}, {units.duration(total['mean_ns'])} on average"
    if total["min_ns"] is not None and total["max_ns"] is not None:
        line += f", from {units.duration(total['min_ns'])} to {units.duration(total['max_ns'])}"
    return [Text(line), Text("The profile has only totals, no single dispatches.", "muted")]


def _short_findings(found: Sequence[Row], room: int) -> list[Text]:
    """A line each, and the first one's advice; those that do not fit are named."""
    if not found:
        return []
    advice = [Text.assemble("  ", advice_line(found[0]))] if found[0]["advice"] and room > 2 else []
    lines = [finding_line(found[0]), *advice]
    if len(lines) + len(found) - 1 <= room:
        return [*lines, *map(finding_line, found[1:])]
    shown = max(room - len(lines) - 1, 0) + 1
    rest = ", ".join(units.plain(row["finding"]) for row in found[shown:])
    return [*lines, *map(finding_line, found[1:shown]), Text.assemble(("also ", "muted"), (rest, "warning"))][:room]


def _hot_line(row: Row) -> Text:
    where = units.plain(row["instruction"] or (hex(row["address"]) if row["address"] is not None else "not decoded"))
    count = f" ({units.counted(row['samples'], 'sample')})" if row.get("samples") else ""
    return Text.assemble(
        f"{units.percent(row['pct']):>6}", (count, "muted"), f"  {where}", no_wrap=True, overflow="ellipsis"
    )
