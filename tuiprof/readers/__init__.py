"""One module for each format. A reader recognises a file by its content and returns a Recording."""

from __future__ import annotations

from tuiprof.readers import amd, export, sampling
from tuiprof.readers.base import Format
from tuiprof.readers.probe import Probe

# The first format that recognises a file reads it.
FORMATS = {format.name: format for format in (export.FORMAT, *sampling.FORMATS, *amd.FORMATS)}


def recognise(probe: Probe) -> Format | None:
    return next((format for format in FORMATS.values() if format.recognise(probe)), None)
