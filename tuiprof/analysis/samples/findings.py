"""Stalls that dominate a kernel."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.samples.attribution import has_samples
from tuiprof.analysis.samples.tally import tally
from tuiprof.analysis.samples.totals import FEW_SAMPLES
from tuiprof.analysis.study import Study
from tuiprof.catalog.instructions.tables import stalls
from tuiprof.model.selection import Selection
from tuiprof.model.units import percent

DOMINANT_PCT = 20  # of a kernel's samples, issued ones included
_FINDINGS = dict.fromkeys(("finding", "kernel", "evidence", "advice"), pl.String)


def stall_findings(study: Study, selection: Selection) -> pl.DataFrame:
    """Those with the most samples first. The kernel is null for samples that have none."""
    if not has_samples(study):
        return pl.DataFrame(schema=_FINDINGS)
    return study.remember(("stall findings", selection), lambda: _find(tally(study, selection)))


def _find(rows: pl.DataFrame) -> pl.DataFrame:
    count = pl.col("samples")
    rows = rows.drop_nulls("issued").with_columns(total=count.sum().over("kernel"))
    place = pl.coalesce(pl.col("leaf").str.replace(r".*[/\\]", ""), pl.col("instruction").str.strip_chars())
    troubling = rows.filter(pl.col("stall_reason").is_in([name for name, stall in stalls().items() if stall.advice]))
    places = troubling.group_by("kernel", "total", "stall_reason", place=place).agg(count.sum())
    reasons = places.group_by("kernel", "total", "stall_reason").agg(
        count.sum(), pl.col("place").sort_by(-count, "place").first(), there=count.max()
    )
    dominant = reasons.filter(count >= FEW_SAMPLES, 100 * count >= DOMINANT_PCT * pl.col("total"))
    found = []
    for kernel, total, reason, samples, where, there in dominant.sort(-count, "kernel", "stall_reason").rows():
        stall = stalls()[reason]
        evidence = f"{percent(100 * samples / total)} of {total:,} samples stall on {reason}"
        evidence += f", {there:,} of them at {where}" if where else ""
        found.append(("dominant-stall", kernel, f"{evidence}. {stall.meaning}", stall.advice))
    return pl.DataFrame(found, _FINDINGS, orient="row")
