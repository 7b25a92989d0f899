"""Whether a profile is sound enough for a batch job to go on."""

from __future__ import annotations

from typing import Literal

import polars as pl

from tuiprof.analysis.rules import SEVERITY
from tuiprof.analysis.study import Study
from tuiprof.analysis.warnings import warnings_by_rule
from tuiprof.model.profile import Severity
from tuiprof.model.selection import Selection


def check(study: Study, selection: Selection, fail_on: Severity | Literal["never"] = "error") -> pl.DataFrame:
    """A row for each rule that found something. The check fails if any row has `failed`."""
    return warnings_by_rule(study, selection).with_columns(failed=False if fail_on == "never" else fail_on <= SEVERITY)
