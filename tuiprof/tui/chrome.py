"""The lines around the table: title, tabs, selection and keys."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from rich.text import Text

from tuiprof.analysis.overview import Overview, overview
from tuiprof.model.symbols import elide
from tuiprof.model.units import counted, plain
from tuiprof.tui.view import Context

_SHORTEST_TITLE = 16
_MOST_SPANS = 5


@dataclass(frozen=True)
class Headline:
    overview: Overview
    selection: str
    baseline: str
    focused: bool  # the selection is that of the cursor


def headline(context: Context, focused: bool) -> Headline:
    baseline = context.baseline.label if context.baseline else ""
    selection = context.selection
    scattered = len(selection.dispatches) > _MOST_SPANS
    words = ("chosen launches" * scattered, (selection.without("dispatches") if scattered else selection).describe())
    return Headline(overview(context.study, selection), " · ".join(filter(None, words)), baseline, focused)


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


def tab_line(panes: Iterable[str], current: str, empty: Collection[str], width: int) -> tuple[Text, dict[str, int]]:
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
        style = "cursor" if pane == current else "muted" if pane in empty else ""
        line.append(f"{gap}{label}]" if pane == current else gap + label, style)
        ends[pane], previous = len(line), pane
    return line, ends


def strip_line(
    names: Sequence[str], current: str, title: str, empty: Collection[str], aside: str, width: int
) -> tuple[Text, dict[str, int]]:
    """A pane's views, and the column at which each ends. If they do not fit, those without data go first."""
    right = Text(plain(aside) + " ", "muted")
    right.truncate(width // 2, overflow="ellipsis")
    room = width - right.cell_len - 1
    labels = {name: f"[{elide(plain(title or name), max(room - 6, 8))}]" if name == current else name for name in names}
    shown = list(names)

    def needed() -> int:
        return sum(len(labels[name]) + 2 for name in shown)

    if needed() > room:
        shown = [name for name in names if name == current or name not in empty]
    wanted = len(shown)
    while len(shown) > 1 and needed() + 4 * (len(shown) < wanted) > room:
        shown.pop(0 if 2 * shown.index(current) >= len(shown) else -1)
    line, ends = Text(), {}
    for name in shown:
        line.append(" ").append(labels[name], "accent" if name == current else "muted" if name in empty else "")
        ends[name] = len(line.append(" "))
    line.append(f" +{wanted - len(shown)}" * (len(shown) < wanted), "muted")
    return _justified(line, right, width), ends


def status_line(heading: Headline, width: int) -> Text:
    facts = heading.overview
    right = Text("Esc: all kernels " * heading.focused, "muted")
    count = f" ({facts.selected:,} of {facts.dispatches:,})" if heading.selection and facts.dispatches else ""
    most = max(width // 3, width - len(heading.selection or "Everything") - len(count) - len(right) - 8)
    versus = f"  vs {elide(plain(heading.baseline), most)}" if heading.baseline else ""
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
