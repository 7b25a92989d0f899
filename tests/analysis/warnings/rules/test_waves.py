import pytest

from tests.faults import found, message, study_of

RULE = "wave-count-mismatch"


@pytest.mark.parametrize(
    ("grid", "group", "waves", "arch", "fits"),
    [
        (6400, 256, 100, "gfx90a", True),
        (6400, 256, 101, "gfx90a", True),
        (6400, 256, 200, "gfx90a", False),
        (6400, 256, 50, "gfx90a", False),
        (1000, 100, 20, "gfx90a", True),  # each group ends in a partial wave
        (1000, 100, 16, "gfx90a", False),
        (260, 256, 5, "gfx90a", True),  # the last group is partial
        (260, 256, 8, "gfx90a", True),
        (6400, 256, 200, "gfx1100", True),
        (6400, 256, 100, "gfx1100", True),
        (6400, 256, 150, "gfx1100", False),
        (None, None, 150, "gfx90a", True),
    ],
)
def test_waves_must_fit_the_launch(grid, group, waves, arch, fits):
    study = study_of({"grid_size": grid, "workgroup_size": group, "SQ_WAVES": waves}, arch=arch)
    assert found(study, RULE) == ({} if fits else {0: "warning"})


def test_restored_waves_count_again():
    study = study_of({"grid_size": 6400, "workgroup_size": 256, "SQ_WAVES": 130, "SQ_WAVES_RESTORED": [30, 0]})
    assert found(study, RULE) == {1: "warning"}
    assert message(study, RULE) == "SQ_WAVES is 130, but 6,400 work-items in groups of 256 make 100 waves"
