"""Explains one row of the hotspots, in a few lines or in a whole panel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from tuiprof.analysis.samples.sources import source_lines, split_frame
from tuiprof.analysis.samples.totals import FEW_SAMPLES
from tuiprof.analysis.samples.waits import awaited, is_wait
from tuiprof.analysis.study import Study
from tuiprof.catalog.instructions.opcodes import matrix_of
from tuiprof.catalog.instructions.tables import UNKNOWN_STALL, classes, stalls
from tuiprof.model import units
from tuiprof.model.samples import FRAME_SEPARATOR
from tuiprof.model.units import counted, plain
from tuiprof.report.columns import Row
from tuiprof.report.hotspots import NO_INSTRUCTION, NO_KERNEL, NO_SOURCE, share, short_source, tidy
from tuiprof.report.stalls import legend, stacked_bar

ROOMY_FROM = 14  # lines
_CONTEXT_LINES = 3
_AWAITED_SHOWN = 4


@dataclass(frozen=True)
class Section:
    title: str
    full: Sequence[RenderableType]
    brief: Sequence[Text]  # one line each


def hotspot_detail(study: Study, row: Row, members: pl.DataFrame | None, width: int, height: int) -> RenderableType:
    """`members` are the instructions behind a row that is no instruction itself."""
    sections = [
        _heading(row),
        _states(row, width, reasons=2 if height < 9 else 4),
        _waits(study, row),
        _source(study, row),
        _members(members, max(height // 3, 5)),
    ]
    if height < ROOMY_FROM:
        return Group(*map(_one_line, [line for section in sections if section for line in section.brief][:height]))
    drawn: list[RenderableType] = []
    for section in filter(None, sections):
        drawn += [Text(), Text(section.title, "heading")] if section.title else []
        drawn += section.full
    return Group(*drawn)


def _heading(row: Row) -> Section:
    name, about = _subject(row)
    counts = Text(" · ".join(_counts(row)))
    place = [f"{row['address']:#x}"] if row.get("address") is not None else []
    place += [row["short_name"] or NO_KERNEL] if "instruction" in row else []
    title = Text(plain(name), "accent")
    where = [Text(plain(" in ".join(place)), "muted")] if place else []
    notes = [Text(plain(line)) for line in about]
    brief = Text("  ").join([*where, counts] if place else [title, counts])
    return Section("", [title, *where, counts, *notes], [brief, *notes])


def _subject(row: Row) -> tuple[str, list[str]]:
    """The row's name, and what there is to say about such a thing."""
    if "stall_reason" in row:
        return row["stall_reason"] or "(not recorded)", list(filter(None, (row["meaning"], row["advice"])))
    if "opcode" in row:
        shape, precision, accumulator = matrix_of(row["opcode"] or "")
        about = [f"{shape} (M×N×K), {precision or 'unknown'} inputs, {accumulator or 'unknown'} sums"] if shape else []
        return tidy(row.get("instruction") or row["opcode"] or NO_INSTRUCTION), about
    if "class" in row:
        known = classes().get(row["class"])
        return row["class"], [known.meaning if known else "Not decoded, or not known to tuiprof."]
    if "kernel" in row:
        return row["short_name"] or NO_KERNEL, []
    return short_source(row["source"]) if row["source"] else NO_SOURCE, []


def _counts(row: Row) -> list[str]:
    counts = []
    if row["samples"]:
        counts.append(counted(row["samples"], "sample") + f" (~ under {FEW_SAMPLES})" * row["few_samples"])
    if row.get("latency_cycles") is not None:
        counts.append(f"{row['latency_cycles']:,} cycles, {units.number(row['stall_cycles'])} stalled")
    if row.get("hits") is not None:
        counts.append(counted(row["hits"], "hit"))
    if row.get("active_lanes") is not None:
        of_wave = "" if row["lanes_pct"] is None else f" ({units.percent(row['lanes_pct'])})"
        counts.append(f"{units.number(row['active_lanes'])} lanes active{of_wave}")
    if row.get("inlined_pct"):
        counts.append(f"{units.percent(row['inlined_pct'])} in code inlined here")
    return counts or ["no samples"]


