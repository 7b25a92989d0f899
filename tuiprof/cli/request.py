"""From a command's options to a study and a selection."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tuiprof.analysis.jobs import in_detail
from tuiprof.analysis.study import Study
from tuiprof.cli.options import Reading, Selecting
from tuiprof.model.errors import TuiprofError
from tuiprof.model.selection import Selection, Span, parse_spans
from tuiprof.opening import open_profile


def open_study(paths: Sequence[Path], reading: Reading) -> Study:
    return open_profile(
        paths,
        specs=pairs("--spec", reading.spec),
        metrics_files=reading.metrics_file or (),
        ignore=reading.ignore or (),
        source_map=pairs("--source-map", reading.source_map),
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
        ranks=tuple(options.rank or ()),
        gpus=tuple(options.gpu or ()),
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
        excluded_rules=tuple(options.exclude_rule or ()),
        exclude_suspect=options.exclude_suspect,
    )


def pairs(flag: str, texts: Sequence[str] | None) -> dict[str, str]:
    """Reads repeated `LEFT=RIGHT` options."""
    for text in texts or ():
        if "=" not in text:
            raise TuiprofError(f"use {flag}", f"'{text}' has no =", "See --help for its form.")
    return {left.strip(): right.strip() for left, _, right in (text.partition("=") for text in texts or ())}


def _spans(texts: Sequence[str] | None) -> tuple[Span, ...]:
    return tuple(span for text in texts or () for span in parse_spans(text))
