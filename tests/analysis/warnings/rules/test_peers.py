import pytest

from tests.builders import make_study
from tests.faults import found, message, study_of
from tuiprof.analysis.warnings.detection import all_warnings, suspect_rows

OUTLIER, UNSTABLE = "duration-outlier", "unstable-counter"


def with_one(usual, odd, at=7, count=20):
    return [odd if id == at else usual for id in range(count)]


def test_a_slow_launch_is_reported_but_is_not_suspect():
    study = study_of({"duration_ns": with_one(1e5, 1e6)})
    assert found(study, OUTLIER) == {7: "warning"}
    assert message(study, OUTLIER).startswith("took 1 ms, 10 times the 100 µs")
    assert suspect_rows(study).is_empty()


@pytest.mark.parametrize("count", [2, 20])
def test_warm_up_is_only_a_note(count):
    assert found(study_of({"duration_ns": with_one(1e5, 1e7, at=0, count=count)}), OUTLIER) == {0: "info"}


def test_one_outlier_does_not_hide_another():
    durations = with_one(1e5, 1e9, count=40)
    durations[30] = 1e6
    assert found(study_of({"duration_ns": durations}), OUTLIER) == {7: "warning", 30: "warning"}


@pytest.mark.parametrize(
    "columns",
    [
        {"duration_ns": with_one(2000, 9000)},
        {"duration_ns": [1e5, 1e6] * 10},
        {"duration_ns": [1e5, 1e5, 1e6]},
        {"duration_ns": with_one(1e5, 1e6), "grid_size": with_one(64, 640)},
        {"duration_ns": with_one(1e5, 1e6), "rank": with_one("0", "1")},
        {"duration_ns": with_one(1e5, 1e6), "kernel": "ncclDevKernel_Generic"},
        {"duration_ns": with_one(1e5, 1e6), "SQ_INSTS_VALU": with_one(100, 1000)},
    ],
    ids=["short", "two speeds", "few launches", "other shape", "other rank", "collective", "more work"],
)
def test_slowness_with_a_reason_is_no_outlier(columns):
    assert not found(study_of(columns), OUTLIER)


def test_a_launch_with_other_instructions_is_noted():
    study = study_of({"SQ_INSTS_VALU": with_one(10_000, 12_000)})
    assert found(study, UNSTABLE) == {7: "info"}
    assert "12,000, but 10,000" in message(study, UNSTABLE)


def test_a_kernel_whose_work_always_varies_is_noted_once():
    assert found(study_of({"SQ_INSTS_VALU": [1000 + id**2 * 50 for id in range(20)]}), UNSTABLE) == {19: "info"}


def test_tiny_differences_and_other_shapes_are_stable():
    assert not found(study_of({"SQ_INSTS_VALU": with_one(10_000, 10_050)}), UNSTABLE)
    assert not found(study_of({"SQ_INSTS_VALU": with_one(100, 200), "grid_size": with_one(64, 128)}), UNSTABLE)


def test_peers_show_which_counter_of_a_contradiction_is_off():
    study = make_study({"SQ_INSTS": [10_000] * 9, "SQ_INSTS_VALU": [9000] * 8 + [20_000], "SQ_INSTS_SALU": [500] * 9})
    found = all_warnings(study).select("rule", "dispatch_id")
    assert found.rows() == [("out-of-range", 8), ("unstable-counter", 8)]
