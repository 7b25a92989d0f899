"""The panes, and the view on which each opens."""

from __future__ import annotations

from tuiprof.analysis.samples.attribution import has_samples
from tuiprof.analysis.samples.trace_folders import all_traces
from tuiprof.tui.view import Context, View
from tuiprof.tui.views.compare import CompareView
from tuiprof.tui.views.dispatches import DispatchesView
from tuiprof.tui.views.hotspots import HotspotsView
from tuiprof.tui.views.kernels import KernelsView
from tuiprof.tui.views.metrics import MetricsView
from tuiprof.tui.views.timeline import TimelineView
from tuiprof.tui.views.warnings import WarningsView
from tuiprof.tui.views.waves import WavesView

_FIRST_VIEWS: tuple[View, ...] = (
    KernelsView(),
    DispatchesView(),
    MetricsView(),
    HotspotsView(),
    WarningsView(),
    TimelineView(),
    CompareView(),
)
PANES = {view.pane: view for view in _FIRST_VIEWS}


def first_view(pane: str, context: Context) -> View:
    """A thread trace without launches has no other timeline than that of its waves."""
    if pane == "Timeline" and not context.study.dispatch_count and all_traces(context.study):
        return WavesView()
    return PANES[pane]


def first_pane(context: Context) -> str:
    if context.baseline:
        return "Compare"
    has_kernels = context.study.dispatch_count or context.study.profile.totals.head(1).collect().height
    return "Hotspots" if not has_kernels and has_samples(context.study) else "Kernels"
