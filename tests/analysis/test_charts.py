from dataclasses import replace

import pytest
from msgspec import structs

from tests.builders import open_study
from tests.loaded import CYCLES, channel_requests, dispatch, loaded
from tuiprof.analysis.channels import channels
from tuiprof.analysis.durations import duration_spread
from tuiprof.analysis.memory_flow import memory_caveat, memory_flow
from tuiprof.analysis.roofline import precisions_in_use, roofline
from tuiprof.analysis.study import Study
from tuiprof.model.errors import TuiprofError
from tuiprof.model.selection import Selection
from tuiprof.report.roofline import no_roofline

ALL = Selection()
HALF_OF_HBM = 8e7  # bytes, at 800 GB/s for 100 µs


def point(study, **options):
    return roofline(study, ALL, **options).row(0, named=True)


def test_a_point_under_the_theoretical_slope():
    row = point(loaded(dispatch(hbm=50, flops=2 * HALF_OF_HBM)))
    assert (row["intensity"], row["gflops"], row["roof_gflops"], row["pct_of_roof"]) == (2, 1600, 3200, 50)
    assert (row["under"], row["memory_roof"], row["compute_roof"]) == ("HBM", "theoretical", "theoretical")


def test_measured_roofs_replace_theoretical_ones_one_by_one():
    profile = loaded(dispatch(hbm=50, flops=20 * HALF_OF_HBM)).profile
    row = point(Study(replace(profile, devices=(structs.replace(profile.devices[0], roofs={"FP32Flops": 20_000}),))))
    assert (row["under"], row["pct_of_roof"]) == ("vector fp32", 80)
    assert (row["memory_roof"], row["compute_roof"]) == ("theoretical", "measured")


def test_precision_and_level_choose_what_is_counted():
    study = loaded(dispatch(hbm=50, l1=5, flops=6.4e7, SQ_INSTS_VALU_FMA_F64=1e6))
    assert precisions_in_use(study, ALL) == ["float", "fp64", "fp32"]
    assert [point(study, precision=name)["operations"] for name in ("float", "fp64", "fp32")] == [1.92e8, 1.28e8, 6.4e7]
    assert point(study, precision="fp32", level="l1")["intensity"] == 1
    assert point(study, precision="fp16")["reason"] == "no fp16 operations"


def test_a_kernel_pools_its_dispatches_unless_each_is_asked_for():
    study = loaded(dispatch(hbm=50, flops=HALF_OF_HBM), dispatch(hbm=25, flops=2 * HALF_OF_HBM))
    assert roofline(study, ALL)["intensity"].to_list() == [2]
    assert roofline(study, ALL, by="dispatch").select("dispatch_id", "intensity").rows() == [(0, 1), (1, 4)]


def test_a_point_that_cannot_be_placed_has_a_reason():
    row = point(loaded(dispatch(), without=["TCC_EA_RDREQ_sum"]))
    assert row["intensity"] is None and "not collected" in row["reason"]


def test_an_unknown_precision_gets_a_suggestion():
    with pytest.raises(TuiprofError, match="fp32"):
        roofline(loaded(dispatch()), ALL, "fp33")


def test_mixbench_sweeps_from_the_slope_to_the_flat_roof(shared):
    table = roofline(open_study(shared / "amd/mixbench-mi200"), ALL, "fp64", by="dispatch")
    sweep = table.filter(table["reason"].is_null()).sort("dispatch_id")
    assert sweep["intensity"].is_sorted() and sweep.height > 30
    assert sweep["under"].unique(maintain_order=True).to_list() == ["HBM", "vector fp64"]
    assert sweep["pct_of_roof"].is_between(70, 110).all()


def test_memory_flow_gives_traffic_hits_and_load_of_each_level():
    levels = memory_flow(loaded(dispatch(hbm=50, l1=5, l2_hit=80)), ALL).rows_by_key("level", named=True, unique=True)
    assert list(levels) == ["LDS", "L1", "L2", "Fabric", "HBM"]
    assert [levels["HBM"][field] for field in ("read_bytes", "write_bytes", "gb_per_s", "load_pct")] == [
        8e7,
        0,
        800,
        50,
    ]
    assert (levels["L1"]["bytes"], levels["L1"]["hit_pct"], levels["L2"]["hit_pct"]) == (6.4e7, 50, 80)


def test_hbm_traffic_of_unlike_dispatches_is_their_mean():
    table = memory_flow(loaded(dispatch(hbm=0), dispatch(hbm=75, TCC_EA_RDREQ_DRAM_sum=1e6)), ALL)
    assert table["read_bytes"].tail(2).to_list() == [6e7, 3.2e7]


def test_memory_flow_says_why_a_level_is_missing():
    lds = memory_flow(loaded(dispatch(), without=["SQ_LDS_IDX_ACTIVE"]), ALL).row(0, named=True)
    assert lds["bytes"] is None and lds["reason"]


def test_memory_flow_keeps_suspect_dispatches_and_marks_their_loads():
    study = loaded(dispatch(hbm=50, GRBM_GUI_ACTIVE=9 * CYCLES))
    table = memory_flow(study, ALL)
    assert table["bytes"][-1] == HALF_OF_HBM and table["load_doubt"][1] == "clock-mismatch"
    assert memory_caveat(study, ALL).startswith("Includes 1 suspect dispatch (clock-mismatch)")


def test_channels_are_set_against_their_mean():
    table = channels(loaded(dispatch(**channel_requests(500, 2500, 500, 500))), ALL)
    assert table.select("channel", "vs_mean").rows() == [(0, 0.5), (1, 2.5), (2, 0.5), (3, 0.5)]
    assert table["hit_pct"].null_count() == 4


def test_one_dispatch_is_placed_among_the_durations_of_its_kernel():
    study = loaded(*(dispatch(duration_ns=ns) for ns in (1000, 1000, 3000, 5000)))
    spread = duration_spread(study, Selection(dispatches=((2, 2),)), bins=4)
    assert (spread.counts, spread.own_bin, spread.median_ns) == ([2, 0, 1, 1], 2, 2000)


def test_a_gpu_that_counts_no_operations_is_not_told_to_collect_them():
    assert "MI200 and later" in no_roofline(loaded(dispatch(), arch="gfx908"), ALL, "float", "hbm")
