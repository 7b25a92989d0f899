import pytest

from tests.builders import launch, write_workload
from tests.readers.amd.builders import GEMM, T0, load, notes, skipped, traced, values, write

V1 = "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,arch_vgpr,accum_vgpr,sgpr,wave_size,sig,obj"
V1_ROW = '0,"_Z4copyPi.kd",8,0,0,77,77,2048,256,512,0,16,4,32,64,0x0,0x7f28'
V2 = "Dispatch_ID,GPU_ID,Queue_ID,PID,TID,Grid_Size,Workgroup_Size,Wave_Size,Kernel_Name,Start_Timestamp,End_Timestamp"


def test_rocprof_with_times(tmp_path):
    (tmp_path / "results.csv").write_text(
        f"{V1},DispatchNs,BeginNs,EndNs,CompleteNs,DurationNs\n{V1_ROW},1,5,25,30,20\n"
    )
    profile = load(tmp_path)
    fields = ("rank", "kernel", "gpu", "duration_ns", "grid_size", "lds_bytes", "vgprs", "agprs")
    assert values(profile.dispatches, *fields) == [("77", "copy(int*)", 8, 20, 2048, 512, 16, 4)]
    assert not profile.counters


def test_rocprof_with_counters_and_no_times(tmp_path):
    (tmp_path / "any name").write_text(f"{V1},FETCH_SIZE\n{V1_ROW},9.0625\n")
    assert values(load(tmp_path).dispatches, "duration_ns", "FETCH_SIZE") == [(None, 9.0625)]


def test_a_bare_rocprofv2_file_ranks_kernels_by_time(tmp_path, rows):
    lines = [
        f'{id},1,1,5,5,64,64,64,"{name}",100,{end}' for id, name, end in ((0, "a(int, int)", 110), (1, "b()", 400))
    ]
    (path := tmp_path / "results_llama.csv").write_text("\n".join([V2, "", *lines, ""]))
    assert [(row["kernel"], row["total_ns"]) for row in rows("kernels", path)] == [("b()", 300), ("a(int, int)", 10)]


@pytest.mark.parametrize("agent", [2, "Agent 2", "GPU 2"])
def test_a_kernel_trace_has_no_counters(tmp_path, agent):
    profile = load(write(tmp_path / "kernel_trace.csv.gz", [traced(1, agent=agent, Duration=1000, Novel_Id=3)]))
    assert values(profile.dispatches, "kernel", "gpu", "grid_size", "workgroup_size") == [(GEMM, 2, 2048, 128)]
    assert not profile.counters


@pytest.mark.parametrize(("header", "gpu"), [("gpu-id", 3), ("GPU_ID", 3), ("Agent_Id", 3), ("Stream_Id", None)])
def test_the_gpu_is_found_under_any_name_or_unknown(tmp_path, header, gpu):
    path = write(tmp_path / "pmc_perf.csv", [{"Dispatch_ID": 0, "Kernel_Name": "k", header: 3, "SQ_WAVES": 1}])
    assert values(load(path).dispatches, "gpu", "SQ_WAVES") == [(gpu, 1)]


def test_a_resaved_table_with_a_column_of_remarks(tmp_path):
    (tmp_path / "a.csv").write_text("index;kernel name;grid size;sq waves;Remarks\r\n0;k;18.432;8;checked\r\n")
    profile = load(tmp_path)
    assert values(profile.dispatches, "grid_size", *profile.counters) == [(18432, 8)]
    assert not notes(profile)


def test_fractional_times_keep_their_digits(tmp_path):
    (tmp_path / "pmc_perf.csv").write_text(f"Dispatch_ID,Kernel_Name,BeginNs,EndNs\n0,k,{T0}1.54,{T0}9.54\n")
    assert values(load(tmp_path).dispatches, "start_ns", "duration_ns") == [(10 * T0 + 1, 8)]


def test_numbered_copies_are_told_from_counters_that_end_in_numbers(tmp_path):
    first = {"obj": "0x1", "GRBM_GUI_ACTIVE": 10, "SQC_DCACHE_REQ_READ": 1}
    second = {"obj_1": "0x1", "SQ_WAVES_LT_64": 2, "SQ_INST_LEVEL_LDS": 0, "SQ_ACCUM_PREV_HIRES": 3}
    third = {"obj_3": "0x1", "SQC_DCACHE_REQ_READ_1": 4, "SQ_LEVEL_WAVES": 0, "SQ_ACCUM_PREV_HIRES_3": 5}
    profile = load(write_workload(tmp_path, [launch(0, **first, **second, **third, GRBM_GUI_ACTIVE_3=11)]))
    names = ("SQ_WAVES_LT_64", "SQ_INST_LEVEL_LDS_ACCUM", "SQC_DCACHE_REQ_READ_1", "SQ_LEVEL_WAVES_ACCUM")
    assert values(profile.dispatches, *names, "GRBM_GUI_ACTIVE@SQ_LEVEL_WAVES") == [(2, 3, 4, 5, 11)]
    assert profile.counters["GRBM_GUI_ACTIVE"].pass_name == "pass_0"


def test_a_side_file_adds_only_its_level_counter_and_denominator(tmp_path):
    write_workload(tmp_path, [launch(0, GRBM_GUI_ACTIVE=10)])
    side = {"GRBM_GUI_ACTIVE": 12, "SQ_WAVES": 9, "SQ_LEVEL_WAVES": 0, "SQ_ACCUM_PREV_HIRES": 70}
    write(tmp_path / "SQ_LEVEL_WAVES.csv", [launch(0, duration=5, **side)])
    write(tmp_path / "pmc_perf_0.csv", [launch(0, GRBM_GUI_ACTIVE=10)])
    profile = load(tmp_path)
    assert list(profile.counters) == ["GRBM_GUI_ACTIVE", "SQ_LEVEL_WAVES_ACCUM", "GRBM_GUI_ACTIVE@SQ_LEVEL_WAVES"]
    assert values(profile.dispatches, "duration_ns", *profile.counters) == [(1000, 10, 70, 12)]
    assert skipped(profile) == {"pmc_perf_0.csv": "it adds nothing to pmc_perf.csv"}


def test_a_failed_run_falls_back_on_its_timestamps(tmp_path):
    (tmp_path / "pmc_perf.csv").write_text("Index,KernelName,BeginNs,EndNs\n,,5,9\n")
    write(tmp_path / "timestamps.csv", [launch(0, "k")])
    profile = load(tmp_path)
    assert values(profile.dispatches, "kernel", "duration_ns") == [("k", 1000)]
    assert "1 row with neither" in notes(profile)[0].message


def test_a_run_without_dispatches_is_explained(tmp_path, run):
    (tmp_path / "pmc_perf.csv").write_text("Dispatch_ID,Kernel_Name\n")
    result = run("kernels", tmp_path)
    assert result.exit_code == 2
    assert "no dispatches were recorded" in " ".join(result.stderr.split())


def test_zero_cycles_and_nested_dispatches_are_kept_as_recorded(tmp_path):
    inner = launch(1, GRBM_GUI_ACTIVE=0) | {"Start_Timestamp": T0 + 10, "End_Timestamp": T0 + 30}
    profile = load(write_workload(tmp_path, [launch(0, GRBM_GUI_ACTIVE=9), inner]))
    assert values(profile.dispatches, "start_ns", "duration_ns", "GRBM_GUI_ACTIVE") == [(T0, 1000, 9), (T0 + 10, 20, 0)]
