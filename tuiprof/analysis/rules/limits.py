"""Each rule's thresholds, with the changes from the settings file."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tuiprof.analysis.rules.base import Limits, Rule
from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.settings import Settings, settings_path


def limits_of(rules: Mapping[str, Rule], settings: Settings) -> dict[str, Limits]:
    adjustable = [id for id, rule in rules.items() if rule.thresholds]
    for id, changes in settings.thresholds.items():
        if id not in rules:
            advice = suggestion(id, adjustable, f"The rules with thresholds are {', '.join(adjustable)}.")
            raise _refusal(f"no rule '{id}' has thresholds", advice)
        _check(rules[id], changes)
    return {id: {**rule.thresholds, **settings.thresholds.get(id, {})} for id, rule in rules.items()}


def _check(rule: Rule, changes: Limits) -> None:
    for name, figure in changes.items():
        if name not in rule.thresholds:
            advice = suggestion(name, rule.thresholds, f"It has {', '.join(rule.thresholds) or 'none'}.")
            raise _refusal(f"{rule.id} has no threshold '{name}'", advice)
        if not 0 <= figure < math.inf:
            raise _refusal(f"{name} of {rule.id} is {figure}", "Give a number that is 0 or more.")


def _refusal(cause: str, advice: str) -> TuiprofError:
    return TuiprofError("use the thresholds in", cause, advice, settings_path())
