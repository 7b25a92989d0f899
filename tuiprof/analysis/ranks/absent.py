"""The ranks of a job that are missing or damaged."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from tuiprof.model.profile import Profile
from tuiprof.model.selection import format_spans

_DAMAGE = ("unreadable-file", "truncated-file", "damaged-file")


def absence_notes(profile: Profile) -> list[str]:
    """A few words for each run's missing ranks, and for those with damaged files."""
    present, missing, damaged = defaultdict(set), defaultdict(set), defaultdict(set)
    for device in profile.devices:
        present[device.run].add(device.rank)
    for one in profile.diagnostics:
        if one.rank and one.rule == "missing-rank":
            missing[one.run].add(one.rank)
        elif one.rank and one.rule in _DAMAGE and len(present[one.run]) > 1:
            damaged[one.run].add(one.rank)
    notes = [
        (run, f"{words} {_named(ranks)}")
        for run in present
        for words, ranks in (("No profile for", missing[run] - damaged[run]), ("Damaged files in", damaged[run]))
        if ranks
    ]
    return [f"{note} of {run}" if len(present) > 1 else note for run, note in notes]


def _named(ranks: Iterable[str]) -> str:
    labels = sorted(ranks, key=lambda label: label.zfill(20))
    numbered = all(label.isdecimal() for label in labels)
    names = format_spans(tuple(_consecutive(map(int, labels)))) if numbered else ",".join(labels)
    return f"rank{'s' * (len(labels) > 1)} {names.replace(',', ', ')}"


def _consecutive(numbers: Iterable[int]) -> Iterator[tuple[int, int]]:
    for _, group in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        yield run[0], run[-1]
