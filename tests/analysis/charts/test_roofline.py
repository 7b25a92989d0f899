from dataclasses import replace

import pytest
from msgspec import structs

from tests.builders import make_study, open_study
from tests.loaded import dispatch, loaded
from tuiprof.analysis.charts.roofline import precisions_in_use, roofline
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


def test_a_gpu_that_counts_no_operations_is_not_told_to_collect_them():
    assert "MI200 or later" in no_roofline(loaded(dispatch(), arch="gfx908"), ALL, "float", "hbm")


def test_nvidias_roofs_come_from_the_peaks_that_it_recorded():
    done, most = (
        "smsp__sass_thread_inst_executed_op_f{}_pred_on.sum",
        "sm__sass_thread_inst_executed_op_ffma_pred_on.sum",
    )
    counters = {
        done.format("add"): 0, done.format("mul"): 0, done.format("fma"): 1e6, f"{most}.peak_sustained": 1000,
        "sm__cycles_elapsed.avg.per_second": 2, "dram__bytes_read.sum": 1e6, "dram__bytes_write.sum": 0,
        "dram__bytes.sum.peak_sustained": 500, "dram__cycles_elapsed.avg.per_second": 2,
    }  # fmt: skip
    study = make_study({"duration_ns": [2000], **{name: [value] for name, value in counters.items()}}, arch="sm_90")
    row = point(study, precision="fp32")
    assert (row["intensity"], row["gflops"], row["peak_gflops"], row["pct_of_roof"]) == (2, 1000, 4000, 50)
