"""The Compare pane."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl
from rich.console import Group, RenderableType
from rich.text import Text

from tuiprof.analysis.compare.changes import changes
from tuiprof.analysis.compare.comparison import Comparison, compare
from tuiprof.analysis.compare.names import find_kernel
from tuiprof.analysis.compare.pairing import kernels_of
from tuiprof.analysis.compare.sides import Side, other_hardware, same_profile
from tuiprof.analysis.kernels import useful_groupings
from tuiprof.analysis.metrics.listing import offered
from tuiprof.analysis.narrowing import without_group
from tuiprof.model.errors import TuiprofError
from tuiprof.model.units import plain
from tuiprof.report.columns import Column, Row
from tuiprof.report.compare import comparison_columns, judgement, pair_detail, summary
from tuiprof.report.compare_changes import change_columns, legend, metric_note, resource_line, stall_line
from tuiprof.tui.view import Ask, Context, Cursor, Move, View, action, after

NO_BASELINE = """There is no baseline to compare with yet.

Another profile:       tuiprof NEW --baseline BASE

Within this profile:   press b on a kernel, dispatch or rank,
                       then Enter on another, and come back with 7."""


@dataclass(frozen=True)
class CompareView(View):
    pane = "Compare"
    by: str = "kernel"
    matches: tuple[tuple[str, str], ...] = ()

    def comparison(self, context: Context) -> Comparison:
        if context.baseline is None:
            raise TuiprofError("compare", "there is no baseline", "Press b on a row, or start with --baseline BASE.")
        base = Side(context.baseline.study, context.baseline.selection)
        return compare(base, Side(context.study, context.selection), self.matches, self.by)

    def idle_keys(self, context: Context) -> Collection[str]:
        sides = (context.study, context.baseline.study) if context.baseline else ()
        return () if sides and all("operator" in useful_groupings(side) for side in sides) else ("next_view",)

    def title(self) -> str:
        return "" if self.by == "kernel" else f"by {self.by}"

    def command(self, context: Context) -> list[str]:
        found = self.comparison(context)
        options = [word for old, new in self.matches for word in ("--match", f"{old}={new}")]
        options += ["--by", self.by] if self.title() else []
        if same_profile(found.base, found.new):
            return ["compare", *options, f"--against={shlex.join(found.base.selection.arguments())}"]
        return ["compare", *options, *found.base.study.profile.sources]

    def table(self, context: Context) -> pl.DataFrame:
        return self.comparison(context).table if context.baseline else pl.DataFrame()

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return comparison_columns(table)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        found = self.comparison(context)
        return "Other GPU. " * other_hardware(found.base, found.new) + summary(table)

    def empty(self, context: Context) -> str:
        return super().empty(context) if context.baseline else NO_BASELINE

    def marked(self, row: Row) -> str | None:
        return "error" if row["verdict"] == "slower" else None

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        if not (row := cursor.row):
            return None
        return Group(*pair_detail(self.comparison(context), row, width), Text(plain(row["kernel"]), "muted"))

    def first_row(self, context: Context, table: pl.DataFrame) -> int:
        """The cursor stays with the kernel that was just paired."""
        names = [name for name in reversed(self.matches[-1]) if name] if self.matches else []
        return table["short_name"].is_in(names[:1]).arg_max() or 0

    def open(self, context: Context, row: Row) -> Move:
        if row["paired_by"] is None:
            return Move(message=f"This kernel was {row['verdict']}. If it was only renamed, m pairs it.")
        return Move(PairView(self, row["short_name"]))

    def next_view(self, context: Context) -> View | None:
        return replace(self, by=after(self.by, ("kernel", "operator"))) if context.baseline else None

    def without(self, context: Context, row: Row) -> Move:
        field = "operator" if row["operator"] else "short_name"
        return Move(selection=without_group(context.selection, {field: row[field]}))

    @action("m", "match")
    def match_kernels(self, context: Context, cursor: Cursor) -> Move | Ask | None:
        """Pair this kernel with one of the other side, or part a pair."""
        if not (row := cursor.row):
            return None
        found, is_new = self.comparison(context), row["verdict"] != "removed"
        own, other = (found.new, found.base) if is_new else (found.base, found.new)
        if (kernel := row["new_kernel" if is_new else "base_kernel"]) is None:
            return Move(message="This row stands for several kernels, and only single ones are paired by hand.")
        name = own.study.short_names[kernel]

        def matched(text: str) -> Move:
            names = other.study.short_names
            partner = names[find_kernel(text.strip(), names, "the other side")] if text.strip() else ""
            view = replace(self, matches=(*self.matches, (partner, name) if is_new else (name, partner)))
            return Move(view, deeper=False, message="Paired." if partner else "Left unpaired.")

        unpaired_first = sorted(found.pairs.values(), key=lambda pair: pair.paired_by is not None)
        kernels = kernels_of(one for pair in unpaired_first for one in (pair.base if is_new else pair.new))
        prompt = "Was (empty unpairs):" if is_new else "Became:"
        return Ask(prompt, matched, [other.study.short_names[kernel] for kernel in kernels])


@dataclass(frozen=True)
class PairView(View):
    pane = "Compare"
    parent: CompareView
    label: str

    def title(self) -> str:
        return "what changed"

    def command(self, context: Context) -> list[str]:
        command, *rest = self.parent.command(context)
        return [command, "--metrics", "--pair", self.label, *rest]

    def table(self, context: Context) -> pl.DataFrame:
        found = self.parent.comparison(context) if context.baseline else None
        paired = found and self.label in found.pairs and found.pairs[self.label].paired_by
        return changes(found, self.label) if found and paired else pl.DataFrame()

    def columns(self, context: Context, table: pl.DataFrame) -> Sequence[Column]:
        return change_columns(table)

    def note(self, context: Context, table: pl.DataFrame) -> str:
        found = self.parent.comparison(context)
        return metric_note(table, other_hardware(found.base, found.new))

    def empty(self, context: Context) -> str:
        return f"The two sides record nothing of {self.label} that could be compared. 7 lists the pairs."

    def detail(self, context: Context, cursor: Cursor, width: int, height: int) -> RenderableType | None:
        found, table = self.parent.comparison(context), self.table(context)
        pair = found.row(self.label)
        metric = offered(context.study).get(cursor.row["id"]) if cursor.row else None
        return Group(
            Text.assemble((plain(self.label), "accent"), "  ", judgement(pair)),
            *map(Text, filter(None, (resource_line(table), stall_line(table)))),
            *(Text(line, "muted") for line in legend(cursor.table.slice(cursor.index, 1))),
            Text(plain(f"{metric.section} · {metric.name}: {metric.description}" if metric else ""), "muted"),
        )
