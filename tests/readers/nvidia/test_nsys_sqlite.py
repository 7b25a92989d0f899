import gzip
import sqlite3
from contextlib import closing

import pytest

from tests.readers.nvidia.exports import PROCESS, SCALE, nsys_kernel, write_nsys
from tests.readers.reading import load, rules, values

THREAD = PROCESS + 5


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.sqlite"


def call(start, end, correlation):
    return {"start": start, "end": end, "globalTid": THREAD, "correlationId": correlation, "nameId": 2}


def nvtx(start, end, text=None, text_id=None):
    return {"start": start, "end": end, "text": text, "textId": text_id, "globalTid": THREAD}


def test_kernels_need_no_other_table(path):
    before = write_nsys(path, KERNEL=[nsys_kernel(900, 950, 2), nsys_kernel(100, 400, 1)]).read_bytes()
    profile = load(path)
    assert values(profile.dispatches, "dispatch_id", "kernel", "duration_ns", "grid_size", "vgprs", "pid") == [
        (0, SCALE, 300, 2560, 40, 70),
        (1, SCALE, 50, 2560, 40, 70),
    ]
    assert [device.arch for device in profile.devices] == ["nvidia"]
    assert path.read_bytes() == before


def test_copies_calls_and_ranges_need_no_kernels(path):
    copy = {"start": 5, "end": 9, "deviceId": 0, "globalPid": PROCESS, "bytes": 64, "copyKind": 2}
    write_nsys(
        path, MEMCPY=[copy], RUNTIME=[call(1, 4, 1)], NVTX_EVENTS=[nvtx(0, 20, text_id=3), nvtx(7, None, "mark")]
    )
    assert values(load(path).events, "category", "name", "thread", "bytes") == [
        ("copy", "CUDA memcpy Device-to-Host", None, 64),
        ("api", "cudaLaunchKernel", 5, None),
        ("marker", "step", 5, None),
    ]


def test_pytorch_ranges_lose_their_ids_and_name_the_operator(path):
    ranges = [nvtx(0, 50, "aten::linear, op_id = 7"), nvtx(10, 30, "aten::addmm, seq = 3, op_id = 8")]
    kernels = [nsys_kernel(100, 110, 1), nsys_kernel(120, 130, 2), nsys_kernel(140, 150, 3)]
    write_nsys(path, KERNEL=kernels, RUNTIME=[call(12, 14, 1), call(40, 44, 2), call(60, 64, 3)], NVTX_EVENTS=ranges)
    assert values(load(path).dispatches, "operator") == [("aten::addmm",), ("aten::linear",), (None,)]


def test_each_process_is_a_rank_with_the_gpu_that_it_saw(path):
    write_nsys(
        path,
        KERNEL=[nsys_kernel(0, 10, 1), nsys_kernel(0, 10, 1, 71 << 24)],
        TARGET_INFO_GPU=[
            {"id": id, "name": name, "computeMajor": 8, "computeMinor": 0} for id, name in enumerate("AB")
        ],
        TARGET_INFO_CUDA_DEVICE=[{"pid": 71, "cudaId": 0, "gpuId": 1}],
    )
    assert [(device.rank, device.label) for device in load(path).devices] == [("70", "A sm_80"), ("71", "B sm_80")]


def test_graphs_traced_whole_say_how_to_see_their_kernels(path):
    profile = load(write_nsys(path, GRAPH_TRACE=[{"start": 0, "end": 10, "deviceId": 0, "graphId": 4}]))
    assert values(profile.dispatches, "kernel") == [("CUDA graph 4",)]
    assert rules(profile) == ["whole-graphs"]


def test_real_export(shared):
    found = values(load(shared / "nvidia/nsys-sqlite").dispatches, "duration_ns")
    assert (len(found), sum(duration for (duration,) in found)) == (3442, 44_829_522)


def test_a_gzipped_export_is_read(path):
    content = write_nsys(path, KERNEL=[nsys_kernel(100, 400, 1)]).read_bytes()
    assert values(load(path, gzip.compress(content)).dispatches, "kernel", "duration_ns") == [(SCALE, 300)]


@pytest.mark.parametrize("lost", [20, 512, 2000])
def test_a_cut_export_gives_its_complete_rows_and_says_so(path, lost):
    write_nsys(path, KERNEL=[nsys_kernel(0, 300, 1)])
    with closing(sqlite3.connect(path)) as database, database:
        for _ in range(8):
            database.execute("INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL SELECT * FROM CUPTI_ACTIVITY_KIND_KERNEL")
    profile = load(path, path.read_bytes()[:-lost])
    found = values(profile.dispatches, "kernel", "duration_ns")
    assert set(found) == {(SCALE, 300)}
    assert 150 < len(found) < 256
    assert rules(profile) == ["truncated-file", "damaged-file"]
