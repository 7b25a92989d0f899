"""Where the user is, and how to get back. Immutable, so a move that fails changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from tuiprof.analysis.arrange import Arrangement
from tuiprof.analysis.study import in_outline
from tuiprof.model.selection import Selection
from tuiprof.queries.query import Baseline
from tuiprof.tui.view import Context, Move, View
from tuiprof.tui.views.panes import PANES, first_pane, first_view


@dataclass(frozen=True)
class PaneState:
    view: View
    arrangement: Arrangement = field(default_factory=Arrangement)
    cursor: int | None = None  # None lets the view choose


@dataclass(frozen=True)
class Step:
    pane: str
    states: Mapping[str, PaneState]
    selection: Selection
    baseline: Baseline | None = None  # of a comparison that a key led to; Esc leaves it behind


@dataclass(frozen=True)
class Navigation:
    """Esc retraces `trail`. Exclusions stand apart from it and hold until they are undone."""

    base: Context
    trail: tuple[Step, ...]
    exclusions: tuple[Selection, ...] = ()
    given_baseline: Baseline | None = None  # from the command line; it returns when another is cleared

    @classmethod
    def start(cls, context: Context) -> Navigation:
        states = {name: PaneState(first_view(name, context)) for name in PANES}
        return cls(context, (Step(first_pane(context), states, context.selection),), given_baseline=context.baseline)

    @property
    def step(self) -> Step:
        return self.trail[-1]

    @property
    def pane_state(self) -> PaneState:
        return self.step.states[self.step.pane]

    @property
    def baseline(self) -> Baseline | None:
        return self.step.baseline or self.base.baseline

    @property
    def context(self) -> Context:
        """Of a large job, it has only as much as the selection needs."""
        selection, baseline = sum(self.exclusions, self.step.selection), self.baseline
        return replace(self.base, study=in_outline(self.base.study, selection), selection=selection, baseline=baseline)

    def with_pane_state(self, pane_state: PaneState) -> Navigation:
        return self._replaced(replace(self.step, states={**self.step.states, self.step.pane: pane_state}))

    def arranged(self, arrangement: Arrangement) -> Navigation:
        return self.with_pane_state(PaneState(self.pane_state.view, arrangement, cursor=0))

    def with_baseline(self, baseline: Baseline | None) -> Navigation:
        trail = tuple(replace(step, baseline=None) for step in self.trail)
        return replace(self, base=replace(self.base, baseline=baseline), trail=trail)

    def on_pane(self, pane: str) -> Navigation:
        """Asking for the pane that is already shown returns to its first view."""
        if pane == self.step.pane:
            first = first_view(pane, self.base)
            return self if self.pane_state.view == first else self.with_pane_state(PaneState(first))
        return self._replaced(replace(self.step, pane=pane))

    def moved(self, move: Move) -> Navigation:
        step, states = self.step, dict(self.step.states)
        selection = step.selection if move.selection is None else move.selection - sum(self.exclusions, Selection())
        if selection != step.selection:
            states = {name: replace(pane_state, cursor=None) for name, pane_state in states.items()}
        view = first_view(move.view, self.base) if isinstance(move.view, str) else move.view
        pane = view.pane if view else step.pane
        if view:
            old = states[pane]
            in_place = type(view) is type(old.view) and not move.deeper
            states[pane] = PaneState(view, old.arrangement if in_place else Arrangement())
        if move.cursor is not None:
            states[pane] = replace(states[pane], cursor=move.cursor)
        base = self.base if move.metric_columns is None else replace(self.base, metric_columns=move.metric_columns)
        deeper = move.deeper and (move.view or selection != step.selection)
        trail = self.trail if deeper else self.trail[:-1]
        return replace(self, base=base, trail=(*trail, Step(pane, states, selection, move.baseline or step.baseline)))

    def excluding(self, move: Move) -> Navigation:
        if move.selection is None or not (added := move.selection - self.context.selection):
            return self.moved(move)
        excluded = replace(self, exclusions=(*self.exclusions, added)).moved(replace(move, deeper=False))
        return excluded if move.view else excluded.with_pane_state(self.pane_state)

    def undone(self) -> Navigation:
        return replace(self, exclusions=self.exclusions[:-1])

    def back(self) -> Navigation:
        if self.pane_state.arrangement.search:
            return self.arranged(replace(self.pane_state.arrangement, search=""))
        if len(self.trail) > 1:
            return replace(self, trail=self.trail[:-1])
        return self._replaced(replace(self.step, selection=Selection()))

    def rewritten(self, change: Callable[[Selection], Selection]) -> Navigation:
        trail = tuple(replace(step, selection=change(step.selection)) for step in self.trail)
        return replace(self, trail=trail, exclusions=tuple(map(change, self.exclusions)))

    def _replaced(self, step: Step) -> Navigation:
        return replace(self, trail=(*self.trail[:-1], step))
