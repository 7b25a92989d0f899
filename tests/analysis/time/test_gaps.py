from tests.traces import event, kernel, trace
from tuiprof.analysis.time.gaps import gaps
from tuiprof.model.selection import Selection

STUDY = trace(
    [kernel(0, 100, "long"), kernel(10, 20, "nested", queue=2), kernel(130, 140, "b"), kernel(400, 410, "c")],
    event("api", 140, 150, "hipLaunchKernel"),
    event("api", 150, 390, "hipMalloc"),
    event("api", 160, 380, "hsa_amd_memory_pool_allocate"),
    event("operator", 145, 395, "aten::empty"),
    event("marker", 0, 500, "step"),
    event("marker", 145, 399, "grow"),
    event("marker", 200, 210, "brief"),
)


def test_each_gap_names_the_host_call_and_its_neighbours():
    fields = ("start_ns", "duration_ns", "host_call", "host_call_ns", "operator", "range", "after", "before")
    assert gaps(STUDY, Selection()).select(fields).rows() == [
        (140, 260, "hipMalloc", 240, "aten::empty", "grow", "b", "c"),
        (100, 30, None, None, None, "step", "long", "b"),
    ]


def test_choosing_a_kernel_opens_no_gaps():
    assert gaps(STUDY, Selection(kernels=("nested",))).equals(gaps(STUDY, Selection()))


def test_a_window_cuts_a_gap():
    found = gaps(STUDY, Selection(windows=((200, 300),)))
    assert found.select("duration_ns", "after", "before").rows() == [(100, "b", "c")]


def test_a_busy_gpu_has_none():
    assert gaps(trace([kernel(0, 10), kernel(10, 20)]), Selection()).is_empty()
