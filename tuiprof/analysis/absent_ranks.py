"""The ranks of a job that are missing or damaged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from tuiprof.model.profile import Diagnostic, Profile
from tuiprof.model.selection import format_spans

_DAMAGE = ("unreadable-file", "truncated-file")


def missing_ranks(profile: Profile) -> list[Diagnostic]:
    """The holes in each run's numbering. Nothing tells of a rank beyond the last one found."""
    found = []
    for run, labels in _labels(profile).items():
        numbers = {int(label) for label in labels if label.isdecimal()}
        # Sparse numbers are process ids, or the few ranks that someone chose to profile.
        dense = len(numbers) == len(labels) and 2 * len(numbers) > max(numbers) + 1
        if dense and (holes := set(range(max(numbers))) - numbers):
            message = f"No profile was found for {_named(map(str, holes))}"
            found.append(Diagnostic("missing-rank", "warning", message, run))
    return found


def absence_notes(profile: Profile) -> list[str]:
    """A few words for each run's missing ranks, and for those with damaged files."""
    labels, damaged = _labels(profile), defaultdict(set)
    for one in profile.diagnostics:
        if one.rule in _DAMAGE and one.run and one.rank and len(labels[one.run]) > 1:
            damaged[one.run].add(one.rank)
    notes = [(one.run, one.message) for one in missing_ranks(profile)]
    notes += [(run, f"Damaged files in {_named(ranks)}") for run, ranks in damaged.items()]
    return [f"{note} of {run}" if len(labels) > 1 else note for run, note in notes]


def _labels(profile: Profile) -> dict[str, set[str]]:
    labels = defaultdict(set)
    for device in profile.devices:
        if device.run and device.rank:
            labels[device.run].add(device.rank)
    return labels


def _named(ranks: Iterable[str]) -> str:
    labels = sorted(ranks, key=lambda label: label.zfill(20))
    numbered = all(label.isdecimal() for label in labels)
    names = format_spans(tuple(_consecutive(map(int, labels)))) if numbered else ",".join(labels)
    return f"rank{'s' * (len(labels) > 1)} {names.replace(',', ', ')}"


def _consecutive(numbers: Iterable[int]) -> Iterator[tuple[int, int]]:
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        yield run[0], run[-1]
