from tests.faults import found, message, study_of

RULE = "bad-timestamps"
SECOND = 10**9


def starting_at(starts, **columns):
    starts = [10**15 + start for start in starts]
    return study_of({"start_ns": starts, "end_ns": [start + 500 for start in starts], **columns})


def test_zero_and_negative_durations_are_errors():
    study = study_of({"start_ns": [0, 5000, 9000], "end_ns": [500, 3000, 9000]})
    assert found(study, RULE) == {1: "error", 2: "error"}
    assert "ends 2 µs before it starts" in message(study, RULE)


def test_a_start_far_outside_the_run_is_an_error():
    assert found(starting_at([0, 1000, -(10**15), 3000, 4000]), RULE) == {2: "error"}


def test_a_start_far_from_both_neighbours_is_doubtful():
    assert found(starting_at([0, 1000, 100 * SECOND, 3000, 4000]), RULE) == {2: "warning"}
    assert found(starting_at([0, 1000, -100 * SECOND, 3000, 4000]), RULE) == {2: "warning"}


def test_pauses_are_no_fault():
    assert not found(starting_at([0, 1000, 100 * SECOND, 200 * SECOND, 200 * SECOND + 1000]), RULE)


def test_another_queue_may_wait_long():
    assert not found(starting_at([0, 1000, 100 * SECOND, 3000, 4000], queue=[1, 1, 2, 1, 1]), RULE)


def test_rows_in_no_order_are_no_fault():
    assert not found(starting_at([id * 1000 + id % 2 * 100 * SECOND for id in range(20)]), RULE)


def test_times_that_were_not_recorded_are_no_fault():
    assert not found(study_of({"SQ_WAVES": [4, 4]}), RULE)
