"""Brings together the files of one run whose names do not show it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from tuiprof.ingest.members import Placed
from tuiprof.ingest.names import WORKLOAD, Place, parse_name


def with_kin(placed: Sequence[Placed]) -> list[Placed]:
    moved = _renamed_tables(placed) | _pages(placed)
    return [(moved.get(found.path, place), found) for place, found in placed]


def _renamed_tables(placed: Sequence[Placed]) -> dict[Path, Place]:
    """Where a workload has only its side files, the one other table of counters beside them is its pmc_perf.csv."""
    folders: dict[Path, list[Placed]] = defaultdict(list)
    for place, found in placed:
        if found.format.role == "counters":
            folders[found.path.parent].append((place, found))
    moved = {}
    for tables in folders.values():
        sides = [place for place, _ in tables if place.prefix == WORKLOAD and place.pass_name.startswith("SQ")]
        others = [found.path for place, found in tables if place.prefix != WORKLOAD]
        if sides and len(others) == len(tables) - len(sides) == 1 and not parse_name(others[0].name).is_raw_data:
            moved[others[0]] = replace(sides[0], pass_name="")
    return moved


def _pages(placed: Sequence[Placed]) -> dict[Path, Place]:
    """The pages of one Nsight Compute report are named after what their names have in common."""
    reports: dict[Hashable, list[Placed]] = defaultdict(list)
    for place, found in placed:
        if found.format.role == "whole" and found.guid:
            reports[found.path.parent, place.rank, found.guid].append((place, found))
    moved: dict[Path, Place] = {}
    for pages in reports.values():
        if len(pages) > 1:
            prefix = os.path.commonprefix([place.prefix for place, _ in pages]).strip("_.- ")  # noqa: RUF071 (names)
            moved |= {found.path: replace(pages[0][0], prefix=prefix) for _, found in pages}
    return moved
