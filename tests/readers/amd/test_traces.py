import pytest

from tests.readers.amd.builders import GEMM, GUID, agent, call, copy, load, notes, skipped, stats, traced, values, write
from tuiprof.model.errors import TuiprofError


def test_calls_markers_and_copies_are_events(tmp_path):
    write(tmp_path / "a_hip_api_trace.csv", [call(1)])
    write(tmp_path / "a_hsa_api_trace.csv", [call(2, "hsa_init", "HSA_CORE_API")])
    write(tmp_path / "a_marker_api_trace.csv", [call(3, "step", "MARKER_CORE_RANGE_API")])
    write(tmp_path / "a_memory_copy_trace.csv", [copy(4), copy(5, "DEVICE_TO_HOST", 3, 0)])
    assert values(load(tmp_path).events, "category", "name", "gpu", "correlation_id") == [
        ("api", "hipMalloc", None, 1),
        ("api", "hsa_init", None, 2),
        ("marker", "step", None, 3),
        ("copy", "MEMORY_COPY_HOST_TO_DEVICE", 2, 4),
        ("copy", "MEMORY_COPY_DEVICE_TO_HOST", 3, 5),
    ]


def test_a_marker_may_hold_quotes_that_rocprofv3_does_not_escape(tmp_path):
    path = write(tmp_path / "marker_api_trace.csv", [call(1, "TEXT", "MARKER_CORE_API")])
    path.write_text(path.read_text().replace("TEXT", 'op("a", 2")'))
    assert values(load(path).events, "name") == [('op("a", 2")',)]


def test_rocprofv2_activity_gives_kernels_and_copies(tmp_path):
    lines = ["Domain,Operation,Kernel_Name,Start_Timestamp,Stop_Timestamp,Correlation_ID", ""]
    lines += ['HIP_OPS_DOMAIN,"CopyHostToDevice",,1,5,1', 'HIP_OPS_DOMAIN,"KernelExecution","k(int)",10,30,2', ""]
    (tmp_path / "hcc_ops_trace_4312.csv").write_text("\n".join(lines))
    profile = load(tmp_path)
    assert values(profile.dispatches, "rank", "kernel", "duration_ns") == [("4312", "k(int)", 20)]
    assert values(profile.events, "category", "end_ns") == [("copy", 5)]


def test_a_conversion_of_two_databases_keeps_their_processes_apart(tmp_path):
    guids = {100: GUID, 200: GUID.replace("ddb5", "eeee")}
    write(tmp_path / "out_kernel_trace.csv", [traced(1, Guid=guid) for guid in guids.values()])
    write(tmp_path / "out_regions_trace.csv", [{"Guid": guid} | call(1, pid=pid) for pid, guid in guids.items()])
    profile = load(tmp_path)
    assert values(profile.dispatches, "rank") == values(profile.events, "rank") == [("100",), ("200",)]


@pytest.mark.parametrize("name", ["7_kernel_stats.csv", "results.stats.csv", "renamed.csv"])
def test_a_summary_alone_gives_a_kernel_table(tmp_path, rows, name):
    [kernel] = rows("kernels", write(tmp_path / name, [stats(f"{GEMM} [clone .kd]")]))
    assert (kernel["kernel"], kernel["calls"], kernel["total_ns"], kernel["mean_ns"]) == (GEMM, 4, 8000, 2000)


@pytest.mark.parametrize(("name", "row"), [("7_marker_api_stats.csv", "step"), ("renamed.csv", "hipMemcpy")])
def test_other_summaries_are_not_taken_for_kernels(tmp_path, name, row):
    with pytest.raises(TuiprofError, match="summarises calls or copies"):
        load(write(tmp_path / name, [stats(row)]))


def test_a_summary_beside_its_trace_is_not_counted_again(tmp_path):
    write(tmp_path / "7_kernel_trace.csv", [traced(1)])
    write(tmp_path / "7_kernel_stats.csv", [stats()])
    write(tmp_path / "7_domain_stats.csv", [stats("KERNEL_DISPATCH")])
    profile = load(tmp_path)
    assert (values(profile.totals, "calls"), set(skipped(profile))) == (
        [],
        {"7_kernel_stats.csv", "7_domain_stats.csv"},
    )


@pytest.mark.parametrize(
    ("used", "units", "doubted"),
    [("Agent 2", 304, False), (9, 104, False), ("GPU 0", 304, False), ("Agent 3", 104, True), (77, 304, True)],
)
def test_agents_are_found_in_the_numbering_in_use(tmp_path, used, units, doubted):
    write(tmp_path / "a_agent_info.csv", [agent(0, 0, "EPYC"), agent(2, 3), agent(3, 9, "gfx90a", 104)])
    write(tmp_path / "a_kernel_trace.csv", [traced(1, agent=used)])
    profile = load(tmp_path)
    [(gpu,)] = values(profile.dispatches, "gpu")
    device = next((one for one in profile.devices if one.gpu == gpu), profile.devices[0])
    assert (device.spec("cu_per_gpu"), bool(notes(profile, "ambiguous-gpu"))) == (units, doubted)


def test_roofs_are_found_in_any_letter_case(tmp_path):
    write(tmp_path / "pmc_perf.csv", [{"Index": 0, "KernelName": "k"}])
    write(tmp_path / "roofline.csv", [{"device": 0, "hbmbw": 1500, "hbmBwHigh": 1600, "MFMAF16FLOPS": 9, "L1Bw": 0}])
    assert load(tmp_path).devices[0].roofs == {"HBMBw": 1500, "MFMAF16Flops": 9}


def test_rocminfo_describes_the_gpu_of_a_rocprof_run(tmp_path):
    write(tmp_path / "results.csv", [{"Index": 0, "KernelName": "k", "gpu-id": 8}])
    gpu = "  Name:    gfx90a  \n  Node:    8\n  Chip ID:   29708(0x740c)\n  Compute Unit:  104\n      Name:  amdgcn\n"
    (tmp_path / "results.sysinfo.txt").write_text(f"HSA System Attributes\nAgent 1\n  Name:  EPYC\nAgent 2\n{gpu}")
    [device] = load(tmp_path / "results.csv").devices
    assert (device.gpu, device.arch, device.chip_id, device.spec("cu_per_gpu")) == (8, "gfx90a", 29708, 104)
