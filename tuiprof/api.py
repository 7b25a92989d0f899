"""The Python API. Each method gives the table of the command with its name."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import polars as pl

from tuiprof.analysis.compare.comparison import compare
from tuiprof.analysis.compare.sides import Side
from tuiprof.analysis.dispatches import dispatches
from tuiprof.analysis.findings import findings
from tuiprof.analysis.hotspots import hotspots
from tuiprof.analysis.info import info
from tuiprof.analysis.jobs import in_detail, in_outline
from tuiprof.analysis.kernels import kernels
from tuiprof.analysis.metrics import metrics
from tuiprof.analysis.ranks import ranks
from tuiprof.analysis.study import Study
from tuiprof.analysis.time.breakdown import breakdown
from tuiprof.analysis.warnings import warnings
from tuiprof.model.selection import Selection, Span, parse_spans
from tuiprof.opening import open_profile

PathLike = str | os.PathLike[str]
Texts = str | Iterable[str]
Ids = int | str | Iterable[int]


class Select(TypedDict, total=False):
    """The selection options of the commands. Ids are numbers, or text such as "3,10-20"."""

    kernel: Texts
    dispatch: Ids
    gpu: int | Iterable[int]
    rank: int | Texts
    run: Texts
    range: Texts
    where: Texts
    exclude_kernel: Texts
    exclude_dispatch: Ids
    exclude_range: Texts
    exclude_suspect: bool


class Profile:
    """Made by `tuiprof.open`."""

    def __init__(self, study: Study) -> None:
        self._study = study

    def __repr__(self) -> str:
        return f"<tuiprof.Profile of {', '.join(self._study.profile.sources)}>"

    def info(self) -> pl.DataFrame:
        """The files, devices, passes and counters that were found."""
        return info(self._study).clone()

    def kernels(self, *, by: str = "kernel", metrics: Texts = (), **select: Unpack[Select]) -> pl.DataFrame:
        """Time by kernel, shape, rank, gpu, operator or range, with a column for each of `metrics`."""
        selection, ids = _selection(select), _many(metrics)
        study = (in_outline if by in ("kernel", "rank") and not ids else in_detail)(self._study, selection)
        return kernels(study, selection, by, ids).clone()

    def dispatches(self, *, counters: bool = False, metrics: Texts = (), **select: Unpack[Select]) -> pl.DataFrame:
        """A row for each launch. `metrics` are ids, or "all"."""
        return dispatches(*self._selected(select), counters, _many(metrics)).clone()

    def metrics(
        self, *, per: Literal["kernel", "wave", "cycle", "second"] = "kernel", **select: Unpack[Select]
    ) -> pl.DataFrame:
        """Every metric over the selected dispatches. A missing value is null, and `reason` says why."""
        return metrics(*self._selected(select), per).clone()

    def hotspots(self, *, by: str = "instruction", **select: Unpack[Select]) -> pl.DataFrame:
        """Samples by instruction, line, call-site, stall, opcode, class, kernel or lanes."""
        return hotspots(*self._selected(select), by).clone()

    def warnings(self, **select: Unpack[Select]) -> pl.DataFrame:
        """Doubtful measurements, worst first."""
        return warnings(*self._selected(select)).clone()

    def findings(self, **select: Unpack[Select]) -> pl.DataFrame:
        """What limits each kernel, and what to try."""
        return findings(*self._selected(select)).clone()

    def breakdown(self, *, by: str = "category", **select: Unpack[Select]) -> pl.DataFrame:
        """GPU time by category, or by gpu and category."""
        return breakdown(*self._selected(select), by).clone()

    def ranks(self, **select: Unpack[Select]) -> pl.DataFrame:
        """Each rank's time against the median."""
        return ranks(self._study, _selection(select)).clone()

    def compare(
        self, new: Profile, *, match: Mapping[str, str] | None = None, by: str = "kernel", **select: Unpack[Select]
    ) -> pl.DataFrame:
        """With this profile as the baseline. `match` pairs old kernel names with new ones."""
        sides = Side(self._study, Selection()), Side(new._study, _selection(select))
        return compare(*sides, list((match or {}).items()), by).table.clone()

    def _selected(self, select: Select) -> tuple[Study, Selection]:
        selection = _selection(select)
        return in_detail(self._study, selection), selection


def open(
    path: PathLike,
    *more_paths: PathLike,
    spec: Mapping[str, float | str] | None = None,
    metrics_files: Iterable[PathLike] = (),
    ignore: Texts = (),
    cache: bool = True,
    scheduler: str | None = None,
    detail: bool = False,
) -> Profile:
    """Opens profile folders or files, with the options of the commands. Bad input raises TuiprofError."""
    study = open_profile(
        [Path(one) for one in (path, *more_paths)],
        specs=spec or {},
        metrics_files=[Path(file) for file in _many(metrics_files)],
        ignore=_many(ignore),
        source_map={},
        use_cache=cache,
        scheduler=scheduler,
        detail=detail,
    )
    return Profile(study)


def _selection(select: Select) -> Selection:
    if unknown := set(select) - set(Select.__annotations__):
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    return Selection(
        kernels=_many(select.get("kernel", ())),
        dispatches=_spans(select.get("dispatch", ())),
        gpus=_many(select.get("gpu", ())),
        ranks=tuple(map(str, _many(select.get("rank", ())))),
        runs=_many(select.get("run", ())),
        ranges=_many(select.get("range", ())),
        where=_many(select.get("where", ())),
        excluded_kernels=_many(select.get("exclude_kernel", ())),
        excluded_dispatches=_spans(select.get("exclude_dispatch", ())),
        excluded_ranges=_many(select.get("exclude_range", ())),
        exclude_suspect=select.get("exclude_suspect", False),
    )


def _many(given: object) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _spans(ids: Ids) -> tuple[Span, ...]:
    return tuple(span for id in _many(ids) for span in parse_spans(str(id)))
