import pytest

from tests.builders import launch, make_study, write_workload
from tuiprof.analysis.occupancy import WhatIf, occupancy
from tuiprof.model.selection import Selection


@pytest.fixture
def imagined(rows):
    def of(arch, **figures):
        (row,) = rows("occupancy", "--arch", arch, *(f"--{name}={figure}" for name, figure in figures.items()))
        return row

    return of


def launched(arch="gfx90a", specs=None, what_if=None, **columns):
    usual = {"grid_size": 256 * 10_000, "workgroup_size": 256, "vgprs": 32, "lds_bytes": 0}
    study = make_study({name: [value] for name, value in (usual | columns).items()}, arch, specs)
    return occupancy(study, Selection(), what_if or WhatIf()).row(0, named=True)


@pytest.mark.parametrize(
    ("arch", "figures", "waves", "limiters"),
    [
        ("gfx942", {"vgprs": 64}, 8, None),
        ("gfx942", {"vgprs": 136}, 3, "vgprs"),
        ("gfx942", {"vgprs": 128, "agprs": 128}, 2, "vgprs"),
        ("gfx908", {"vgprs": 128, "agprs": 128}, 2, "vgprs"),
        ("gfx942", {"vgprs": 32, "sgprs": 102}, 7, "sgprs"),
        ("gfx942", {"vgprs": 32, "lds": 21_845}, 2, "lds"),  # three would fit, but not in whole granules
        ("gfx942", {"vgprs": 96, "workgroup": 1024}, 4, "vgprs"),
        ("gfx1100", {"vgprs": 120}, 12, "vgprs"),
        ("sm_90", {"vgprs": 32, "lds": 200 * 1024}, 2, "lds"),
    ],
)
def test_figures_alone_give_the_waves_and_their_limiter(imagined, arch, figures, waves, limiters):
    row = imagined(arch, **figures)
    assert (row["waves_per_simd"], row["limiters"]) == (waves, limiters)


def test_the_next_step_gains_a_wave(imagined):
    assert imagined("gfx942", vgprs=136)["next_step"] == "136 to 128 VGPRs: 3 to 4 waves"


def test_limiters_that_tie_must_both_come_down(imagined):
    row = imagined("gfx942", vgprs=256, lds=32768)
    assert row["limiters"] == "vgprs, lds"
    assert row["next_step"] == "256 to 168 VGPRs and 32768 to 21504 B of LDS: 2 to 3 waves"


def test_a_figure_replaces_that_of_the_launch_and_keeps_the_others():
    row = launched(vgprs=256, lds_bytes=16384, what_if=WhatIf(vgprs=64))
    assert (row["waves_per_simd"], row["limiters"]) == (4, "lds")


def test_no_limit_is_shown_below_the_measured_occupancy():
    cycles = {"duration_ns": 1e5, "GRBM_GUI_ACTIVE": 2e5}
    row = launched(vgprs=256, SQ_LEVEL_WAVES_ACCUM=2e5 * 100 * 24, **cycles)
    assert (row["measured_pct"], row["occupancy_pct"]) == (75, None)
    assert "More waves ran" in row["note"]


@pytest.mark.parametrize(("recorded", "vgprs", "uncertain"), [(124, 248, False), (128, 128, True), (16, 16, False)])
def test_halved_registers_are_doubled_where_that_shows_and_doubted_elsewhere(
    rows, tmp_path, recorded, vgprs, uncertain
):
    write_workload(tmp_path, [launch(0, Arch_VGPR=recorded, Accum_VGPR=0)], arch="gfx950")
    (row,) = rows("occupancy", tmp_path)
    assert (row["vgprs"], row["uncertain"]) == (vgprs, uncertain)


@pytest.mark.parametrize(
    ("words", "cause"),
    [([], "neither a profile nor --arch"), (["--arch", "gfx1"], "gfx1"), (["--arch=sm_90", "--vgprs=256"], "0 to 255")],
)
def test_impossible_figures_are_refused(run, words, cause):
    result = run("occupancy", *words)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_the_next_step_names_all_the_waves_that_it_gains(imagined):
    assert imagined("gfx1100", vgprs=100)["next_step"] == "100 to 96 VGPRs: 12 to 16 waves"
