import pytest

from tests.faults import found, message, study_of
from tuiprof.analysis.warnings.detection import all_warnings

ZERO, CLOCK = "zero-active-cycles", "clock-mismatch"


def test_zero_cycles_are_an_error():
    study = study_of({"duration_ns": 100_000, "GRBM_GUI_ACTIVE": [200_000, 0, None]})
    assert found(study, ZERO) == {1: "error"}
    assert "ran for 100 µs" in message(study, ZERO)


def test_zero_cycles_in_a_second_reading_count():
    study = study_of({"duration_ns": 1000, "GRBM_GUI_ACTIVE": 9000, "GRBM_GUI_ACTIVE@pmc_2": [9000, 0]})
    assert found(study, ZERO) == {1: "error"}


def test_an_empty_grid_needs_no_cycles():
    assert not found(study_of({"grid_size": [64, 0], "GRBM_GUI_ACTIVE": [9000, 0]}), ZERO)


def test_a_dispatch_without_cycles_is_reported_only_once():
    study = study_of({"grid_size": 6400, "workgroup_size": 64, "SQ_WAVES": [100, 0], "GRBM_GUI_ACTIVE": [9000, 0]})
    assert all_warnings(study)["rule"].to_list() == [ZERO]


@pytest.mark.parametrize(
    ("duration", "cycles", "fits"),
    [
        (2000, 24_000, True),  # the fixed overhead of a short kernel
        (1_000_000, 2_040_000, True),  # 2% over the top clock
        (1_000_000, 800_000, True),  # throttled
        (15_000, 320_000, False),
        (1_000_000, 3_000_000, False),
        (1_000_000, 100_000, False),
        (100_000, 2000, False),
    ],
)
def test_cycles_must_fit_the_duration(duration, cycles, fits):
    study = study_of({"duration_ns": duration, "GRBM_GUI_ACTIVE": cycles})
    assert found(study, CLOCK) == ({} if fits else {0: "warning"})


def test_cycles_are_shared_among_the_dies():
    columns = {"duration_ns": 10_000, "GRBM_GUI_ACTIVE": [8 * 20_000, 8 * 200_000]}
    study = study_of(columns, arch="gfx942", specs={"num_xcd": 8, "cu_per_gpu": 304, "total_l2_chan": 128})
    assert found(study, CLOCK) == {1: "warning"}
    assert message(study, CLOCK).startswith("200,000 cycles per die in 10 µs would need a clock of 20 GHz")


def test_cycles_may_come_from_the_slowest_pass():
    study = study_of({"duration_ns": 1e6, "pass_spread": [1.6, 1.0], "merged": True, "GRBM_GUI_ACTIVE": 3e6})
    assert found(study, CLOCK) == {1: "warning"}


def test_a_radeon_may_boost_past_its_reported_clock():
    assert not found(study_of({"duration_ns": 1e6, "GRBM_GUI_ACTIVE": 3.1e6}, arch="gfx1201"), CLOCK)


def test_an_unknown_die_count_proves_nothing():
    study = study_of({"duration_ns": 1e6, "GRBM_GUI_ACTIVE": 16e6}, arch="amd", specs={"num_xcd": None})
    assert not found(study, CLOCK)
