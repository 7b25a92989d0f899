"""Readers of what rocprof, rocprofv3, Omniperf and rocprof-compute write."""

from tuiprof.readers.amd import by_products, devices, events, long, native, perfmon, summaries, wide

FORMATS = (
    perfmon.FORMAT,
    *by_products.FORMATS,
    long.FORMAT,
    *events.FORMATS,
    wide.TRACE,
    wide.FORMAT,
    *native.FORMATS,
    *summaries.FORMATS,
    *devices.FORMATS,
)
