"""Readers of what Nsight Compute, Nsight Systems and nvprof export."""

from tuiprof.readers.nvidia import gpu_trace, ncu_details, ncu_raw, ncu_source, nsys_sqlite, nsys_summary, unreadable

FORMATS = (
    nsys_sqlite.FORMAT,
    ncu_details.FORMAT,
    ncu_raw.FORMAT,
    ncu_source.FORMAT,
    gpu_trace.NSYS,
    gpu_trace.NVPROF_TRACE,
    nsys_summary.FORMAT,
    *unreadable.REPORTS,
    *unreadable.OTHER_TABLES,
)
