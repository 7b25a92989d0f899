"""Nsight Compute scales each value to suit it, so one metric comes in several units. This undoes that."""

from __future__ import annotations

import re

_TIMES = {"n": 1.0, "u": 1e3, "µ": 1e3, "m": 1e6, "": 1e9}
_SIZES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_SPELLINGS = {"bytes/ns": "GB/s", "cycle/ns": "GHz", "cycle": "cycles", "sector": "sectors"}


def normal_unit(unit: str) -> tuple[str, float]:
    """Our unit, and the factor that brings a value to it. Times are in ns, and so rates are per ns."""
    above, slash, below = re.sub("hz$", "cycle/s", unit.strip().lower()).partition("/")
    (top, factor), (bottom, divisor) = _plain(above), _plain(below)
    name = top + slash + bottom
    return _SPELLINGS.get(name, name), factor / divisor


def _plain(word: str) -> tuple[str, float]:
    if time := re.fullmatch(r"([nuµm]?)s(?:econds?)?", word):
        return "ns", _TIMES[time[1]]
    if size := re.fullmatch(r"([kmgtp]?)(byte|cycle)s?", word):
        return "bytes" if size[2] == "byte" else "cycle", _SIZES[size[1]]
    return word, 1.0
