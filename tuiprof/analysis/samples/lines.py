"""Samples by source line, and the source files that show them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import polars as pl

from tuiprof.analysis.samples.totals import INSTRUCTIONS, Heat, is_hot, totals
from tuiprof.analysis.study import Study
from tuiprof.expr.compile import divide
from tuiprof.model.samples import FRAME_SEPARATOR

MAX_SOURCE_BYTES = 4 * 2**20
_FRAME = r"^(.*):(\d{1,9}|\?)$"

SOURCE_VIEWS = ("line", "call-site", "cause-line", "source")
_LEADING = ("source", "file", "line", "code")


class _SourceMap(msgspec.Struct):
    source_paths: dict[str, str]


def file_and_line(frame: pl.Expr) -> list[pl.Expr]:
    """Splits `file:line`. Compilers write line 0 or ? for code that belongs to no one line."""
    return [
        pl.coalesce(frame.str.extract(_FRAME, 1), frame).alias("file"),
        frame.str.extract(_FRAME, 2).cast(pl.Int64, strict=False).alias("line"),
    ]


def split_frame(frame: str) -> tuple[str, int]:
    match = re.match(_FRAME, frame)
    return (match[1], int(match[2].replace("?", "0"))) if match else (frame, 0)


def source_lines(study: Study, file: str | None) -> list[str]:
    """Empty if the file is not here, or is no regular file of a source's size."""
    read: dict[str, list[str]] = study.remember("source files", dict)
    if file and file not in read:
        read[file] = next(filter(None, map(_read, _candidates(study, file))), [])
    return read[file] if file else []


def source_text(study: Study, files: pl.Series) -> pl.DataFrame:
    """The `file`, `line` and `code` of those files that are here."""
    parts = [
        pl.DataFrame({"file": file, "line": range(1, len(lines) + 1), "code": lines})
        for file in files.drop_nulls().unique()
        if (lines := source_lines(study, file))
    ]
    return pl.concat([pl.DataFrame(schema={"file": pl.String, "line": pl.Int64, "code": pl.String}), *parts])


def _candidates(study: Study, file: str) -> Iterator[Path]:
    """By the longest matching --source-map, among the profiler's copies, beside the profile, and as recorded."""
    recorded = file.replace("\\", "/")
    spellings = [Path(text) for text in dict.fromkeys((recorded, posixpath.normpath(recorded)))]
    for old, new in sorted(study.settings.source_map.items(), key=lambda pair: -len(pair[0])):
        for spelling in spellings:
            if spelling.is_relative_to(prefix := old.replace("\\", "/")):
                yield Path(posixpath.expanduser(new)) / spelling.relative_to(prefix)
    read = (Path(one.path).parent for one in study.profile.files if one.used)
    for folder in dict.fromkeys((*read, *map(Path, study.profile.sources))):
        if copy := _snapshot(folder, recorded):
            yield copy
        # rocprof-compute copies sources into src/, under their full paths.
        for path in (*_resolved(folder, recorded), recorded):
            yield folder / "src" / posixpath.normpath(path).lstrip("/")
        if not posixpath.isabs(recorded):
            yield folder / recorded
    yield from spellings


def _resolved(folder: Path, file: str) -> Iterator[str]:
    """rocprof-compute notes where each recorded path led, since it may be relative or pass through links."""
    for path in sorted((folder / "src").glob("*_source_map.json")):
        with suppress(msgspec.DecodeError, RecursionError, KeyError):
            yield msgspec.json.decode("".join(_read(path)), type=_SourceMap).source_paths[file]


def _snapshot(folder: Path, file: str) -> Path | None:
    """The trace viewer's export has a tree of folders, whose leaves name the copies beside it."""
    try:
        node = msgspec.json.decode("".join(_read(folder / "snapshots.json")))
    except (msgspec.DecodeError, RecursionError):
        return None
    for part in re.findall(r"^/|[^/]+", file):
        node = node.get(part) if isinstance(node, dict) else None
    return folder / Path(node).name if isinstance(node, str) else None


def _read(path: Path) -> list[str]:
    try:
        # The size also keeps out the system's pseudo-files, which claim to be empty and can block a reader.
        if not path.is_file() or not 0 < path.stat().st_size <= MAX_SOURCE_BYTES:
            return []
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_SOURCE_BYTES).expandtabs(4).removesuffix("\n").split("\n")
    except (OSError, ValueError):
        return []


def hot_lines(study: Study, rows: pl.DataFrame, heat: Heat, frame: str, *more: pl.Expr) -> pl.DataFrame:
    """Inlined code counts at its own line (`leaf`), or at the kernel's line that called it (`call_site`)."""
    table = _by_line(rows, heat, frame, *more)
    table = table.join(source_text(study, table["file"]), ["file", "line"], "left", maintain_order="left")
    return table.with_columns(pl.col("code").str.strip_chars()).select(*_LEADING, pl.exclude(_LEADING))


def annotated_source(study: Study, rows: pl.DataFrame, heat: Heat) -> pl.DataFrame:
    """Whole files, hottest first. `inlined_pct` is the share of the code that was inlined at a line."""
    table = _by_line(rows, heat, "leaf").join(_inlined(rows, heat), ["file", "line"], "full", coalesce=True)
    table = table.join(source_text(study, table["file"]), ["file", "line"], "full", coalesce=True)
    table = table.with_columns(source=pl.coalesce("source", pl.format("{}:{}", "file", "line")))
    file_heat = (pl.col("pct").sum() + pl.col("inlined_pct").sum()).over("file").round(6)
    table = table.sort(pl.col("file").is_null(), -file_heat, "file", "line")
    return table.select(*_LEADING, pl.exclude(_LEADING), hot=is_hot(pl.sum_horizontal("pct", "inlined_pct")))


def inline_chains(instructions: pl.DataFrame) -> pl.DataFrame:
    """The `source` and `pct` of each chain of inlined calls that leads to some of these instructions."""
    inlined = instructions.filter(pl.col("source").str.contains(FRAME_SEPARATOR, literal=True))
    return inlined.group_by("source").agg(pl.col("pct", "samples").sum()).sort(-pl.col("pct"), "source")


def _by_line(rows: pl.DataFrame, heat: Heat, frame: str, *more: pl.Expr) -> pl.DataFrame:
    table = totals(rows.with_columns(source=frame), ["source"], heat, INSTRUCTIONS, *more)
    return table.with_columns(file_and_line(pl.col("source")))


def _inlined(rows: pl.DataFrame, heat: Heat) -> pl.DataFrame:
    chains = rows.group_by("source").agg(pl.col(heat.field).sum())
    callers = chains.with_columns(pl.col("source").str.split(FRAME_SEPARATOR).list.slice(1).list.unique())
    callers = callers.explode("source").drop_nulls("source").with_columns(file_and_line(pl.col("source")))
    return callers.group_by("file", "line").agg(inlined_pct=100 * divide(pl.col(heat.field).sum(), pl.lit(heat.total)))
