"""The last line of a check."""

from __future__ import annotations

import polars as pl
from rich.text import Text

from tuiprof.model.profile import SEVERITIES
from tuiprof.model.units import counted, plain

_NOUNS = {"info": "note", "warning": "warning", "error": "error"}


def verdict(results: pl.DataFrame, warnings: pl.DataFrame, dispatches: int, fail_on: str) -> Text:
    """`results` has a `rule` and whether it `failed`."""
    counts = dict(warnings["severity"].value_counts().rows())
    found = ", ".join(counted(counts[one], _NOUNS[one]) for one in reversed(SEVERITIES) if one in counts)
    tally = (found or "no warnings") + (f" in {counted(dispatches, 'dispatch')}" if dispatches else "")
    if failed := results.filter("failed")["rule"].to_list():
        return Text.assemble(("Failed", "error"), plain(f" on {', '.join(failed)}: {tally}."))
    stricter = " --fail-on warning would fail." if "warning" in counts and fail_on == "error" else ""
    return Text.assemble(("Passed", "good"), f": {tally}.{stricter}")
