from tests.faults import study_of
from tuiprof.analysis.selection_effect import selection_effect
from tuiprof.model.selection import Selection

EVERYTHING, WITHOUT_FIRST = Selection(), Selection(excluded_dispatches=((0, 0),))


def test_the_figures_that_moved_most_come_first():
    study = study_of({"duration_ns": [1200, 1000, 1000], "TCC_HIT_sum": [0, 90, 90], "TCC_MISS_sum": [400, 10, 10]})
    assert selection_effect(study, EVERYTHING, WITHOUT_FIRST).splitlines() == [
        "3 → 2 dispatches · total time 3.20 µs → 2 µs",
        "L2 hit rate 30.0% → 90.0% · mean time 1.07 µs → 1 µs",
    ]


def test_it_says_when_little_or_nothing_moved():
    study = study_of({"duration_ns": [1000, 1000]})
    assert selection_effect(study, EVERYTHING, WITHOUT_FIRST).endswith("no other number changed")
    assert selection_effect(study, EVERYTHING, Selection(exclude_suspect=True)) == "No number changed."


def test_excluding_everything_makes_up_no_figure():
    study = study_of({"duration_ns": 1000})
    assert selection_effect(study, EVERYTHING, WITHOUT_FIRST) == "1 → 0 dispatches"
    assert selection_effect(study, WITHOUT_FIRST, EVERYTHING) == "0 → 1 dispatch · total time – → 1 µs"
