from tests.faults import found, message, study_of
from tuiprof.analysis.study import Study
from tuiprof.analysis.warnings.detection import all_warnings, suspect_rows

RULE = "device-spec"
MI300X = {"cu_per_gpu": 304, "se_per_gpu": 32, "num_xcd": 8, "total_l2_chan": 128, "max_sclk": 2100, "hbm_bw": 5300}


def mi300x(duration=100_000, **specs):
    columns = {"duration_ns": duration, "GRBM_GUI_ACTIVE": 8 * 2 * duration}
    return study_of(columns, count=20, arch="gfx942", specs=MI300X | specs)


def test_a_true_description_is_left_alone():
    assert all_warnings(mi300x()).is_empty()


def test_a_wrong_die_count_is_corrected_and_blames_no_dispatch():
    study = mi300x(num_xcd=1)
    assert all_warnings(study).select("rule", "dispatch_id").rows() == [(RULE, None)]
    assert message(study, RULE).startswith("Corrected num_xcd 1 → 8")
    assert suspect_rows(study).is_empty()


def test_without_cycles_that_confirm_the_model_the_figure_is_only_doubted():
    study = study_of({"duration_ns": 1e5, "SQ_WAVES": 8}, arch="gfx942", specs=MI300X | {"num_xcd": 1})
    assert message(study, RULE).endswith("304 compute units. Use --spec num_xcd=8")


def test_a_given_figure_is_never_corrected():
    assert Study(mi300x().profile, specs={"num_xcd": 1}).devices[0].spec("num_xcd") == 1


def test_the_advised_figure_mends_it():
    assert all_warnings(Study(mi300x(num_xcd=1).profile, specs={"num_xcd": 8})).is_empty()


def test_the_cycles_can_contradict_the_clock():
    study = study_of({"duration_ns": 1e6, "GRBM_GUI_ACTIVE": 1.7e6}, count=5, specs={"max_sclk": 800})
    assert message(study, RULE).endswith("--spec max_sclk=1700")


def test_a_figure_taken_from_the_model_is_noted():
    study = mi300x(max_sclk=None)
    assert found(study, RULE) == {None: "info"}
    assert "--spec max_sclk=" in message(study, RULE)


def test_a_missing_figure_matters_only_if_a_metric_needs_it():
    specs = {"cu_per_gpu": None}
    needing = study_of({"duration_ns": 1e5, "GRBM_GUI_ACTIVE": 2e5, "SQ_ACTIVE_INST_VALU": 5}, specs=specs)
    assert found(needing, RULE) == {None: "warning"}
    assert "--spec cu_per_gpu=" in message(needing, RULE)
    assert not found(study_of({"duration_ns": 1e5}, specs=specs), RULE)
