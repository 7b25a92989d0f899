"""Ties samples to their kernel and opcode."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.model.schema import DISPATCH_KEY

# SASS puts a predicate, such as @!P0, before the mnemonic.
MNEMONIC = pl.col("instruction").str.extract(r"^\s*(?:@\S+\s+)?([^\s;]+)")


def has_samples(study: Study) -> bool:
    return study.remember(
        "has samples", lambda: not study.profile.samples.select("method").head(1).collect().is_empty()
    )


def named_samples(study: Study) -> pl.LazyFrame:
    """Samples with their kernel, which comes only from dispatches of their own run."""
    names = study.columns([*DISPATCH_KEY, "kernel"]).unique(DISPATCH_KEY).lazy()
    samples = study.profile.samples.join(names, DISPATCH_KEY, "left")
    return samples.with_columns(pl.coalesce("kernel", "kernel_right")).drop("kernel_right")
