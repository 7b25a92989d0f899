"""The JSON of a trace. A cut or damaged one still gives its sound events."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import pairwise

import msgspec
from msgspec import Raw, Struct, field

from tuiprof.model.errors import TuiprofError
from tuiprof.model.profile import Diagnostic
from tuiprof.model.units import counted
from tuiprof.readers.probe import Probe

# Versions differ in whether an id is a number or text.
Loose = int | float | str | None
Shape = list[Loose] | str | None

_NULL = Raw(b"null")
_EVENTS = re.compile(rb'"traceEvents"\s*:\s*\[')
_FIRST_KEY = re.compile(rb'\s*\{\s*("\w+")')
_BASE_TIME = re.compile(rb'"baseTimeNanoseconds"\s*:\s*(\d{1,19})\s*[,}]')
_DAMAGE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Args(Struct, gc=False, frozen=True):
    device: Loose = None
    stream: Loose = None
    correlation: Loose = None
    bytes: Loose = None
    grid: Shape = None
    block: Shape = None
    external: Loose = field(default=None, name="External id")
    old_external: Loose = field(default=None, name="external id")
    registers: Loose = field(default=None, name="registers per thread")
    shared: Loose = field(default=None, name="shared memory")


class Event(Struct, gc=False):
    ph: str | None = None
    cat: str | None = None
    name: Loose = None
    pid: Loose = None
    tid: Loose = None
    ts: Raw = _NULL  # as text, since a float cannot hold epoch microseconds to the nanosecond
    dur: Raw = _NULL
    args: Args | None = None


class Properties(Struct, rename="camel"):
    id: int | None = None
    name: str = ""
    compute_major: int | None = None
    compute_minor: int | None = None
    num_sms: int | None = None
    warp_size: int | None = None
    max_threads_per_multiprocessor: int | None = None


class Document(Struct, rename="camel"):
    trace_events: list[Event]
    device_properties: list[Properties] | None = None
    base_time_nanoseconds: int = 0


_event = msgspec.json.Decoder(Event).decode


def read_document(probe: Probe) -> tuple[Document, list[Diagnostic]]:
    with probe.open() as file:
        content = file.read().removeprefix(b"\xef\xbb\xbf")
    try:
        return msgspec.json.decode(content, type=Document), []
    except _DAMAGE as error:
        return _salvage(probe, content, str(error))


def _salvage(probe: Probe, content: bytes, cause: str) -> tuple[Document, list[Diagnostic]]:
    """Decodes the events one by one. They all open with the same key, which tells where each begins."""
    opening = _EVENTS.search(content)
    first_key = opening and _FIRST_KEY.match(content, opening.end())
    if not opening or not first_key:
        raise TuiprofError("read", f"no event can be decoded ({cause})", "Copy or record it again.", probe.path)
    document = Document([])
    with suppress(*_DAMAGE):
        document = msgspec.json.decode(content[: opening.end()] + b"]}", type=Document)
    if base_time := _BASE_TIME.search(content):
        document.base_time_nanoseconds = int(base_time[1])
    starts = re.compile(rb"\{\s*" + first_key[1]).finditer(content, opening.end())
    lost = 0
    for start, end in pairwise([*(found.start() for found in starts), len(content)]):
        text = content[start:end].decode(errors="replace")
        try:
            document.trace_events.append(_event(re.split(r"(?<=\})\s*(?:\]|,\s*$)", text, maxsplit=1)[0]))
        except _DAMAGE:
            lost += 1
    message = (
        f"{probe.path} is cut short or damaged ({cause}). {counted(len(document.trace_events), 'sound event')} were "
        f"read and {lost:,} left out, so totals may be too low. Copy or record it again."
    )
    return document, [Diagnostic("damaged-file", "warning", message)]
