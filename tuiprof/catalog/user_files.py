"""Checks a user's metric file, and points at the line of a mistake in it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tuiprof.catalog.definitions import Catalog, DefinedAt
from tuiprof.expr.parse import ExpressionError, parse
from tuiprof.model.device import SPECS
from tuiprof.model.errors import TuiprofError, os_errors
from tuiprof.model.schema import DISPATCHES

_ID = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ARCHITECTURE = re.compile(r"any|amd|cdna[1-4]?|rdna|gfx[0-9a-f]{3,4}|nvidia|sm_\d+[a-z]?|mgpusim")
# Metrics become columns beside these.
_RESERVED = {
    *DISPATCHES, *SPECS, "all", "arch", "short_name", "row", "device", "warnings", "suspect", "range", "bound",
    "calls", "timed", "total_ns", "mean_ns", "median_ns", "min_ns", "max_ns", "pct", "imbalance",
}  # fmt: skip


def checked(before: Catalog, after: Catalog, path: Path) -> Catalog:
    """Finds what is wrong on any profile, and notes where the file's definitions are."""
    places, lines = dict(after.places), _lines(path)
    for name in (*after.quantities, *after.metrics):
        if (variants := after.variants(name) or {}) is before.variants(name):
            continue
        metric = after.metrics.get(name)
        places[name] = DefinedAt(path, _first_mention(lines, name))
        if not _ID.fullmatch(name) or name in _RESERVED:
            advice = "Use only letters, digits and _ in an id. Put the display name in `name`."
            raise TuiprofError("read", f"'{name}' is not a valid id", advice, *places[name])
        peaks: Mapping[str, str] = metric.peak or {} if metric else {}
        for arch in (*variants, *peaks, *(metric.on if metric else ())):
            if not _ARCHITECTURE.fullmatch(arch):
                advice = "Use a target such as gfx942 or sm_90, or cdna, cdna1 to cdna4, rdna, amd, nvidia or any."
                raise TuiprofError("read", f"unknown architecture '{arch}'", advice, *places[name])
        with blamed_on(places[name]):
            for formula in filter(None, (*variants.values(), *peaks.values())):
                parse(formula)
    return replace(after, places=places)


def line_of(path: Path, name: str) -> int | None:
    return _first_mention(_lines(path), name)


@contextmanager
def blamed_on(place: DefinedAt | None) -> Iterator[None]:
    """Reports a bad formula with its file and line."""
    try:
        yield
    except ExpressionError as error:
        if place is None:
            raise
        later = enumerate(_lines(place.path)[(place.line or 1) - 1 :], place.line or 1)
        line = next((number for number, text in later if error.text in text), place.line)
        cause = f"{error.cause} of {error.operation.removeprefix('use ')}"
        cause = cause if error.position is not None else f"{error.operation.removeprefix('use ')} fails: {error.cause}"
        raise TuiprofError("use", cause, error.advice, place.path, line) from None
    except RecursionError:
        if place is None:
            raise
        raise TuiprofError("use", "its formulas are nested too deeply", "Simplify them.", *place) from None


def _lines(path: Path) -> list[str]:
    with os_errors("read", path):
        return path.read_text("utf-8-sig").split("\n")


def _first_mention(lines: list[str], name: str) -> int | None:
    """The line that has the name as a key or an id, or ends a table's heading with it."""
    word = rf"""["']?{re.escape(name)}["']?"""
    key = re.compile(rf"\s*((\[[^#]*\.\s*|(metrics?|quantities|extend)\.)?{word}\s*[]=.]|(id|name)\s*=\s*{word}\s*$)")
    return next((number for number, line in enumerate(lines, 1) if name in line and key.match(line)), None)
