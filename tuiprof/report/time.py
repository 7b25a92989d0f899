"""How the breakdown, the idle gaps and the timeline look to people."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from tuiprof.analysis.study import Study
from tuiprof.analysis.time.activity import Process, host_events, origins
from tuiprof.analysis.time.timeline import cells, extent, lanes, process_label, processes
from tuiprof.model import units
from tuiprof.model.selection import Selection, Span
from tuiprof.report.columns import Column, Row, column, columns, share_column
from tuiprof.report.lanes import draw_lanes, gutter_width
from tuiprof.report.tables import process_columns

_PRINTED_LINES = 200
MEANINGS = {
    "span": "from the first GPU event to the last",
    "kernel": "a compute kernel ran",
    "copy": "a copy or fill ran",
    "communication": "an RCCL or NCCL kernel ran",
    "unselected": "only work outside the selection ran",
    "idle": "nothing ran",
    "api": "the host was in a runtime call",
    "overlap": "both: host in a call, GPU busy",
}


def breakdown_columns(table: pl.DataFrame) -> list[Column]:
    timed = table["pct"].null_count() < table.height

    def meaning(row: Row) -> Text:
        return Text(MEANINGS[row["category"]] if timed else "sum of durations", "muted")

    exposed = "exposed_ns:3" if table["exposed_ns"].sum() else ""
    return [
        *process_columns(table),
        *columns(table, "gpu:2 category total_ns"),
        *([share_column("pct", "Of span", width=10)] if timed else []),
        *columns(table, exposed),
        Column("meaning", "Meaning", meaning, priority=4, shrink_to=24),
    ]


def gap_columns(study: Study, table: pl.DataFrame) -> list[Column]:
    return [
        *process_columns(table),
        *columns(table, "gpu:2" if table["gpu"].n_unique() > 1 else ""),
        _start_column(study, priority=3),
        column(table, "duration_ns", title="Idle"),
        *columns(table, "pct:5"),
        *columns(table, "host_call" if table["host_call"].count() else ""),
        *([column(table, "host_call_ns", title="In call", priority=2)] if table["host_call"].count() else []),
        *columns(table, "operator:2 range:4 after:4 before:2"),
    ]


def event_columns(study: Study, table: pl.DataFrame) -> list[Column]:
    return [
        *process_columns(table),
        _start_column(study, priority=1),
        *columns(table, "duration_ns"),
        column(table, "short_name", title="Event"),
        *columns(table, "lane:2 dispatch_id:3 bytes:4 category:5"),
    ]


def timeline_chart(
    study: Study,
    selection: Selection,
    process: Process,
    window: Span,
    width: int,
    height: int,
    cursor: Row | None = None,
) -> Text:
    """The lanes of one process, in at most `height` lines."""
    found = lanes(study, selection, process)
    gutter = gutter_width(found)
    room = max(width - gutter, 1)
    key = ("cells", selection, process, window, room)
    binned = list(zip(found, study.remember(key, lambda: [cells(lane, window, room) for lane in found]), strict=True))
    lines = draw_lanes(binned, window, origins(study)[process], gutter, height - 1, cursor)
    return Text("\n", no_wrap=True, overflow="crop").join([_heading(study, selection, process, window), *lines])


def gap_detail(study: Study, gap: Row) -> Text:
    calls_traced = host_events(study, "api", (gap["run"], gap["rank"])).height
    call = gap["host_call"] and f"{gap['host_call']} for {units.duration(gap['host_call_ns'])}"
    facts = {
        "Idle": f"{units.duration(gap['duration_ns'])}, {units.percent(gap['pct'])} of all idle time",
        "After": gap["after"],
        "Before": gap["before"],
        "Host": call or ("in no runtime call, so in the program's own code" if calls_traced else "calls not recorded"),
        "Operator": gap["operator"],
        "Range": gap["range"],
    }
    return Text("\n").join(
        Text.assemble((f"{key:<9}", "muted"), units.plain(fact)) for key, fact in facts.items() if fact
    )


@dataclass(frozen=True)
class Charts:
    """A chart for each process, as wide as the console."""

    study: Study
    selection: Selection
    processes: Sequence[Process]
    window: Span | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for process in self.processes:
            window = self.window or extent(self.study, self.selection, process)
            yield timeline_chart(self.study, self.selection, process, window, options.max_width, _PRINTED_LINES)


def offset(nanoseconds: int) -> str:
    """Precise enough to tell neighbouring kernels apart."""
    return f"{nanoseconds / 1e6:,.3f} ms" if abs(nanoseconds) >= 1e6 else units.duration(nanoseconds)


def _heading(study: Study, selection: Selection, process: Process, window: Span) -> Text:
    """Whose time this is, and how much of it."""
    start, end = extent(study, Selection(), process)
    known = processes(study, selection)
    length = units.duration(window[1] - window[0]) + (
        "" if window == (start, end) else f" of {units.duration(end - start)}"
    )
    which = f" · process {known.index(process) + 1} of {len(known)}" if len(known) > 1 else ""
    return Text.assemble((" " + length, "heading"), (f"{which} · {units.plain(process_label(process))}", "muted"))


def _start_column(study: Study, priority: int) -> Column:
    first = origins(study)

    def draw(row: Row) -> str:
        return offset(row["start_ns"] - first[row["run"], row["rank"]])

    return Column("start_ns", "Start", draw, right=True, priority=priority)
