"""The verdict on a run's steps, which leads the reports that are about something else."""

from __future__ import annotations

from tuiprof.analysis.study import Study
from tuiprof.analysis.time.ranges import step_ranges
from tuiprof.model.selection import Selection


def step_note(study: Study, selection: Selection) -> str:
    whole = study.whole
    if selection.picks_kernels or selection.ranges or whole.profile.counters:
        return ""
    if job := whole.profile.job:
        # Only the ranks' summaries are cheap enough.
        if (
            job.steps is None
            or job.steps.is_empty()
            or selection.without("runs", "ranks")
            or study.settings.communication
        ):
            return ""
    elif step_ranges(whole).is_empty():
        return ""
    # These bring in NumPy, which profiles without steps do without.
    from tuiprof.analysis.time.steps import steps
    from tuiprof.report.steps import steps_headline

    return steps_headline(steps(study, selection))
