import pytest

from sample_traces.generator import rocprofv3
from sample_traces.generator.kernels import AXPY

T = 10**15


@pytest.mark.parametrize(("stream", "flagged"), [(3, True), (4, False)])
def test_a_copy_is_at_fault_only_if_later_kernels_of_its_own_stream_run_inside_it(rows, tmp_path, stream, flagged):
    kernels = [
        rocprofv3.trace_row(AXPY, id, T + id * 10**6, T + id * 10**6 + 5000) | {"Stream_Id": 3} for id in range(1, 9)
    ]
    rocprofv3.write(tmp_path / "app_kernel_trace.csv", kernels)
    copy = rocprofv3.copy_row(True, 100, T, T + 10**7) | {"Stream_Id": stream}
    rocprofv3.write(tmp_path / "app_memory_copy_trace.csv", [copy])
    assert ("overlapping-dispatches" in [row["rule"] for row in rows("warnings", tmp_path)]) == flagged
