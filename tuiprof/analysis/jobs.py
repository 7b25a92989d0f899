"""Answers questions about a large job from as little of it as they need."""

from __future__ import annotations

from dataclasses import replace

from tuiprof.analysis.study import Study
from tuiprof.model.profile import Profile
from tuiprof.model.selection import KERNEL_NAMES, Selection


def in_detail(study: Study, selection: Selection) -> Study:
    """The study of the selected ranks alone. Any profile but a large job stays as it is."""
    whole = study.whole
    job = whole.profile.job
    if job is None or not selection.ranks:
        return whole if job else study
    processes: set[tuple[str | None, str | None]] = {
        (device.run, device.rank)
        for device in whole.profile.devices
        if device.rank in selection.ranks and device.run in (selection.runs or (device.run,))
    }
    return whole.remember(("ranks' detail", frozenset(processes)), lambda: whole.part(job.detail(processes)))


def in_outline(study: Study, selection: Selection) -> Study:
    """Enough for kernel and rank totals: the ranks' summaries, unless the selection needs dispatches."""
    whole = study.whole
    profile, job = whole.profile, whole.profile.job
    if job is None or selection.without("runs", *KERNEL_NAMES):
        return in_detail(study, selection)
    outline = Profile(totals=job.totals, devices=profile.devices, diagnostics=profile.diagnostics)
    outline = replace(outline, files=profile.files, sources=profile.sources)
    return whole.remember("outline", lambda: whole.part(outline, is_outline=True))
