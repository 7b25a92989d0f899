"""One module for each format. A reader recognises a file by its content and returns a Recording."""

from __future__ import annotations

from tuiprof.readers import amd, containers, export, mgpusim, nvidia, pytorch, sampling
from tuiprof.readers.base import Format
from tuiprof.readers.probe import Probe

# The first format that recognises a file reads it.
_FAMILIES = (containers, pytorch, nvidia, mgpusim, sampling, amd)
FORMATS: dict[str, Format] = {
    format.name: format for format in (export.FORMAT, *(one for family in _FAMILIES for one in family.FORMATS))
}


def recognise(probe: Probe) -> Format | None:
    return next((format for format in FORMATS.values() if format.recognise(probe)), None)
