"""Readers of what Nsight Compute, Nsight Systems and nvprof export."""

from tuiprof.readers.nvidia import nsys_sqlite

FORMATS = (nsys_sqlite.FORMAT,)
