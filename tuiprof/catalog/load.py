"""Reads metric files: the built-in ones and the user's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from msgspec import Struct

from tuiprof.catalog.definitions import Catalog, Metric, Variants
from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.settings import read_toml

METRICS_VERSION = 1
Formula = str | dict[str, str]


class _Metric(Struct, forbid_unknown_fields=True):
    formula: Formula | None = None
    same_as: str = ""  # repeats an earlier metric in another section
    name: str = ""
    section: str = ""
    unit: str | None = None
    description: str = ""
    peak: Formula | None = None
    on: tuple[str, ...] = ()
    count: bool = False
    peak_is_soft: bool = False


class _Section(Struct, forbid_unknown_fields=True):
    name: str
    metric: dict[str, _Metric]
    block: str = ""
    on: tuple[str, ...] = ()
    unit: str = ""  # these two are for the metrics that give no unit of their own
    count: bool = False


class _File(Struct, forbid_unknown_fields=True):
    version: int = METRICS_VERSION
    on: tuple[str, ...] = ("any",)
    quantities: dict[str, Formula] = {}
    section: list[_Section] = []
    metric: dict[str, _Metric] = {}
    extend: dict[str, Formula] = {}  # brings a metric of an earlier file to this file's architectures


@cache
def built_in() -> Catalog:
    """The files are numbered in the order in which their sections are shown."""
    return _with_files(Catalog({}, {}), sorted((Path(__file__).parent / "data").glob("*.toml")))


def load_catalog(user_files: Iterable[Path] = ()) -> Catalog:
    return _with_files(built_in(), user_files)


def _with_files(catalog: Catalog, paths: Iterable[Path]) -> Catalog:
    metrics, quantities = dict(catalog.metrics), dict(catalog.quantities)

    def claim(name: str, path: Path) -> str:
        if name in metrics or name in quantities:
            raise TuiprofError("read", f"'{name}' is already defined", "Give it another id.", path)
        return name

    for path in paths:
        file = read_toml(path, _File, METRICS_VERSION)
        for name, formula in file.quantities.items():
            quantities[claim(name, path)] = _variants(formula, file.on)
        for section in (*file.section, _Section("Custom", file.metric)):
            for name, entry in section.metric.items():
                metric = _metric(name, entry, section, entry.on or section.on or file.on, path)
                metrics[claim(name, path)] = _repeat(metric, entry, metrics) if entry.same_as else metric
        for name, formula in file.extend.items():
            if name not in metrics:
                raise TuiprofError("read", f"there is no metric '{name}' to extend", suggestion(name, metrics), path)
            metric, added = metrics[name], _variants(formula, file.on)
            metrics[name] = replace(metric, formula={**metric.formula, **added}, on=(*metric.on, *added))
    return Catalog(metrics, quantities)


def _metric(name: str, entry: _Metric, section: _Section, on: tuple[str, ...], path: Path) -> Metric:
    unit = section.unit if entry.unit is None else entry.unit
    # A percentage may pass 100 without fault, since its counters can come from different passes.
    peak, soft = ("100", True) if entry.peak is None and unit == "%" else (entry.peak, entry.peak_is_soft)
    return Metric(
        id=name,
        section=entry.section or section.name,
        name=entry.name or name,
        formula=_variants(entry.formula or entry.same_as, on),
        unit=unit,
        description=entry.description,
        peak=_variants(peak, ("any",)) if peak else None,
        block=section.block or entry.section or section.name,
        on=on,
        count=unit != "%" and (entry.count or (entry.unit is None and section.count)),
        peak_is_soft=soft,
        same_as=entry.same_as,
        file=str(path),
    )


def _repeat(metric: Metric, entry: _Metric, earlier: Mapping[str, Metric]) -> Metric:
    original = earlier[entry.same_as]
    return replace(
        metric,
        name=entry.name or original.name,
        unit=original.unit,
        description=entry.description or original.description,
        peak=original.peak,
        count=original.count,
        peak_is_soft=original.peak_is_soft,
    )


def _variants(formula: Formula, on: tuple[str, ...]) -> Variants:
    return dict.fromkeys(on, formula) if isinstance(formula, str) else formula
