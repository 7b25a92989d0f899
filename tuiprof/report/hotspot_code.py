"""The code around a row of the hotspots: its source, its instructions and what it waits for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from rich.console import RenderableType
from rich.text import Text

from tuiprof.analysis.samples.lines import inline_chains
from tuiprof.analysis.samples.sources import source_lines, split_frame
from tuiprof.analysis.samples.waits import awaited, is_wait
from tuiprof.analysis.study import Study
from tuiprof.model.samples import FRAME_SEPARATOR
from tuiprof.model.units import plain
from tuiprof.report.columns import Row
from tuiprof.report.hotspots import instruction_text, share, short_source, tidy
from tuiprof.report.lines import one_line

_CONTEXT_LINES = 3
_SHOWN = 4  # awaited instructions, and inline chains
_LONGEST_LINE = 500


@dataclass(frozen=True)
class Section:
    title: str
    full: Sequence[RenderableType]
    brief: Sequence[Text]  # one line each, most telling first


def waits(study: Study, row: Row) -> Section | None:
    if not is_wait(row):
        return None
    found = awaited(study, row)
    lines = [
        _with_aside(f"{one.address:#x} {tidy(one.text)}", short_source(one.source or "")) for one in found[:_SHOWN]
    ]
    if row["address"] is None:
        lines = [Text("unknown without addresses (--output-format json)", "muted")]
    elif not found:
        lines = [Text("no earlier instruction was found", "muted")]
    elif len(found) > _SHOWN:
        lines.append(Text(f"and {len(found) - _SHOWN:,} more", "muted"))
    basis = "inferred" if not found or found[0].complete else "inferred from sampled code"
    brief = Text.assemble(("Waits for (inferred): ", "heading"), lines[0])
    return Section(f"Likely waits for ({basis})", [*map(one_line, lines)], [brief])


def source(study: Study, row: Row, excerpt: bool) -> Section | None:
    """Where the file is not here, its whole path, which is what --source-map needs."""
    if not row["source"]:
        return None
    leaf, *callers = row["source"].split(FRAME_SEPARATOR)
    file, number = split_frame(leaf)
    text = source_lines(study, file)
    path = Text(plain(leaf + " (not found)" * (not text)), "muted")
    if not excerpt:
        return Section("Source", [path], [])
    chain = [Text(plain(f"inlined at {short_source(caller)}"), "muted") for caller in callers]
    code = [Text(plain(text[number - 1].strip()[:_LONGEST_LINE]))] if 0 < number <= len(text) else []
    if "instruction" in row:
        brief = [Text("  ").join([Text(plain(short_source(leaf)), "accent"), *code]), *chain]
    else:
        brief = code or [path]
    return Section("Source", [path, *(_excerpt(text, number) if code else ()), *chain], brief)


def instructions(members: pl.DataFrame, height: int) -> Section | None:
    if members.is_empty():
        return None
    most = max(height // 3, 5)
    lines = [
        _with_aside(f"{share(one):>8} {instruction_text(one)}", one["stalls_on"] or "")
        for one in members.head(most).iter_rows(named=True)
    ]
    title = "Instructions" if members.height <= most else f"Hottest of {members.height:,} instructions"
    return Section(title, [*map(one_line, lines)], lines)


def chains(members: pl.DataFrame) -> Section | None:
    lines = [
        Text(plain(f"{share(one):>8} " + " inlined at ".join(map(short_source, one["source"].split(FRAME_SEPARATOR)))))
        for one in inline_chains(members).head(_SHOWN).iter_rows(named=True)
    ]
    return Section("Inline chains", lines, lines) if lines else None


def _excerpt(text: Sequence[str], number: int) -> list[Text]:
    first = max(number - _CONTEXT_LINES, 1)
    near = [line[:_LONGEST_LINE] for line in text[first - 1 : number + _CONTEXT_LINES]]
    indent = min((len(line) - len(line.lstrip()) for line in near if line.strip()), default=0)
    return [
        one_line(Text(plain(f"{'›' if n == number else ' '}{n:>5} {line[indent:]}"), "" if n == number else "muted"))
        for n, line in enumerate(near, first)
    ]


def _with_aside(text: str, aside: str) -> Text:
    return Text.assemble(plain(text), "  ", (plain(aside), "muted"))
