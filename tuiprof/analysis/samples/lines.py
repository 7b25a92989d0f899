"""Samples by source line."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.samples.sources import file_and_line, source_text
from tuiprof.analysis.samples.totals import INSTRUCTIONS, Heat, is_hot, totals
from tuiprof.analysis.study import Study
from tuiprof.expr.compile import divide
from tuiprof.model.samples import FRAME_SEPARATOR

SOURCE_VIEWS = ("line", "call-site", "source")
_LEADING = ("source", "file", "line", "code")


def hot_lines(study: Study, rows: pl.DataFrame, heat: Heat, frame: str = "leaf") -> pl.DataFrame:
    """Inlined code counts at its own line (`leaf`), or at the kernel's line that called it (`call_site`)."""
    table = _by_line(rows, heat, frame)
    table = table.join(source_text(study, table["file"]), ["file", "line"], "left", maintain_order="left")
    return table.with_columns(pl.col("code").str.strip_chars()).select(*_LEADING, pl.exclude(_LEADING))


def annotated_source(study: Study, rows: pl.DataFrame, heat: Heat) -> pl.DataFrame:
    """Whole files, hottest first. `inlined_pct` is the share of the code that was inlined at a line."""
    table = _by_line(rows, heat, "leaf").join(_inlined(rows, heat), ["file", "line"], "full", coalesce=True)
    table = table.join(source_text(study, table["file"]), ["file", "line"], "full", coalesce=True)
    table = table.with_columns(source=pl.coalesce("source", pl.format("{}:{}", "file", "line")))
    file_heat = (pl.col("pct").sum() + pl.col("inlined_pct").sum()).over("file").round(6)
    table = table.sort(pl.col("file").is_null(), -file_heat, "file", "line")
    return table.select(*_LEADING, pl.exclude(_LEADING), hot=is_hot(pl.sum_horizontal("pct", "inlined_pct")))


def inline_chains(instructions: pl.DataFrame) -> pl.DataFrame:
    """The `source` and `pct` of each chain of inlined calls that leads to some of these instructions."""
    inlined = instructions.filter(pl.col("source").str.contains(FRAME_SEPARATOR, literal=True))
    return inlined.group_by("source").agg(pl.col("pct", "samples").sum()).sort(-pl.col("pct"), "source")


def _by_line(rows: pl.DataFrame, heat: Heat, frame: str) -> pl.DataFrame:
    table = totals(rows.with_columns(source=frame), ["source"], heat, INSTRUCTIONS)
    return table.with_columns(file_and_line(pl.col("source")))


def _inlined(rows: pl.DataFrame, heat: Heat) -> pl.DataFrame:
    chains = rows.group_by("source").agg(pl.col(heat.field).sum())
    callers = chains.with_columns(pl.col("source").str.split(FRAME_SEPARATOR).list.slice(1).list.unique())
    callers = callers.explode("source").drop_nulls("source").with_columns(file_and_line(pl.col("source")))
    return callers.group_by("file", "line").agg(inlined_pct=100 * divide(pl.col(heat.field).sum(), pl.lit(heat.total)))
