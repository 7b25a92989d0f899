import pytest

from tests.faults import found, message, study_of

RULE = "overlapping-dispatches"
CROSSING = {"start_ns": [0, 500, 5000], "end_ns": [1000, 1500, 6000], "queue": [1, 2, 1]}
COUNTED = {"SQ_INSTS_SALU": [70, 80, 50]}


def test_both_overlapping_dispatches_are_doubtful():
    study = study_of(CROSSING | COUNTED)
    assert found(study, RULE) == {0: "warning", 1: "warning"}
    assert message(study, RULE).startswith("it overlaps dispatch 1 for 500 ns of its 1 µs")


def test_a_long_dispatch_overlaps_all_within_it():
    times = {"start_ns": [4000, 0, 1000, 20_000], "end_ns": [5000, 9000, 2000, 21_000]}
    assert set(found(study_of(times | {"SQ_INSTS_SALU": [1, 2, 3, 4]}), RULE)) == {0, 1, 2}


@pytest.mark.parametrize(
    "changes",
    [
        {"merged": True},
        {"gpu": [0, 1, 0]},
        {"run": ["a", "b", "a"]},
        {"start_ns": [0, 1000, 5000]},
        {"start_ns": [0, 990, 5000]},
        {"SQ_INSTS_SALU": [None, None, 50]},
    ],
    ids=["merged", "other gpu", "other run", "touching", "slight", "not counted"],
)
def test_what_cannot_disturb_the_counters_is_left_alone(changes):
    assert not found(study_of(CROSSING | COUNTED | changes), RULE)


def test_queues_of_a_trace_are_meant_to_overlap():
    assert not found(study_of(CROSSING), RULE)


def test_nesting_within_one_queue_of_a_trace_is_noted():
    assert found(study_of({"start_ns": [0, 200], "end_ns": [1000, 700], "queue": 1}), RULE) == {1: "info"}


def test_unchanged_counters_in_one_queue_show_that_only_the_times_drifted():
    study = study_of(CROSSING | {"queue": 1, "SQ_INSTS_SALU": [50, 80, 50]})
    assert found(study, RULE) == {0: "info", 1: "warning"}
