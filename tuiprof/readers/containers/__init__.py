"""Readers of the files that hold a whole rocprofv3 run: its JSON and its rocpd database."""

from tuiprof.readers.containers import sdk_json

FORMATS = (sdk_json.FORMAT,)
