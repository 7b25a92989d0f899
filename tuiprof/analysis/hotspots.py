"""Where the PC samples fell, or a thread trace's cycles went."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from tuiprof.analysis.samples.coverage import with_support
from tuiprof.analysis.samples.lines import annotated_source, hot_lines
from tuiprof.analysis.samples.tally import program, tally
from tuiprof.analysis.samples.totals import Heat, heat_of, totals
from tuiprof.analysis.samples.waits import awaited
from tuiprof.analysis.selecting import selected
from tuiprof.analysis.study import Study
from tuiprof.catalog.instructions.opcodes import Matrix, matrix_of
from tuiprof.catalog.instructions.tables import UNKNOWN_STALL, stalls
from tuiprof.expr.compile import divide
from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.samples import FRAME_SEPARATOR, REASON_PREFIX
from tuiprof.model.selection import Selection

GROUPINGS = ("instruction", "line", "source", "address", "stall", "opcode", "class", "kernel", "call-site", "lanes")
HOT_PCT = 1  # a row with this share is hot, and so are the hottest few whatever their share
_HOTTEST_FEW = 5
_SITE = ("kernel", "code_object", "address", "instruction", "source", "opcode", "class")


@dataclass(frozen=True)
class Focus:
    """Some of the selection's samples. Their shares stay shares of the whole selection."""

    line: str | None = None  # FILE:LINE, in any frame of an inline chain; the file may lack its folders
    opcode: str | None = None
    instruction_class: str | None = None
    stall: str | None = None

    def arguments(self) -> list[str]:
        flags = {"--line": self.line, "--opcode": self.opcode, "--class": self.instruction_class, "--stall": self.stall}
        return [word for flag, value in flags.items() if value for word in (flag, value)]

    def conditions(self) -> list[pl.Expr]:
        reason = (self.stall or "").upper().removeprefix(REASON_PREFIX)
        names = {"opcode": self.opcode, "class": self.instruction_class, "stall_reason": reason}
        conditions = [pl.col(field).str.to_lowercase() == name.lower() for field, name in names.items() if name]
        if self.line:
            frame = rf"(^|[/\\]|{FRAME_SEPARATOR}){pl.escape_regex(self.line)}($|{FRAME_SEPARATOR})"
            conditions.append(pl.col("source").str.contains(frame))
        return conditions


EVERYTHING = Focus()


def hotspots(
    study: Study,
    selection: Selection,
    by: str = "instruction",
    focus: Focus = EVERYTHING,
    supported: Collection[str] | None = None,
) -> pl.DataFrame:
    """With the opcodes that are `supported`, the opcode table covers unsampled instructions too."""
    if by not in GROUPINGS:
        advice = suggestion(by, GROUPINGS, f"Use {', '.join(GROUPINGS)}.")
        raise TuiprofError("group samples", f"'{by}' is no grouping", advice)
    if supported is not None and by != "opcode":
        raise TuiprofError("check opcodes", f"the samples are grouped by {by}", "Use --supported with --by opcode.")
    rows = tally(study, selection)
    heat = heat_of(rows)
    rows = rows.filter(pl.any_horizontal(pl.col("samples", "hits", "latency_cycles") > 0))
    if by == "address" or supported is not None:
        rows = _with_unsampled(study, selection, rows, every_kernel=supported is not None)
    rows = rows.filter(True, *focus.conditions())
    match by:
        case "instruction":
            table = _instructions(study, rows, heat)
        case "address":
            table = _instructions(study, rows, heat)
            listings = program(study)["listing"].gather(table["site"] - 1)
            table = table.sort(-pl.col(heat.field).sum().over(listings), "site")
        case "lanes":
            idle = (pl.col("samples") * (1 - pl.col("lanes_pct") / 100), -pl.col("active_lanes"))
            table = _instructions(study, rows, heat).drop_nulls("active_lanes")
            table = table.sort(idle, descending=True, nulls_last=True, maintain_order=True)
        case "line" | "call-site":
            table = hot_lines(study, rows, heat, "leaf" if by == "line" else "call_site")
        case "source":
            table = annotated_source(study, rows, heat)
            table = table.with_columns(hot=_is_hot(pl.col("pct").fill_null(0) + pl.col("inlined_pct").fill_null(0)))
        case "stall":
            table = _stall_reasons(rows, heat, int(tally(study, selection).filter(~pl.col("issued"))["samples"].sum()))
        case "opcode":
            table = _opcodes(rows, heat)
        case _:
            table = totals(rows, [by], heat, _INSTRUCTIONS)
    if by not in ("address", "source", "stall") and supported is None:
        table = table.filter((pl.col(heat.field) > 0) | pl.col("latency_cycles").is_not_null())
    if "kernel" in table.columns:
        table = table.insert_column(1, study.short_name())
    return table if supported is None else with_support(table, supported)


