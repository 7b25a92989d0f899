import pytest

from tuiprof.analysis.absent_ranks import absence_notes
from tuiprof.model.device import Device
from tuiprof.model.profile import Diagnostic, Profile


def profile(ranks, *diagnostics):
    return Profile(devices=tuple(Device(run="job", rank=str(rank)) for rank in ranks), diagnostics=diagnostics)


def test_holes_in_the_numbering_are_missing_ranks():
    assert absence_notes(profile({*range(16)} - {0, 5, 6, 7})) == ["No profile was found for ranks 0, 5-7"]


@pytest.mark.parametrize("ranks", [range(4), [0, 8, 16], [41002, 41004], [1], ["a", "0", "2"], []])
def test_process_ids_and_samples_of_a_job_have_no_holes(ranks):
    assert absence_notes(profile(ranks)) == []


def test_ranks_with_damaged_files_are_named():
    damage = Diagnostic("truncated-file", "warning", "cut short", "job", "1")
    assert absence_notes(profile(range(3), damage)) == ["Damaged files in rank 1"]
