"""Readers of what Nsight Compute, Nsight Systems and nvprof export."""

from tuiprof.readers.nvidia import (
    gpu_trace,
    ncu_details,
    ncu_raw,
    ncu_source,
    ncu_transposed,
    nsys_sqlite,
    summaries,
    unreadable,
)
from tuiprof.readers.nvidia.derived import with_derived_form

FORMATS = (
    nsys_sqlite.FORMAT,
    ncu_details.FORMAT,
    ncu_raw.FORMAT,
    ncu_transposed.FORMAT,
    ncu_source.FORMAT,
    *with_derived_form(gpu_trace.NSYS, ".sqlite"),
    gpu_trace.NVPROF_TRACE,
    *with_derived_form(summaries.NSYS, ".sqlite", "_cuda_gpu_trace.csv", "_gputrace.csv"),
    summaries.NVPROF,
    *unreadable.REPORTS,
    *unreadable.OTHER_TABLES,
)
