import pytest

from tests.readers.nvidia.exports import NSYS_SUMMARY, NSYS_TRACE, NVPROF, SCALE, nsys_kernel, write_nsys
from tests.readers.reading import load, values
from tuiprof.model.errors import TuiprofError

FIELDS = ("kernel", "gpu", "start_ns", "duration_ns", "grid_size", "vgprs", "lds_bytes", "correlation_id")


@pytest.mark.parametrize(
    "preamble", ["", "\nGenerating SQLite file a.sqlite from a.nsys-rep\nProcessing [a.sqlite]...\n"]
)
def test_nsys_kernels_are_dispatches_and_copies_are_events(path, preamble):
    profile = load(path, preamble + NSYS_TRACE)
    assert values(profile.dispatches, *FIELDS)[0] == (SCALE, 1, 2000, 1500, 2560, 40, 33_000, 12)
    assert values(profile.events, "category", "name", "end_ns") == [("copy", "CUDA memcpy Host-to-Device", 1608)]
    assert [(device.gpu, device.model) for device in profile.devices] == [(1, "NVIDIA A100")]
    assert not profile.diagnostics


@pytest.mark.parametrize(("rate", "size"), [("6.579", 4), ("None", None)])
def test_a_copy_rounded_to_nothing_gets_its_size_from_its_rate(path, rate, size):
    text = NSYS_TRACE.replace("6.579", rate).replace("MB/s", "MBps")
    assert values(load(path, text).events, "bytes") == [(size,)]


def test_nsys_times_follow_the_unit_in_the_header(path):
    profile = load(path, NSYS_TRACE.replace("Duration (ns)", "Duration (µs)"))
    assert values(profile.dispatches, "start_ns", "duration_ns")[0] == (2000, 1_500_000)


def test_nvprof_has_a_unit_for_each_column_and_ids_after_its_names(path):
    profile = load(path, NVPROF)
    assert values(profile.dispatches, *FIELDS) == [
        (SCALE, 0, 580_210_799, 13_473, 1280, 46, 528, 117),
        (SCALE, 0, 580_310_799, 20_000, 1280, 46, 528, 123),
    ]
    assert values(profile.events, "bytes") == [(48 * 1024,)]
    assert not profile.diagnostics


def test_nvprof_page_faults_are_neither_kernels_nor_copies(path):
    profile = load(path, NVPROF + '581.0,,,,,,,,,,,,,"-","-","-","[Unified Memory CPU page faults]"\n')
    assert (len(values(profile.dispatches, "kernel")), len(values(profile.events, "name"))) == (2, 1)
    assert [device.model for device in profile.devices] == ["Tesla K40c"]


def test_times_without_units_are_refused(path):
    with pytest.raises(TuiprofError, match="Start and Duration have no unit"):
        load(path, NVPROF.replace("ms,us,,,,,,,,KB,B,KB,MB/s,,,,\n", ""))


def test_a_kernel_summary_gives_totals(path):
    assert values(load(path, NSYS_SUMMARY).totals, "kernel", "calls", "total_ns")[1] == (SCALE, 1, 1500)


def test_an_nvprof_summary_gives_its_kernels_without_copies_and_calls(path):
    text = """\
==15== Profiling result:
"Type","Time(%)","Time","Calls","Avg","Min","Max","Name"
,%,ms,,us,us,us,
"GPU activities",75.0,1.500000,3,500.0,400.0,600.0,"scale(float *, int)"
"GPU activities",25.0,0.500000,1,500.0,500.0,500.0,"[CUDA memcpy HtoD]"
"API calls",100.0,90.0,3,30000.0,5.0,89990.0,"cudaLaunchKernel"
"""
    assert values(load(path, text).totals, "kernel", "calls", "total_ns", "min_ns") == [(SCALE, 3, 1_500_000, 400_000)]


def test_nvprof_results_of_a_second_process_are_reported(path):
    profile = load(path, NVPROF + NVPROF.replace("==15==", "==16=="))
    assert len(values(profile.dispatches, "kernel")) == 2
    assert any("trace.%p.csv" in note.message for note in profile.diagnostics)


def test_the_tables_of_one_run_count_once_in_a_folder_and_still_open_alone(tmp_path, rows):
    summary, trace = tmp_path / "a_cuda_gpu_kern_sum.csv", tmp_path / "a_cuda_gpu_trace.csv"
    summary.write_text(NSYS_SUMMARY)
    trace.write_text(NSYS_TRACE)
    for opened in (tmp_path, summary):
        assert [row["total_ns"] for row in rows("kernels", opened)] == [2500, 1500]
    write_nsys(tmp_path / "a.sqlite", KERNEL=[nsys_kernel(2000, 3500, 12)])
    assert [row["total_ns"] for row in rows("kernels", tmp_path)] == [1500]


@pytest.mark.parametrize(
    ("name", "count", "total"),
    [("nsys-csv", 1902, 37_403_824), ("nvprof-parboil/traces_parboil_stencil.csv", 100, 3_993_683)],
)
def test_real_traces(shared, name, count, total):
    durations = [duration for (duration,) in values(load(shared / "nvidia" / name).dispatches, "duration_ns")]
    assert (len(durations), sum(durations)) == (count, total)
