import gzip
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.readers.amd import sdk_builders as make
from tests.readers.amd.builders import load, values
from tests.readers.amd.sdk_builders import CYCLES, WAVES, call, collection, dispatch, process, sample, write_results
from tuiprof.model.errors import TuiprofError
from tuiprof.model.samples import ISSUE_BIT, STALL_BIT
from tuiprof.readers import json_file
from tuiprof.readers.amd.sdk_json import FORMAT
from tuiprof.readers.probe import Probe


@pytest.fixture
def path(tmp_path):
    return tmp_path / "100_results.json"


def everything():
    return process(
        counter_collection=[collection(dispatch(1), (WAVES, 4))],
        marker_api=[call(2, 0, 9)],
        pc_sample_stochastic=[sample(reason="WAITCNT")],
        kernel_dispatch=[dispatch(number) for number in (1, 2, 3)],
    )


@pytest.mark.parametrize("packed", [False, True])
def test_dispatches_get_their_kernel_shape_and_logical_gpu(path, packed):
    write_results(path, process(kernel_dispatch=[dispatch(1), dispatch(2, kernel=2, duration=5)]), indent=2)
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    profile = load(path)
    assert values(
        profile.dispatches, "rank", "kernel", "gpu", "duration_ns", "grid_size", "workgroup_size", "vgprs"
    ) == [
        ("100", "gemm()", 4, 1000, 2048, 128, 128),
        ("100", "copy()", 4, 5, 2048, 128, 128),
    ]
    [device] = profile.devices
    assert (device.gpu, device.arch, device.spec("cu_per_gpu")) == (4, "gfx942", 304)


def test_a_renamed_kernel_has_the_name_that_the_csv_gives_it(path):
    renamed = dispatch(1) | {"correlation_id": {"internal": 1, "external": 77}}
    assert values(load(write_results(path, process(kernel_dispatch=[renamed]))).dispatches, "kernel") == [
        ("attention",)
    ]


def test_counter_instances_are_summed_and_uncounted_dispatches_stay(path):
    untimed = {"dispatch_info": dispatch(3)["dispatch_info"]}
    counters = [collection(dispatch(1), (WAVES, 3), (WAVES, 4), (CYCLES, 9)), collection(untimed, (WAVES, 1))]
    write_results(path, process(counter_collection=counters, kernel_dispatch=[dispatch(n) for n in (1, 2, 3)]))
    assert values(load(path).dispatches, "dispatch_id", "duration_ns", "SQ_WAVES", "GRBM_GUI_ACTIVE") == [
        (1, 1000, 7, 9),
        (2, 1000, None, None),
        (3, 1000, 1, None),
    ]


def test_replayed_passes_are_not_summed(path):
    counters = [collection(dispatch(1), (WAVES, 3)), collection(dispatch(1), (WAVES, 3), (CYCLES, 9))]
    profile = load(write_results(path, process(counter_collection=counters)))
    assert values(profile.dispatches, "SQ_WAVES", "GRBM_GUI_ACTIVE") == [(3, 9)]


@pytest.mark.parametrize("value", [math.nan, -math.inf])
def test_a_value_that_json_cannot_hold_costs_only_its_counter(path, value):
    counters = [collection(dispatch(1), (WAVES, value), (WAVES, 1), (CYCLES, 9))]
    profile = load(write_results(path, process(counter_collection=counters)))
    assert values(profile.dispatches, "SQ_WAVES", "GRBM_GUI_ACTIVE") == [(None, 9)]


def test_calls_copies_and_markers_are_events(path):
    copy = call(1, 0, src_agent_id=make.GPU["id"], dst_agent_id=make.CPU["id"], bytes=64)
    write_results(path, process(hip_api=[call(0, 1)], memory_copy=[copy], marker_api=[call(2, 0, 9)]))
    assert values(load(path).events, "category", "name", "gpu", "bytes", "thread", "end_ns") == [
        ("api", "hipLaunchKernel", None, None, 7, 300),
        ("copy", "MEMORY_COPY_DEVICE_TO_HOST", 4, 64, 7, 300),
        ("marker", 'step "1" ]}\\', None, None, 7, 300),
    ]


def test_processes_of_one_file_are_ranks(path):
    write_results(path, *(process(pid, kernel_dispatch=[dispatch(1)]) for pid in (5, 6)))
    assert values(load(path).dispatches, "rank", "dispatch_id") == [("5", 1), ("6", 1)]


def test_samples_are_counted_without_their_fillers(path):
    stalled = [sample(reason="WAITCNT"), sample(reason="WAITCNT", mask=0b111)]
    issued = sample(1, kind="VALU", bits=["arb_state_issue_valu", "arb_state_stall_lds"])
    samples = load(write_results(path, process(pc_sample_stochastic=[*stalled, issued]))).samples.sort("address")
    assert values(samples, "address", "source", "instruction_type", "stall_reason", "arbiter", "active_lanes") == [
        (4096, "inner.h:3 -> gemm.cpp:10", None, "WAITCNT", 0, 67),
        (4100, None, "VALU", None, ISSUE_BIT["valu"] | STALL_BIT["lds"], 64),
    ]
    assert values(samples, "samples", "issued", "method") == [(2, False, "stochastic"), (1, True, "stochastic")]


