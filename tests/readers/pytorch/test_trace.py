import gzip
import json

import pytest
from hypothesis import given

from tests.readers.reading import NOISE, PLACES, corrupted, cut, load, load_or_refuse, rules, values

H100 = {"id": 0, "name": "NVIDIA H100", "computeMajor": 9, "computeMinor": 0, "numSms": 132, "warpSize": 32}
MI300 = {"id": 0, "name": "AMD Instinct MI300X", "computeMajor": 9, "computeMinor": 4, "warpSize": 64}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def event(cat, name, ts, dur, tid=5, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": 70, "tid": tid, "ts": ts, "dur": dur, "args": args}


def kernel(ts, dur, correlation, name="gemm", **args):
    return event("kernel", name, ts, dur, device=0, stream=7, correlation=correlation, **args)


def trace(*events, **keys):
    return json.dumps({"schemaVersion": 1, "deviceProperties": [H100], **keys, "traceEvents": events}, indent=1)


STEP = trace(
    event("user_annotation", "forward", 0, 60),
    event("cpu_op", "aten::linear", 1, 50),
    event("cpu_op", "aten::addmm", 10, 20),
    event("cpu_op", "aten::elsewhere", 11, 5, tid=6),
    event("cuda_runtime", "cudaLaunchKernel", 12, 2, correlation=1),
    event("cuda_driver", "cuLaunchKernel", 40, 2, correlation=2),
    kernel(100, 7.5, 1, grid=[10, 2, 1], block=[32, 4, 1], **{"registers per thread": 40}),
    kernel(110, 2.25, 2, "relu"),
    event("gpu_memcpy", "Memcpy HtoD", 90, 3, device=0, stream=7, bytes=64),
    event("gpu_user_annotation", "forward", 100, 13, device=0),
    {"ph": "f", "cat": "ac2g", "id": 1, "ts": 100},
)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_kernels_belong_to_the_innermost_operator_around_their_launch(path, pack):
    profile = load(path, pack(STEP.encode()))
    assert values(profile.dispatches, "kernel", "operator", "duration_ns", "grid_size", "vgprs") == [
        ("gemm", "aten::addmm", 7500, 2560, 40),
        ("relu", "aten::linear", 2250, None, None),
    ]
    assert values(profile.events.filter(gpu=0), "category", "bytes") == [("copy", 64)]
    assert [device.label for device in profile.devices] == ["NVIDIA H100 sm_90"]
    assert not profile.diagnostics


def test_kernels_can_be_grouped_by_operator(path, rows):
    load(path, STEP)
    found = [(row["operator"], row["total_ns"]) for row in rows("kernels", path, "--by", "operator")]
    assert found == [("aten::addmm", 7500), ("aten::linear", 2250)]


def test_epoch_times_keep_their_nanoseconds(path):
    text = trace(kernel("TS", 0.001, 1)).replace('"TS"', "1700000000123456.789")
    assert values(load(path, text).dispatches, "start_ns", "duration_ns") == [(1_700_000_000_123_456_789, 1)]
    text = trace(kernel(456.789, 1, 1), baseTimeNanoseconds=1_700_000_000_123_000_000)
    assert values(load(path, text).dispatches, "start_ns") == [(1_700_000_000_123_456_789,)]


def test_the_layout_of_2021(path):
    launched = [event("Kernel", "gemm", ts, dur, "stream 7", device=0, correlation=9) for ts, dur in [(50, 4), (60, 0)]]
    text = trace(
        event("Operator", "aten::mm", 0, 9, "5"),
        event("Runtime", "cudaLaunchKernel", 2, 1, "5", correlation=9),
        *launched,
    )
    assert values(load(path, text).dispatches, "operator", "queue", "duration_ns", "time_fault") == [
        ("aten::mm", 7, 4000, None),
        ("aten::mm", 7, None, "shorter than the trace's 1 µs resolution"),
    ]


@pytest.mark.parametrize(("call", "grid"), [("hipLaunchKernel", 256 * 64), ("hipExtModuleLaunchKernel", 256)])
def test_amd_grids_count_blocks_or_work_items_by_their_call(path, call, grid):
    launch = event("cuda_runtime", call, 0, 1, correlation=1, grid=[256, 1, 1], block=[64, 1, 1])
    profile = load(path, trace(launch, kernel(5, 1.5, 1), deviceProperties=[MI300]))
    assert values(profile.dispatches, "grid_size") == [(grid,)]
    assert [device.arch for device in profile.devices] == ["gfx942"]


def test_a_file_for_each_rank_makes_one_run(tmp_path):
    for rank in (0, 1):
        text = trace(kernel(0, rank + 1.5, 1), distributedInfo={"backend": "nccl", "rank": rank})
        (tmp_path / f"train_rank-{rank}.json").write_text(text)
    found = values(load(tmp_path).dispatches, "run", "rank", "duration_ns")
    assert [row[1:] for row in found] == [("0", 1500), ("1", 2500)]
    assert found[0][0] == found[1][0]


def test_a_trace_without_kernels_still_has_its_operators(path):
    assert values(load(path, trace(event("cpu_op", "aten::mm", 0, 9))).events, "name") == [("aten::mm",)]


def test_an_unescaped_quote_costs_only_its_event(path):
    profile = load(path, STEP.replace("aten::elsewhere", 'say "hi"'))
    assert values(profile.dispatches, "operator") == [("aten::addmm",), ("aten::linear",)]
    assert rules(profile) == ["bad-cell"]


@given(place=PLACES)
def test_a_cut_trace_keeps_its_complete_events_and_says_so(path, place):
    kept = cut(STEP.encode(), place)
    if profile := load_or_refuse(path, kept):
        assert values(profile.dispatches, "duration_ns") in ([], [(7500,)], [(7500,), (2250,)])
        assert profile.diagnostics or len(kept) == len(STEP)


@given(place=PLACES, noise=NOISE)
def test_corruption_costs_no_distant_kernel(path, place, noise):
    if profile := load_or_refuse(path, corrupted(STEP.encode(), place, noise)):
        assert values(profile.dispatches, "kernel") or profile.diagnostics


@pytest.mark.parametrize(("name", "total"), [("bert-h100", 307_197), ("bert-mi300", 388_344)])
def test_real_traces(shared, name, total):
    found = values(load(shared / "pytorch" / name).dispatches, "duration_ns", "operator")
    assert sum(duration for duration, _ in found) == pytest.approx(total, abs=30)
    assert all(operator.startswith("aten::") for _, operator in found)
