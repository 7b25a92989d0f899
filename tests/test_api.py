import subprocess
import sys
from importlib.metadata import version

import pytest

import tuiprof
from tuiprof.environment.files import bundled

pytestmark = pytest.mark.filterwarnings("ignore::tuiprof.TuiprofWarning")
SAMPLES = bundled("sample_traces")


@pytest.fixture
def demo():
    return tuiprof.open(str(SAMPLES / "demo"), cache=False)


def test_selections_take_one_value_or_several(demo):
    assert demo.kernels(kernel="GEMM")["calls"].to_list() == [12]
    assert demo.dispatches(dispatch="3,10-11", exclude_dispatch=[10])["dispatch_id"].to_list() == [3, 11]
    assert demo.dispatches(where="GRBM_GUI_ACTIVE == 0", gpu=1)["dispatch_id"].to_list() == [15, 33, 57]
    assert demo.dispatches(exclude_suspect=True, metrics="l2_hit_rate")["l2_hit_rate"].count() == 68


def test_the_receiver_is_the_baseline_of_a_comparison(demo):
    verdicts = demo.compare(tuiprof.open(SAMPLES / "tuned", cache=False), kernel="transpose")
    assert verdicts["verdict"].to_list() == ["faster"]


def test_changing_a_result_does_not_change_the_next(demo):
    demo.warnings().drop_in_place("rule")
    assert "rule" in demo.warnings()


def test_bad_input_raises_one_kind_of_error(demo, tmp_path):
    with pytest.raises(tuiprof.TuiprofError, match="absent"):
        tuiprof.open(tmp_path / "absent")
    with pytest.raises(tuiprof.TuiprofError, match="duration_ns"):
        demo.kernels(where="duration_nz > 1")
    with pytest.raises(TypeError, match="kernal"):
        demo.kernels(kernal="gemm")


def test_the_package_exports_little_and_needs_no_interface():
    script = (
        "import sys, tuiprof; assert 'polars' not in sys.modules; "
        "assert tuiprof.open(sys.argv[1]).kernels().height == 6; assert 'textual' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, SAMPLES / "demo"], check=True)
    assert tuiprof.__all__ == ["Profile", "TuiprofError", "TuiprofWarning", "__version__", "open"]
    assert tuiprof.__version__ == version("tuiprof")


def test_no_alternative_selects_nothing_and_none_selects_everything(demo):
    everything = demo.dispatches()
    assert demo.dispatches(dispatch=[]).is_empty() and demo.hotspots(kernel=[]).is_empty()
    assert demo.dispatches(rank=None, exclude_kernel=[], where=[]).equals(everything)
    assert demo.dispatches(gpu="1").equals(everything.filter(gpu=1))
    with pytest.raises(tuiprof.TuiprofError, match="GPU id"):
        demo.dispatches(gpu="first")


def test_paths_may_start_at_home(monkeypatch):
    monkeypatch.setenv("HOME", str(SAMPLES))
    assert tuiprof.open("~/demo").kernels().height == 6


def test_the_host_programs_limit_on_csv_cells_is_left_alone():
    script = "import csv, sys, tuiprof; csv.field_size_limit(10**9); tuiprof.open(sys.argv[1]).kernels(); "
    subprocess.run(
        [sys.executable, "-c", f"{script}assert csv.field_size_limit() == 10**9", SAMPLES / "demo"], check=True
    )
