"""Readers of PC samples and thread traces."""

from tuiprof.readers.sampling import pc_csv, thread_trace

FORMATS = (pc_csv.FORMAT, thread_trace.STATS, thread_trace.VIEWER)
