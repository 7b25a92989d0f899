"""How variants of a kernel look side by side, and the plot of their sweep."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl
from rich.text import Text

from tuiprof.analysis.runs import SKEWED, widest_group
from tuiprof.analysis.study import Study
from tuiprof.model.units import MISSING, duration, number, plain
from tuiprof.report.columns import Column, Row, column, columns
from tuiprof.report.compare import GUESS
from tuiprof.report.drawing import clipped, upright_bars
from tuiprof.report.tables import launch_columns, metric_columns

_WITHIN_NOISE = 1.02
_WIDEST_BAR = 8


def run_columns(study: Study, table: pl.DataFrame, metrics: Sequence[str] = ()) -> list[Column]:
    """A launch figure shows only where variants differ in it."""

    def differing(field: str, priority: int) -> str:
        varies = table.select((pl.col(field).drop_nulls().n_unique().over("group") > 1).any()).item()
        return f"{field}:{priority}" if varies else ""

    return [
        column(table, "short_name", shrink_to=14),
        *([column(table, "run", draw=lambda row: row["label"], shrink_to=14)] if table["run"].n_unique() > 1 else []),
        *columns(table, "calls:3 mean_ns"),
        Column("vs_best", "vs best", _vs_best, right=True),
        *columns(table, "bound:2", "median_ns:2" * (table.filter(SKEWED).height > 0), "total_ns:5"),
        *launch_columns(
            study, table, *(differing(field, 4) for field in ("grid_size", "workgroup_size", "vgprs", "lds_bytes"))
        ),
        *metric_columns(study, table, metrics),
    ]


def _vs_best(row: Row) -> Text:
    if row["vs_best"] is None or row["variants"] == 1:
        return Text(MISSING if row["vs_best"] is None else "alone", "muted")
    ratio = Text("best", "good") if row["vs_best"] == 1 else Text(f"{row['vs_best']:,.2f}x")
    return Text.assemble((f"{GUESS} " * row["guessed"], "warning"), ratio)


def winner(table: pl.DataFrame) -> str:
    """The fastest variant of the kernel whose variants differ most."""
    if (rows := widest_group(table)).is_empty():
        return ""
    best, second, worst = (rows.row(at, named=True) for at in (0, 1, -1))

    def name(row: Row) -> str:
        return str(row["label" if rows["run"].n_unique() > 1 else "short_name"])

    lead = f"{best['short_name']} is fastest" + f" in {best['label']}" * (rows["run"].n_unique() > 1)
    close = f" {name(second)} is within 2%, which may be noise." * (second["vs_best"] < _WITHIN_NOISE)
    slowest = f" The slowest, {name(worst)}, takes {worst['vs_best']:,.2f}x as long."
    return f"{lead}: {duration(best['mean_ns'])} per call.{close}{slowest * (worst['vs_best'] >= _WITHIN_NOISE)}"


def best_run(table: pl.DataFrame) -> str:
    """Only where the runs launch several kernels, and each of them equally often."""
    totals = table.group_by("label").agg(pl.sum("total_ns")).sort("total_ns", "label")
    complete = (pl.col("variants") == totals.height) & (pl.col("calls").n_unique().over("group") == 1)
    if totals.height < 2 or table["group"].n_unique() < 2 or table["total_ns"].has_nulls():
        return ""
    (best, least), (worst, most) = totals.row(0), totals.row(-1)
    line = f"{best} has the least kernel time, {duration(least)}, and {worst} the most, {duration(most)}."
    if most < _WITHIN_NOISE * least:
        line = f"The runs' total kernel times are within 2% of each other, at {duration(least)}."
    return line if table.select(complete.all()).item() else ""


def sweep_title(points: pl.DataFrame) -> str:
    best = points.sort("mean_ns").row(0, named=True)
    level = max(points["mean_ns"]) < _WITHIN_NOISE * best["mean_ns"]
    verdict = "equal within 2%" if level else f"least at {number(best['axis_value'])}"
    return plain(f"Mean time by {best['axis']}, {verdict}: {best['short_name']}")


def sweep_chart(points: pl.DataFrame, width: int, height: int = 8) -> Text:
    """A bar from zero for each row of `sweep`. Where they do not fit, a bar shows the fastest of its neighbours."""
    top = max(points["mean_ns"])
    margin = len(duration(top)) + 1
    room = max(width - margin - 1, 2)
    place = pl.int_range(pl.len()) * min(room, points.height) // points.height
    bars = points.group_by(place=place, maintain_order=True).agg(pl.all().sort_by("mean_ns").first())
    step, times = min(room // bars.height, _WIDEST_BAR), bars["mean_ns"].to_list()
    styles = ["good" if time == min(times) else "bar" for time in times]
    lines = [Text(sweep_title(points), "heading")]
    for at, cells in enumerate(upright_bars(times, top or 1, max(height - 2, 1))):
        drawn = (((cell * max(step - 1, 1)).ljust(step), style) for cell, style in zip(cells, styles, strict=True))
        lines.append(Text.assemble((f"{'' if at else duration(top):<{margin}}│", "muted"), *drawn))
    ticks = ""
    for at, value in enumerate(map(number, bars["axis_value"])):
        if len(ticks) <= at * step <= room - len(value):
            ticks = f"{ticks:<{at * step}}{value} "
    return clipped([*lines, Text(" " * (margin + 1) + ticks.rstrip(), "muted")], width)
