"""Names the format of a file, or tells why it has none."""

from __future__ import annotations

import codecs
from dataclasses import dataclass
from pathlib import Path

from tuiprof.model.errors import TuiprofError
from tuiprof.readers import recognise
from tuiprof.readers.base import Format
from tuiprof.readers.probe import MAX_COLUMNS, MAX_LINE_BYTES, SEPARATORS, Probe

UNRECOGNISED = "it is in no format that tuiprof knows"
WHAT_OPENS = "Give a profiler's output folder or one of its files; `tuiprof demo` shows an example."

_PROGRAM = (b"\x7fELF", b"#!")
_UNPACK = "Unpack it first."
_BY_START = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): ("it is UTF-16 text", "Save it as CSV in UTF-8."),
    (b"PK\3\4",): ("it is a zip archive or a workbook", "Unpack it, or save its table as CSV."),
    (b"\xfd7zXZ", b"BZh", b"\x28\xb5\x2f\xfd"): ("it is packed with xz, bzip2 or zstd, not gzip", _UNPACK),
    (b"version https://git-lfs",): ("it is only a Git LFS pointer", "Run `git lfs pull`."),
}
_TAR_MARK_AT = 257


@dataclass(frozen=True)
class Found:
    path: Path
    format: Format
    rank: str | None = None  # as recorded in the file
    guid: str | None = None
    fault: str = ""  # why a file that a profiler must have written was not recognised


def identify(path: Path) -> Found:
    probe = Probe(path)
    if not probe.head.strip():
        raise TuiprofError("read", "it is empty", "Check that the profiler finished.", path)
    if probe.head.startswith(b"ustar", _TAR_MARK_AT):
        raise TuiprofError("read", "it is a tar archive", _UNPACK, path)
    if not probe.head.startswith(_PROGRAM) and (format := recognise(probe)):
        return Found(path, format, format.rank(probe), format.guid(probe))
    raise _refusal(probe)


def _refusal(probe: Probe) -> TuiprofError:
    path, first = probe.path, next(iter(probe.lines), "")
    for starts, (cause, advice) in _BY_START.items():
        if probe.head.startswith(starts):
            return TuiprofError("read", cause, advice, path)
    if len(first) >= MAX_LINE_BYTES or max(map(first.count, SEPARATORS)) >= MAX_COLUMNS:
        cause = f"its first line has over {MAX_COLUMNS:,} columns or {MAX_LINE_BYTES >> 20} MiB"
        return TuiprofError("read", cause, WHAT_OPENS, path)
    if "\r" in first:
        return TuiprofError("read", "its lines end in CR alone", "Save it as CSV in UTF-8, not for Macintosh.", path)
    if header := probe.header(("Dispatch_Id", "gpu-id", "Start_Timestamp", "TotalDurationNs", "Vaddr")):
        cause = "it is like a profiler's table, but lacks the column of names, ids or times"
        return TuiprofError("read", cause, "Use the file as the profiler wrote it.", path, header.line)
    return TuiprofError("read", UNRECOGNISED, WHAT_OPENS, path)
