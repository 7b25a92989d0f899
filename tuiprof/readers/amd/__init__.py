"""Readers of what rocprof, rocprofv3, Omniperf and rocprof-compute write."""

from tuiprof.readers.amd import by_products, devices, long, wide

FORMATS = (*by_products.FORMATS, long.FORMAT, wide.TRACE, wide.FORMAT, devices.SYSINFO, devices.AGENTS, devices.ROOFS)
