"""Readers of the files that hold a whole AMD run: rocprofv3's JSON and rocpd database, and rocmProfileData's."""

from tuiprof.readers.containers import companions, rocpd, rpd, sdk_json

FORMATS = (sdk_json.FORMAT, rocpd.FORMAT, rpd.FORMAT, *companions.FORMATS)
