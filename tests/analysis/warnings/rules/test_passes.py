from dataclasses import replace

from tests.faults import found, message, study_of
from tuiprof.analysis.study import Study
from tuiprof.model.profile import Diagnostic

RULE = "pass-mismatch"


def test_passes_of_very_different_length_disagree():
    study = study_of({"duration_ns": [1e6, 1e6, 3000], "pass_spread": [1.4, 3.0, 3.0], "merged": True})
    assert found(study, RULE) == {1: "warning"}


def test_passes_must_count_the_same_work():
    columns = {"SQ_INSTS_VALU": 1000, "SQ_INSTS_VALU@pmc_2": [1020, 2000, None]}
    study = study_of(columns, passes={"SQ_INSTS_VALU": "pmc_1", "SQ_INSTS_VALU@pmc_2": "pmc_2"})
    assert found(study, RULE) == {1: "warning"}
    assert message(study, RULE) == "SQ_INSTS_VALU is 1,000 in pmc_1 but 2,000 in pmc_2"


def test_cycles_may_differ_by_the_overhead():
    study = study_of({"GRBM_GUI_ACTIVE": [12_000, 1e6, 1e6], "GRBM_GUI_ACTIVE@pmc_2": [30_000, 1.3e6, 3e6]})
    assert found(study, RULE) == {2: "warning"}


def test_the_launches_that_a_pass_lacks_are_named():
    columns = {"merged": True, "SQ_INSTS_SALU": 5, "SQ_INSTS_SMEM": [5, None, 5]}
    profile = study_of(columns, passes={"SQ_INSTS_SALU": "pmc_1", "SQ_INSTS_SMEM": "pmc_2"}).profile
    study = Study(replace(profile, diagnostics=(Diagnostic(RULE, "warning", "The passes differ."),)))
    assert found(study, RULE) == {None: "warning", 1: "info"}
