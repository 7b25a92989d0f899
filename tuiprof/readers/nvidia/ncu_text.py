"""The details page as Nsight Compute prints it by default: a heading for each launch, then ruled tables and advice."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import polars as pl

from tuiprof.model.profile import Diagnostic
from tuiprof.readers.base import Format, Recording
from tuiprof.readers.nvidia.console import TEXT, complaints, has_banner, read_lines
from tuiprof.readers.nvidia.ncu_details import TEXT_COLUMNS, details
from tuiprof.readers.nvidia.ncu_launches import LAUNCH_COLUMNS, as_marks
from tuiprof.readers.probe import Probe
from tuiprof.readers.table import TRUNCATED

_PROCESS = re.compile(r"\s*\[(\d{1,9})\] \S.*@\S+$")
_PLACE = r", Context \d+, Stream (?P<queue>\d{1,9})(?:, Device (?P<gpu>\d{1,9}))?(?:, CC (?P<capability>[\d.]+))?\s*$"
_LAUNCH = re.compile(_PLACE)
_HAS_LAUNCH = re.compile(_PLACE.encode(), re.MULTILINE)
# Old versions print the date where later ones print the launch shape.
_AFTER_NAME = re.compile(r" (?P<grid>\([\d, ]+\))x(?P<block>\([\d, ]+\))$|, \d{4}-\w+-\d+ [\d:]+$")
_RULER = re.compile(r"\s*-{3,}(?: +-{3,})+$")
_ADVICE = re.compile(r"\s*(OPT|WRN|INF|ERR)\s{2,}(?:Est\. (Local )?Speedup: ([\d.,]+)%)?(.*)")
_COLUMNS = {name: spec[0] for name, spec in LAUNCH_COLUMNS.items()} | dict.fromkeys(TEXT_COLUMNS, pl.String)

Row = dict[str, Any]


@dataclass
class _Report:
    """Turns lines into the rows that the page would have as CSV."""

    launch: Row = field(default_factory=dict)
    pid: int | None = None
    section: str = ""
    group: str = ""
    edges: list[int] = field(default_factory=list)  # where the columns of the open table end
    heading: str = ""  # the first line of that table
    lines_in_table: int = 0
    advice: Row | None = None

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        """The text of advice is complete only once the next row is asked for."""
        for line in map(str.rstrip, lines):
            if "\0" in line:  # the heading of another launch may have been lost
                self.launch, self.edges = {"dispatch_id": self.launch.get("dispatch_id", -1)}, []
            elif place := _LAUNCH.search(line):
                yield self._begin_launch(line[: place.start()].strip(), place)
            elif process := _PROCESS.match(line):
                self.pid = int(process[1])
            elif "kernel" in self.launch and (row := self._below_heading(line)):
                yield row

    def _begin_launch(self, title: str, place: re.Match[str]) -> Row:
        shape = _AFTER_NAME.search(title)
        self.launch = {
            "dispatch_id": self.launch.get("dispatch_id", -1) + 1,
            "pid": self.pid,
            "kernel": title[: shape.start()] if shape else title,
            "capability": place["capability"],
            **{name: int(place[name]) for name in ("queue", "gpu") if place[name]},
            **(shape.groupdict() if shape else {}),
        }
        self.section, self.edges, self.advice = "", [], None
        return self.launch

    def _below_heading(self, line: str) -> Row | None:
        text = line.strip()
        if text.startswith("Section: "):
            self.section, self.group, self.edges, self.advice = text.removeprefix("Section: "), "", [], None
        elif _RULER.match(line):
            self._rule_off(line)
        elif self.edges:
            return self._metric(line)
        elif said := _ADVICE.match(line):
            words = {"kind": said[1], "reach": said[2], "speedup": said[3], "said": said[4], "rule": self.section}
            self.advice = self.launch | words
            return self.advice
        elif self.advice and line.startswith(" " * 6):
            self.advice["said"] += f" {text}"
        else:
            self.group, self.advice = text if line.startswith(" ") else "", None
        return None

    def _rule_off(self, line: str) -> None:
        """A ruler opens a table, underlines its header, or closes it."""
        if not self.edges:
            self.edges = [dashes.end() for dashes in re.finditer("-+", line)]
            self.heading, self.lines_in_table, self.advice = "", 0, None
        elif self.lines_in_table != 1 or not _is_header(self.heading):
            self.edges, self.group = [], ""

    def _metric(self, line: str) -> Row | None:
        self.heading, self.lines_in_table = self.heading or line, self.lines_in_table + 1
        is_of_metrics = len(self.edges) == 3 and ("Metric Value" in self.heading or not _is_header(self.heading))
        if not is_of_metrics or _is_header(line) or len(line) <= self.edges[1] or not line.startswith(" "):
            return None
        name, unit = self.edges[:2]
        cells = {"shown": line[:name].strip(), "unit": line[name:unit].strip(), "text": line[unit:].strip()}
        return self.launch | cells | {"section": self.section, "group": self.group}


def _is_header(line: str) -> bool:
    return line.split()[:2] == ["Metric", "Name"]


def _recognise(probe: Probe) -> bool:
    """The profiler's messages can fill any number of lines before the report."""
    if not probe.lines:
        return False
    chunks = probe.chunks() if has_banner(probe) else [probe.head]
    return any(b"Section: " in chunk and _HAS_LAUNCH.search(chunk) for chunk in chunks)


def _read(probe: Probe) -> Recording:
    lines, report = read_lines(probe), _Report()
    *whole, last = lines.filter(
        TEXT.str.contains(r"\S") | TEXT.shift().str.contains(r"\S") | (pl.col("line") == pl.len())
    )["text"]
    # The value in a last line without an end may lack digits.
    rows = list(report.rows([*whole, last] if _RULER.match(last.rstrip()) else whole))
    notes = complaints(probe, lines)
    ends_early = (last.startswith(" ") and not _RULER.match(last)) or "Section: " in "".join(whole[-1:])
    if report.edges or not report.section or ends_early:
        notes.append(Diagnostic(TRUNCATED, "warning", f"{probe.path} is cut off, and what followed is lost."))
    frame = pl.DataFrame({name: [row.get(name) for row in rows] for name in _COLUMNS}, _COLUMNS)
    return details(probe, frame, ",", notes)


def _first_launch(probe: Probe) -> list[Row]:
    rows = _Report().rows(probe.head.decode(errors="replace").split("\n")[:-1])
    return list(takewhile(lambda row: row["dispatch_id"] == 0, rows))


FORMAT = Format(
    "Nsight Compute text report",
    "whole",
    _recognise,
    _read,
    guid=lambda probe: next((f"{row['pid']} {row['kernel']}" for row in _first_launch(probe)), None),
    marks=lambda probe: as_marks(
        (f"{row['section']} {row['group']} {row['unit']}", row["shown"], row["text"])
        for row in _first_launch(probe)
        if "shown" in row
    ),
    precedence=2,
)
