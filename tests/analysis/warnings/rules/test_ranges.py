from tests.faults import found, message, study_of

RULE = "out-of-range"


def test_a_negative_count_is_impossible():
    study = study_of({"SQ_INSTS_BRANCH": [5, -3, None]})
    assert found(study, RULE) == {1: "error"}
    assert message(study, RULE).startswith("SQ_INSTS_BRANCH is -3")


def test_a_negative_value_that_the_profiler_derived_is_only_doubtful():
    assert found(study_of({"LDSInsts": [5, -3]}), RULE) == {1: "warning"}


def test_a_part_above_its_whole_is_an_error_only_within_one_pass():
    columns = {"TCC_REQ_sum": 100_000, "TCC_HIT_sum": [90_000, 102_000, 150_000], "merged": True}
    assert found(study_of(columns, passes={"TCC_REQ_sum": "a", "TCC_HIT_sum": "a"}), RULE) == {2: "error"}
    assert found(study_of(columns, passes={"TCC_REQ_sum": "a", "TCC_HIT_sum": "b"}), RULE) == {2: "warning"}
    assert found(study_of(columns), RULE) == {2: "warning"}


def test_a_negative_remainder_is_only_doubtful_and_only_beyond_the_noise():
    columns = {"TCC_EA0_RDREQ_sum": 1e6, "TCC_EA0_RDREQ_32B_sum": 5e5, "TCC_BUBBLE_sum": [5.2e5, 8e5]}
    assert found(study_of(columns), RULE) == {1: "warning"}


def test_small_counts_have_slack():
    assert not found(study_of({"TCC_REQ_sum": 10, "TCC_HIT_sum": 40}), RULE)


def test_a_rate_above_its_peak_is_doubtful():
    study = study_of({"duration_ns": 1e5, "GRBM_GUI_ACTIVE": 2e5, "SQ_ACTIVE_INST_SCA": [1e7, 2.04e7, 3e7]})
    assert found(study, RULE) == {2: "warning"}
    assert "150%, above its peak of 100%" in message(study, RULE)


def test_dual_issue_may_exceed_the_peak():
    study = study_of({"duration_ns": 1e5, "GRBM_GUI_ACTIVE": 2e5, "SQ_ACTIVE_INST_VALU": [3e7, 9e7]})
    assert found(study, RULE) == {1: "warning"}


def test_uncached_reads_may_reach_twice_the_requests():
    assert not found(study_of({"TCC_EA_RDREQ_sum": 1e6, "TCC_EA_RD_UNCACHED_32B_sum": 1.95e6}), RULE)


def test_a_percentage_from_the_profiler_is_checked():
    assert found(study_of({"L2CacheHit": [101, 140]}), RULE) == {1: "warning"}


def test_other_vendors_values_may_be_negative():
    assert not found(study_of({"derived__difference": -4}, arch="sm_90"), RULE)