def _states(row: Row, width: int, reasons: int) -> Section | None:
    if not (entries := legend(row)):
        return None
    full: list[RenderableType] = [stacked_bar(row, width)]
    for label, meaning in entries:
        full += [label, Padding(meaning, (0, 0, 0, 2))] if meaning else [label]
    if advice := stalls().get(row["top_stall"], UNKNOWN_STALL).advice * (row["stalled"] > row["issued"]):
        full.append(Text.assemble(("Try: ", "accent"), advice))
    # The bar's main part may be the issued samples, but the reason to explain is the main stall.
    brief = [label + "  " + meaning for label, meaning in entries if meaning][:reasons]
    issued = f" {units.percent(row['issued_pct'])} issued"
    return Section("Issued and stalled", full, [stacked_bar(row, width - len(issued)) + issued, *brief])


def _waits(study: Study, row: Row) -> Section | None:
    if "instruction" not in row or not is_wait(row):
        return None
    found = awaited(study, row)
    lines = [
        Text.assemble(f"{one.address:#x} {plain(tidy(one.text))}  ", (plain(short_source(one.source or "")), "muted"))
        for one in found[:_AWAITED_SHOWN]
    ]
    if row["address"] is None:
        lines = [Text("unknown without addresses, which --output-format json records", "muted")]
    elif not found:
        lines = [Text("no earlier instruction was found", "muted")]
    elif len(found) > _AWAITED_SHOWN:
        lines.append(Text(f"and {len(found) - _AWAITED_SHOWN:,} more", "muted"))
    basis = "inferred" if not found or found[0].complete else "inferred from sampled code"
    brief = Text.assemble((f"Waits for ({basis}): ", "heading"), lines[0])
    return Section(f"Likely waits for ({basis})", [*map(_one_line, lines)], [brief])


def _source(study: Study, row: Row) -> Section | None:
    if not row.get("source"):
        return None
    leaf, *callers = row["source"].split(FRAME_SEPARATOR)
    file, number = split_frame(leaf)
    text = source_lines(study, file)
    near = range(max(number - _CONTEXT_LINES, 1), min(number + _CONTEXT_LINES, len(text)) + 1) if number else ()
    indent = min((len(text[n - 1]) - len(text[n - 1].lstrip()) for n in near if text[n - 1].strip()), default=0)
    excerpt = [
        Text(plain(f"{'›' if n == number else ' '}{n:>5} {text[n - 1][indent:][:500]}"), "" if n == number else "muted")
        for n in near
    ]
    chain = [Text(plain(f"inlined at {short_source(caller)}"), "muted") for caller in callers]
    code = [Text(plain(text[number - 1].strip()[:500]))] if number in near else []
    brief = Text("  ").join([Text(plain(short_source(leaf)), "accent"), *code, *chain])
    full = [Text(plain(leaf), "muted"), *map(_one_line, excerpt), *chain]
    return Section("Source", full, [brief] if "instruction" in row else code if row.get("hot") is None else [])


def _members(members: pl.DataFrame | None, most: int) -> Section | None:
    if members is None or members.is_empty():
        return None
    lines = [
        Text.assemble(
            f"{share(one):>6} {plain(tidy(one['instruction'] or NO_INSTRUCTION))}  ",
            (plain(one["top_stall"] or ""), "muted"),
        )
        for one in members.head(most).iter_rows(named=True)
    ]
    title = "Instructions" if members.height <= most else f"Hottest of {members.height:,} instructions"
    return Section(title, [*map(_one_line, lines)], lines)


def _one_line(text: Text) -> Text:
    return Text.assemble(text, no_wrap=True, overflow="ellipsis")
