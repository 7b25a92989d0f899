"""Readers of what rocprof, rocprofv3, Omniperf and rocprof-compute write."""