def test_an_undecoded_sample_does_not_borrow_the_last_instruction(path):
    samples = load(write_results(path, process(pc_sample_host_trap=[sample(-1, dispatch_id=0)]))).samples
    assert values(samples, "dispatch_id", "instruction", "issued", "arbiter", "method", "samples") == [
        (None, None, None, None, "host-trap", 1)
    ]


@pytest.mark.parametrize("traced", [True, False])
def test_the_disassembly_adds_the_unsampled_instructions_of_kernels_that_ran(path, traced):
    write_results(path, process(kernel_dispatch=[dispatch(1)] * traced, pc_sample_host_trap=[sample()]))
    functions = {"_Z4gemmv": (4092, ["s_nop 0", "s_waitcnt vmcnt(0)"]), "_Z4copyv": (8192, ["s_endpgm"])}
    make.write_disassembly(path.parent, functions)
    profile = load(path.parent)
    assert values(profile.samples.sort("address", "samples"), "address", "kernel", "source", "samples") == [
        (4092, "gemm()", None, 0),
        (4096, "gemm()", "inner.h:3 -> gemm.cpp:10", 0),
        (4096, None if traced else "gemm()", "inner.h:3 -> gemm.cpp:10", 1),
    ]
    assert not profile.diagnostics


def test_a_broken_disassembly_costs_only_itself(path):
    write_results(path, process(pc_sample_host_trap=[sample()]))
    (path.parent / "100_code_obj_info.json").write_text("{")
    profile = load(path)
    assert values(profile.samples, "samples") == [(1,)]
    assert [one.rule for one in profile.diagnostics] == ["unreadable-file"]


def test_an_invalid_byte_is_replaced_and_located(path):
    launch = call(0, 1, args=[{"name": "kname", "value": "é?@"}])
    write_results(path, process(hip_api=[launch], kernel_dispatch=[dispatch(1)]))
    path.write_bytes(damaged := path.read_bytes().replace(b"\\u00e9?@", "é?".encode() + b"\xff"))
    profile = load(path)
    assert values(profile.events, "name") == [("hipLaunchKernel",)]
    [note] = profile.diagnostics
    assert f"1 byte of invalid UTF-8 read as '?', the first at byte offset {damaged.index(0xFF):,}" in note.message
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("chunk", [61, 2**22])
@pytest.mark.parametrize(("lost", "tail", "kept"), [(1, b"", 3), (5, b"", 3), (6, b"", 2), (40, b"\0" * 9, 2)])
def test_a_cut_file_gives_its_complete_records(path, monkeypatch, chunk, lost, tail, kept):
    monkeypatch.setattr(json_file, "_CHUNK_BYTES", chunk)
    path.write_bytes(write_results(path, everything()).read_bytes()[:-lost] + tail)
    profile = load(path)
    assert profile.dispatches.collect().height == kept
    assert [one.rule for one in profile.diagnostics] == ["truncated-file"]


def test_a_cut_gzip_gives_its_complete_records(path):
    write_results(path, process(kernel_dispatch=[dispatch(number) for number in range(1, 400)]))
    path.write_bytes(gzip.compress(path.read_bytes())[:-500])
    profile = load(path)
    assert 200 < profile.dispatches.collect().height < 399
    assert [one.rule for one in profile.diagnostics] == ["truncated-file"]


def test_a_record_of_the_wrong_shape_is_reported(path):
    profile = load(write_results(path, process(kernel_dispatch=[dispatch(1) | {"end_timestamp": "x"}, dispatch(2)])))
    assert values(profile.dispatches, "dispatch_id") == [(2,)]
    assert "1 dispatch record" in profile.diagnostics[0].message


def test_deep_nesting_is_refused(path):
    path.write_text('{"rocprofiler-sdk-tool":[{"summary":' + "[" * 100_000)
    with pytest.raises(TuiprofError, match="nested"):
        load(path)


@given(st.data())
def test_damage_gives_a_result_or_a_clear_error(tmp_path_factory, data):
    content = bytearray(json.dumps({"rocprofiler-sdk-tool": [everything()]}).encode())
    places = st.integers(0, len(content) - 1)
    for place, byte in data.draw(st.lists(st.tuples(places, st.sampled_from(b'"[]{},-09e\\\xff')), max_size=3)):
        content[place] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_bytes(content[: len(content) - data.draw(places)])
    try:
        assert all(one.dispatches.height <= 3 for one in FORMAT.read(Probe(path)).passes)
    except TuiprofError as error:
        assert error.path == path
