import gzip
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders import launch, write_workload
from tests.readers.amd import builders as make
from tests.readers.amd.builders import load, write
from tuiprof.model import schema
from tuiprof.model.errors import TuiprofError

IDS = (1, 2, 3)
SAMPLE = {"Sample_Timestamp": 5, "Exec_Mask": 255, "Dispatch_Id": 1, "Instruction": "v_add_f32 v0, v1"}
SAMPLE |= {"Instruction_Comment": "a.cpp:3", "Correlation_Id": 1}
STOCHASTIC = {"Wave_Issued_Instruction": 0, "Instruction_Type": "VALU", "Stall_Reason": "WAITCNT", "Wave_Count": 2}
TRACED = {"CodeObj": 1, "Vaddr": 64, "Instruction": "s_nop 0", "Hitcount": 2, "Latency": 9, "Stall": 1, "Idle": 0}


def wide(folder):
    write_workload(folder, [launch(id, SQ_WAVES=id, obj_1="0x1", SQ_WAVES_1=2.5) for id in IDS])
    write(folder / "SQ_LEVEL_WAVES.csv", [launch(id, SQ_LEVEL_WAVES=0, SQ_ACCUM_PREV_HIRES=5) for id in IDS])
    write(folder / "roofline.csv", [{"device": 0, "HBMBw": 1500.5, "FP32Flops": 20000}])
    (folder / "perfmon").mkdir()
    (folder / "perfmon/pmc_perf_0.txt").write_text("pmc: SQ_WAVES\n\ngpu:\n")


def per_pass(folder):
    for number, name in enumerate("AB"):
        rows = [row for id in IDS for row in make.result(id, **{name: 1.5, "SQ_WAVES": id})]
        write(folder / f"results_pmc_perf_{number}.csv", rows)


def multiplexed(folder):
    write(folder / "pmc_perf.csv", [row for id in range(4) for row in make.result(id, **{"AB"[id % 2]: id})])


def rocprofv3(folder):
    write(folder / "7_kernel_trace.csv", [make.traced(id, Guid=make.GUID) for id in IDS])
    write(folder / "7_counter_collection.csv", [row for id in IDS for row in make.counted(id, A=1, B=2.5)])
    write(folder / "7_agent_info.csv", [make.agent(0, 0, "EPYC"), make.agent(2, 3), make.agent(3, 4, cus=8)])


def events(folder):
    write(folder / "7_marker_api_trace.csv", [make.call(id, "step", "MARKER_CORE_API") for id in IDS])
    write(folder / "7_memory_copy_trace.csv", [make.copy(id) for id in IDS])


def samples(folder):
    write(folder / "a_pc_sampling_host_trap.csv", [SAMPLE] * 3)
    write(folder / "b_pc_sampling_stochastic.csv", [SAMPLE | STOCHASTIC] * 3)
    write(folder / "stats_ui_output_agent_1_dispatch_1.csv", [TRACED | {"Source": ""}] * 2)


def older(folder):
    write(folder / "a.csv", [{"Index": id, "KernelName": "k", "BeginNs": 1, "EndNs": 5, "FETCH_SIZE": 1} for id in IDS])
    write(folder / "b.stats.csv", [make.stats(), make.stats("k")])
    operation = {"Domain": "HIP_OPS_DOMAIN", "Operation": "KernelExecution", "Kernel_Name": "k"}
    write(folder / "hcc_ops_trace_1.csv", [operation | {"Start_Timestamp": 1, "Stop_Timestamp": 5}] * 2)


NOISE = st.sampled_from([b"", b"\n", b",", b'"', b"\0", b"\xff", b"-", b"NaN", b"9" * 25, b"1e999", b";", b"\r", b"."])
EDITS = st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 5, 40, 10**6]), NOISE), min_size=1, max_size=3)


@pytest.mark.parametrize("layout", [wide, per_pass, multiplexed, make.write_native, rocprofv3, events, samples, older])
@settings(max_examples=25)
@given(which=st.integers(0, 9), edits=EDITS, packed=st.sampled_from([None, None, 1, 0.8]))
def test_damage_gives_a_result_or_a_clear_error(tmp_path_factory, layout, which, edits, packed):
    layout(folder := tmp_path_factory.mktemp("damaged"))
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    victim = files[which % len(files)]
    content = gzip.decompress(victim.read_bytes()) if victim.suffix == ".gz" else victim.read_bytes()
    for where, lost, noise in edits:
        start = int(where * len(content))
        content = content[:start] + noise + content[start + lost :]
    if packed:
        content = gzip.compress(content, mtime=0)
        content = content[: int(packed * len(content))]
    victim.write_bytes(content)
    try:
        profile = load(folder)
    except TuiprofError as error:
        assert str(folder) in str(error) and error.advice
        return
    for name in ("dispatches", *schema.SIDE_FRAMES):
        cells = [cell for row in getattr(profile, name).collect().rows() for cell in row]
        assert all(math.isfinite(cell) for cell in cells if isinstance(cell, float))
    assert {file.path for file in profile.files} == set(map(str, files))
