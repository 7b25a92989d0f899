"""One kernel or dispatch at a glance: its launch, how busy the GPU was, its durations and its findings."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from tuiprof.analysis.charts.durations import duration_spread
from tuiprof.analysis.findings import findings, findings_left_out, kernel_readings
from tuiprof.analysis.findings.launches import usual_launches
from tuiprof.analysis.findings.loads import is_nvidia
from tuiprof.analysis.kernels import kernels
from tuiprof.analysis.study import Study
from tuiprof.model import units
from tuiprof.model.selection import Selection
from tuiprof.model.symbols import elide
from tuiprof.report.columns import Row
from tuiprof.report.findings import counters_command, finding_in_full, findings_in_brief
from tuiprof.report.kernel_summary.durations import only_totals, short_durations, tall_durations
from tuiprof.report.kernel_summary.gauges import GAP, gauge_block, gauge_line, gauges_of
from tuiprof.report.kernel_summary.samples import hottest, instruction_line, stall_lines

_TALL = 16  # from this height on, nothing is cut to a line
_NAME_LINES = 4


def kernel_summary(study: Study, selection: Selection, width: int, height: int) -> RenderableType:
    """For a selection of one kernel or dispatch. Of several kernels, it describes the longest."""
    launch = _first(usual_launches(study, selection).head(1).to_dicts())
    total = {} if launch else _first(kernels(study, selection).head(1).to_dicts())
    hot = hottest(study, selection)
    if not (launch or total or hot):
        return Text("No dispatches or samples belong to this row.", "muted")
    kernel = (launch or total or hot[0]).get("kernel")
    reading, found = (
        table.filter(table["kernel"].eq_missing(kernel)).to_dicts()
        for table in (kernel_readings(study, selection), findings(study, selection))
    )
    name = units.plain(study.short_names.get(kernel or "", "Unknown kernel"))
    facts = _facts(study, launch, _first(reading))
    spread = duration_spread(study, selection, bins=max(8, min(width - 4 if height >= _TALL else width - 58, 48)))
    note = [Text(left_out, "muted")] if (left_out := findings_left_out(study, selection)) else []
    stalls = stall_lines(study, selection) if hot else []
    lack = [] if hot or study.profile.counters else [Text(f"To see what limits it: {counters_command(study)}", "muted")]
    if height >= _TALL:
        name_lines = _NAME_LINES if height >= 2 * _TALL else 1
        full_name = Text(elide(units.plain(kernel or name), width * name_lines), "heading", overflow="fold")
        parts: list[Sequence[RenderableType]] = [
            [full_name, *_packed(facts, width)],
            [*map(finding_in_full, found), *note, *lack],
            gauge_block(gauges_of(study, _first(reading)), width),
            tall_durations(spread) if spread else only_totals(total),
            stalls,
            [Text("Hottest instructions", "muted"), *map(instruction_line, hot)] if hot else [],
        ]
        return Group(*[line for part in parts if part for line in (Text(), *part)][1:])

    while facts and len(GAP.join([name[: width // 3], *facts])) > width:
        facts.pop()
    name = elide(name, max(width // 3, width - len(GAP.join(["", *facts]))))
    lines = [Text.assemble((name, "heading"), *(GAP + fact for fact in facts))]
    lines += gauge_line(gauges_of(study, _first(reading), headline=True), width)
    lines += [short_durations(spread)] if spread else only_totals(total)
    lines += findings_in_brief(found, width, height - len(lines) - len(note) - len(stalls))
    lines += [*note, *stalls, *map(instruction_line, hot), *lack]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return Group(*lines[:height])


def _first(rows: Sequence[Row]) -> Row:
    return rows[0] if rows else {}


def _facts(study: Study, launch: Row, reading: Row) -> list[str]:
    registers, lds, scratch = ("regs", "shared", "local") if is_nvidia(study) else ("VGPRs", "LDS", "scratch")
    grid, group = launch.get("grid_size"), launch.get("workgroup_size")
    shape = f"grid {grid:,} / {group:,}" if grid and group else f"grid {grid:,}" if grid else ""
    accumulators = f"+{launch['agprs']}" if launch.get("agprs") else ""
    facts = [
        shape + (f" (1 of {launch['shapes']:,} shapes)" if shape and launch["shapes"] > 1 else ""),
        launch.get("vgprs") and f"{launch['vgprs']}{accumulators} {registers}",
        launch.get("lds_bytes") and f"{units.size(launch['lds_bytes'])} {lds}",
        launch.get("scratch_bytes") and f"{units.size(launch['scratch_bytes'])} {scratch}",
        # With a peak to set it against, it has a gauge instead.
        reading.get("hbm_load_pct") is None and (rate := reading.get("hbm_traffic")) and f"{units.number(rate)} GB/s",
    ]
    return [fact for fact in facts if fact]


def _packed(facts: Sequence[str], width: int) -> list[Text]:
    """Wrapped between facts, never inside one."""
    lines: list[str] = []
    for fact in facts:
        if lines and len(lines[-1] + GAP + fact) <= width:
            lines[-1] += GAP + fact
        else:
            lines.append(fact)
    return [Text(line) for line in lines]
