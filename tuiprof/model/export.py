"""What a Parquet export records about itself."""

from __future__ import annotations

from msgspec import Struct

from tuiprof.model.device import Device
from tuiprof.model.profile import Counter, Diagnostic

EXPORT_VERSION = 1
METADATA_KEY = "tuiprof"


class ExportMetadata(Struct, frozen=True, kw_only=True):
    format_version: int = EXPORT_VERSION
    view: str  # the command that made the table
    source: tuple[str, ...] = ()
    filter: tuple[str, ...] = ()  # the selection, exclusions included, as command-line options
    devices: tuple[Device, ...] = ()
    counters: tuple[Counter, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
