"""The outcome of a check, for a terminal or a pull request."""

from __future__ import annotations

import re
from dataclasses import dataclass

import polars as pl
from rich.text import Text

from tuiprof.analysis.compare.comparison import Comparison
from tuiprof.model.profile import SEVERITIES
from tuiprof.model.units import counted, duration, plain
from tuiprof.report.columns import Row
from tuiprof.report.compare import GUESS, calls, interval, signed_percent, summary

_NOUNS = {"info": "note", "warning": "warning", "error": "error"}
_HEADINGS = ("Kernel", "Calls", "Base", "New", "Per call", "Within", "Verdict", "Note")
_RULE = ("---", *["---:"] * 5, "---", "---")


def verdict(results: pl.DataFrame, warnings: pl.DataFrame, dispatches: int, fail_on: str) -> Text:
    """`results` has a `rule` and whether it `failed`."""
    counts = dict(warnings["severity"].value_counts().rows())
    found = ", ".join(counted(counts[one], _NOUNS[one]) for one in reversed(SEVERITIES) if one in counts)
    tally = (found or "no warnings") + (f" in {counted(dispatches, 'dispatch')}" if dispatches else "")
    if failed := results.filter("failed")["rule"].to_list():
        return Text.assemble(("Failed", "error"), plain(f" on {', '.join(failed)}: {tally}."))
    stricter = " --fail-on warning would fail." if "warning" in counts and fail_on == "error" else ""
    return Text.assemble(("Passed", "good"), f": {tally}.{stricter}")


@dataclass(frozen=True, eq=False)
class Gate:
    """A check against a baseline. `table` comes from `slowdowns`; `measurements` is the warnings' `verdict`."""

    comparison: Comparison
    table: pl.DataFrame
    max_slowdown: float
    min_share: float
    measurements: Text | None = None
    faulty: bool = False

    @property
    def failed(self) -> bool:
        return self.faulty or bool(self.table["failed"].any())

    def outcome(self) -> Text:
        kernels, steps = (self.table.filter(is_step=is_step) for is_step in (False, True))
        slower = ["the step"] * steps["failed"].any()
        slower += [counted(count, "kernel")] if (count := int(kernels["failed"].sum())) else []
        who = " and ".join(slower) or f"no kernel{' or step' * steps.height}"
        who += " is" * (slower == ["the step"])
        finding = f"{who} significantly slower by more than {self.max_slowdown:g}%"
        unsure = self.table.filter(verdict="unsure").height
        finding += f"; {unsure:,} of {self.table.height:,} could not be judged" * bool(unsure)
        if unsure == self.table.height > 0 and not self.faulty:
            finding = f"{unsure:,} of {unsure:,} could not be judged, so this says nothing about speed"
        finding += "; the step is not slower" * (bool(count) and (steps["change_pct"] <= 0).any())
        finding += "; the measurements are suspect" * self.faulty
        return Text.assemble(("Failed", "error") if self.failed else ("Passed", "good"), f": {finding}.")

    def remarks(self) -> list[str]:
        minor = self.comparison.table.height - self.table.filter(is_step=False).height
        added, guessed = self.table.filter(verdict="added").height, self.table["guessed"].any()
        over = int(self.table["doubtful"].sum()) - added
        doubts = [f"{counted(added, 'kernel')} added"] * bool(added)
        doubts += [f"{counted(over, 'row')} over the limit but not statistically significant"] * bool(over)
        lines = (
            f"{summary(self.comparison.table)}.",
            f"Not checked: {counted(minor, 'kernel')} with under {self.min_share:g}% of the time." * bool(minor),
            f"Please check: {'; '.join(doubts)}." * bool(doubts),
            f"{GUESS} marks a guessed pair." * guessed,
            *self.comparison.caveats,
            f"Measurements: {self.measurements.plain}" if self.measurements else "",
        )
        return list(filter(None, lines))

    def markdown(self) -> str:
        rows = [_HEADINGS, _RULE, *map(_cells, self.table.iter_rows(named=True))] if self.table.height else []
        table = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
        remarks = "".join(f"- {_escaped(remark)}\n" for remark in self.remarks())
        return f"### {self.outcome().plain}\n\n{table}\n{remarks}"


def _cells(row: Row) -> tuple[str, ...]:
    """A name in a code span can neither format text nor mention a person or an issue."""
    name = plain(row["short_name"]).replace("`", "'").replace("\\", "/").replace("|", "\\|")
    verdict = f"**{row['verdict']}, over the limit**" if row["failed"] else row["verdict"]
    times = (duration(row["base_ns"]), duration(row["new_ns"]), signed_percent(row["change_pct"]))
    return (f"`{name}`" + f" {GUESS}" * row["guessed"], calls(row), *times, interval(row), verdict, row["note"] or "")


def _escaped(text: str) -> str:
    return re.sub(r"([][\\`*_<>&~#@])", r"\\\1", plain(text))