_INSTRUCTIONS = pl.col("site").n_unique().cast(pl.Int64).alias("instructions")


def _is_hot(share: pl.Expr) -> pl.Expr:
    among_hottest = share.rank("ordinal", descending=True) <= _HOTTEST_FEW
    return ((share >= HOT_PCT) | ((share > 0) & among_hottest)).fill_null(False)


def _with_unsampled(study: Study, selection: Selection, active: pl.DataFrame, every_kernel: bool) -> pl.DataFrame:
    """A disassembly belongs to no dispatch, so it is selected through its kernels."""
    chosen, code = tally(study, selection), tally(study, Selection())
    if active.height and not every_kernel:
        code = code.join(active, "listing", "semi")
    elif selection:
        kernels = selected(study, selection, ["kernel"])["kernel"].unique().implode()
        code = code.filter(pl.col("kernel").is_in(kernels) | pl.col("listing").is_in(chosen["listing"].implode()))
    counts = (
        "issued",
        "stall_reason",
        "active_lanes",
        "masked",
        "hits",
        "latency_cycles",
        "stall_cycles",
        "idle_cycles",
    )
    unsampled = code.join(chosen, "site", "anti").unique("site").drop(counts).with_columns(pl.col("samples") * 0)
    return pl.concat([chosen.join(code, "site", "semi"), unsampled], how="diagonal")


def _instructions(study: Study, rows: pl.DataFrame, heat: Heat) -> pl.DataFrame:
    table = totals(rows, ["site"], heat, *(pl.col(name).min() for name in _SITE))
    table = table.with_columns(hot=_is_hot(pl.col("pct")))
    waits = {
        row["site"]: f"{found[0].address:#x} {found[0].text}"
        for row in table.filter("hot").iter_rows(named=True)
        if (found := awaited(study, row))
    }
    likely = pl.col("site").replace_strict(waits, default=None, return_dtype=pl.String)
    return table.select(pl.exclude("site"), pl.col("site").cast(pl.Int64), likely_waits_for=likely)


def _opcodes(rows: pl.DataFrame, heat: Heat) -> pl.DataFrame:
    table = totals(rows, ["opcode"], heat, pl.col("class").first(), _INSTRUCTIONS)
    shapes = [matrix_of(name or "") for name in table["opcode"]]
    table = table.hstack(pl.DataFrame(shapes, dict.fromkeys(Matrix._fields, pl.String), orient="row"))
    known = pl.col("issued") + pl.col("stalled")
    return table.with_columns((divide(pl.col("issued", "stalled"), known) * 100).name.suffix("_pct"))


def _stall_reasons(rows: pl.DataFrame, heat: Heat, stalled: int) -> pl.DataFrame:
    """`pct` is of the stalled samples, and `pct_of_all` of the issued ones too."""
    table = totals(rows.filter(~pl.col("issued"), pl.col("samples") > 0), ["stall_reason"], heat)
    known = [stalls().get(name or "NONE", UNKNOWN_STALL) for name in table["stall_reason"]]
    return table.select(
        "stall_reason",
        "samples",
        (100 * divide(pl.col("samples"), pl.lit(stalled))).alias("pct"),
        pl.col("pct").alias("pct_of_all"),
        "few_samples",
        *(
            pl.Series(name, [getattr(one, name) or None for one in known], pl.String)
            for name in ("kind", "meaning", "advice")
        ),
    )
