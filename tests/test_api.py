import json
import subprocess
import sys

import polars as pl
import pytest

import tuiprof
from tuiprof.model.files import bundled

SAMPLES = bundled("sample_traces")


@pytest.fixture
def demo():
    return tuiprof.open(str(SAMPLES / "demo"), cache=False)


@pytest.mark.parametrize(
    "name", ["info", "kernels", "dispatches", "metrics", "hotspots", "warnings", "findings", "breakdown", "ranks"]
)
def test_each_method_gives_the_table_of_its_command(demo, rows, name):
    table = getattr(demo, name)()
    assert isinstance(table, pl.DataFrame)
    assert table.height
    assert json.loads(table.write_json()) == rows(name, SAMPLES / "demo")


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
    assert tuiprof.__all__ == ["Profile", "TuiprofError", "open"]
