"""The lines around the table: title, tabs, selection and keys."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.text import Text

from tuiprof.analysis.overview import Overview, overview
from tuiprof.model.symbols import elide
from tuiprof.model.units import counted, plain
from tuiprof.tui.view import Context

_SHORTEST_TITLE = 16


@dataclass(frozen=True)
class Headline:
    overview: Overview
    selection: str
    baseline: str


def headline(context: Context) -> Headline:
    baseline = context.baseline.label if context.baseline else ""
    return Headline(overview(context.study, context.selection), context.selection.describe(), baseline)


def title_line(title: str, facts: Overview, width: int) -> Text:
    if facts.suspect:
        trust = Text(f"! {facts.suspect:,} suspect ", "error")
    else:
        trust = Text(f"? {counted(facts.warnings, 'warning')} " if facts.warnings else "", "warning")
    room = width - len(trust) - len(" tuiprof   ")
    spare = room - min(len(title), _SHORTEST_TITLE) - len(facts.size) - len(" ·  · ")
    device = facts.device if len(facts.device) <= spare else facts.device.rpartition(" ")[2]  # its architecture
    about = plain(f" · {' · '.join(filter(None, (device, facts.size)))}")
    name = elide(plain(title), max(room - len(about), _SHORTEST_TITLE))
    return _justified(Text.assemble((" tuiprof  ", "heading"), (name, "accent"), about), trust, width)


def tab_line(panes: Iterable[str], current: str, width: int) -> tuple[Text, dict[str, int]]:
    """Also gives the column at which each tab ends, for the mouse."""
    labels = {pane: f"{number} {pane}" for number, pane in enumerate(panes, 1)}
    needed = sum(map(len, labels.values())) + len(labels) + 1
    if needed > width:
        labels = {pane: label if pane == current else label[:1] for pane, label in labels.items()}
    roomy = needed + len(labels) <= width
    line, ends, previous = Text(), {}, ""
    for pane, label in labels.items():
        gap = "[" if pane == current else "" if previous == current else " "
        line.append(" " if roomy and previous else "")
        line.append(f"{gap}{label}]" if pane == current else gap + label, "cursor" if pane == current else "muted")
        ends[pane], previous = len(line), pane
    return line, ends


def status_line(heading: Headline, view: str, search: str, position: str, width: int) -> Text:
    facts = heading.overview
    right = Text(plain("  ".join(filter(None, (view, search and f"/{search}", position)))) + " ", "muted")
    right.truncate(width // 2, overflow="ellipsis")
    count = f" ({facts.selected:,} of {facts.dispatches:,})" if heading.selection and facts.dispatches else ""
    versus = f"  vs {elide(plain(heading.baseline), width // 4)}" if heading.baseline else ""
    room = max(width - len(right) - len(count) - len(versus) - 3, 8)
    chosen = (elide(plain(heading.selection), room), "accent") if heading.selection else ("Everything", "muted")
    return _justified(Text.assemble(" ", chosen, (count, "muted"), (versus, "warning")), right, width)


def key_lines(keys: Sequence[tuple[str, str]], width: int, most: int) -> list[Text]:
    """As many keys as fit on `most` lines, in order. The last two, help and quit, always do."""
    entries = [Text.assemble(" ", (key, "accent"), f" {label} ") for key, label in keys]
    lines, ending = [Text()], Text().join(entries[-2:])
    for entry in entries[:-2]:
        if len(lines) < most and len(lines[-1]) + len(entry) > width:
            lines.append(Text())
        if len(lines[-1]) + len(entry) + (len(ending) if len(lines) == most else 0) <= width:
            lines[-1].append(entry)
    if len(lines) < most and len(lines[-1]) + len(ending) > width:
        lines.append(Text())
    lines[-1].append(ending)
    return lines


def _justified(left: Text, right: Text, width: int) -> Text:
    left.truncate(max(width - right.cell_len - 1, 0), overflow="ellipsis", pad=True)
    return Text.assemble(left, " ", right)
