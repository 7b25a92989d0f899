"""Readers of what Nsight Compute, Nsight Systems and nvprof export."""

from tuiprof.readers.nvidia import ncu_details, ncu_raw, nsys_sqlite

FORMATS = (nsys_sqlite.FORMAT, ncu_details.FORMAT, ncu_raw.FORMAT)
