"""From a command's options to a study and a selection."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tuiprof.analysis.study import Study
from tuiprof.catalog.load import load_catalog
from tuiprof.cli.options import Reading, Selecting
from tuiprof.ingest.load import load_profile
from tuiprof.model.errors import TuiprofError
from tuiprof.model.files import settings_folder
from tuiprof.model.selection import Selection, Span, parse_spans
from tuiprof.model.settings import load_settings


def open_study(paths: Sequence[Path], reading: Reading) -> Study:
    settings = load_settings()
    settings = replace(
        settings,
        ignore=(*settings.ignore, *(reading.ignore or ())),
        source_map=settings.source_map | pairs("--source-map", reading.source_map),
    )
    catalog = load_catalog([*sorted((settings_folder() / "metrics").glob("*.toml")), *(reading.metrics_file or ())])
    specs = pairs("--spec", reading.spec)
    profile = load_profile(paths, not reading.no_cache, reading.scheduler, reading.detail)
    return Study(profile, catalog, settings, specs)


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
