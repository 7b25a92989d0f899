"""Readers of the files that hold a whole rocprofv3 run: its JSON and its rocpd database."""

from tuiprof.readers.base import Format

FORMATS: tuple[Format, ...] = ()
