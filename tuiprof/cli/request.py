"""From a command's options to a study and a selection."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tuiprof.analysis.jobs import in_detail
from tuiprof.analysis.study import Study
from tuiprof.cli.options import Output, Reading, Selecting, Texts, items
from tuiprof.model.errors import TuiprofError
from tuiprof.model.selection import Selection, Span, parse_spans
from tuiprof.opening import open_profile


def open_study(paths: Sequence[Path], reading: Reading) -> Study:
    return open_profile(
        paths,
        specs=specs_of(reading),
        metrics_files=reading.metrics_file or (),
        ignore=items(reading.ignore),
        source_map=_pairs("--source-map", "OLD=NEW", reading.source_map),
        use_cache=not reading.no_cache,
        scheduler=reading.scheduler,
        detail=reading.detail,
    )


def open_selected(paths: Sequence[Path], reading: Reading, selecting: Selecting) -> tuple[Study, Selection]:
    """Of a large job, the study has only the selected ranks."""
    selection = selection_of(selecting)
    return in_detail(open_study(paths, reading), selection), selection


def selection_of(options: Selecting) -> Selection:
    return Selection(
        runs=tuple(options.run or ()),
        ranks=items(options.rank),
        gpus=tuple(map(_gpu, items(options.gpu))),
        ranges=tuple(options.range or ()),
        windows=_spans(options.window),
        kernels=tuple(options.kernel or ()),
        exact_kernels=tuple(options.kernel_is or ()),
        dispatches=_spans(options.dispatch),
        where=tuple(options.where or ()),
        excluded_ranges=tuple(options.exclude_range or ()),
        excluded_kernels=tuple(options.exclude_kernel or ()),
        excluded_exact_kernels=tuple(options.exclude_kernel_is or ()),
        excluded_dispatches=_spans(options.exclude_dispatch),
        excluded_rules=items(options.exclude_rule),
        exclude_suspect=options.exclude_suspect,
    )


def specs_of(reading: Reading) -> dict[str, str]:
    return {key.lower(): value for key, value in _pairs("--spec", "KEY=VALUE", items(reading.spec)).items()}


def metrics_named(study: Study, asked: Texts, output: Output) -> list[str]:
    """Those of --metric, and those that --sort or --columns need."""
    known = {*study.catalog.metrics, *study.profile.counters}
    ids = [id for text in asked or () for id in ([text] if text in known else items([text]))]
    return list(dict.fromkeys([*ids, *(name for name in (*output.fields, output.sort or "") if name in known)]))


def _gpu(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise TuiprofError("use --gpu", f"'{text}' is no GPU id", "Write it like 0 or 0,2.")
    return int(text)


def _pairs(flag: str, form: str, texts: Sequence[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise TuiprofError(f"use {flag}", f"'{text}' has no =", f"Write it as {form}.")
    return {left.strip(): right.strip() for left, _, right in (text.partition("=") for text in texts or ())}


def _spans(texts: Sequence[str] | None) -> tuple[Span, ...]:
    return tuple(span for text in texts or () for span in parse_spans(text))
