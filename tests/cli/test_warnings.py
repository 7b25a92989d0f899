import json

import pyarrow.parquet
import pytest

from tests.builders import write_workload
from tests.faults import sound_launch
from tuiprof.environment.settings import settings_path

NAME = "[bold]gemm\x1b[2J(float*)"


def workload(folder, **cycles):
    launches = [sound_launch(id, NAME) for id in range(12)]
    for id, count in cycles.values():
        launches[id]["GRBM_GUI_ACTIVE"] = count
    return write_workload(folder, launches)


@pytest.fixture
def sound(tmp_path):
    return workload(tmp_path / "sound")


@pytest.fixture
def doubtful(tmp_path):
    return workload(tmp_path / "doubtful", many=(5, 900_000))


@pytest.fixture
def broken(tmp_path):
    return workload(tmp_path / "broken", none=(3, 0), many=(5, 900_000))


def write_settings(text):
    settings_path().write_text(text)


def test_warnings_are_no_failure(run, rows, broken, sound):
    first, second = rows("warnings", broken)
    assert (first["rule"], first["severity"], first["dispatch_id"]) == ("zero-active-cycles", "error", 3)
    assert {"run", "rank", "kernel", "message"} <= second.keys()
    assert "1 of 12 dispatches has no active cycles" in run("warnings", broken).stdout
    assert rows("warnings", sound) == []
    assert "No warnings" in run("warnings", sound).stderr


def test_warnings_can_be_narrowed_and_grouped(rows, broken):
    assert [row["dispatch_id"] for row in rows("warnings", broken, "--rule", "clock-mismatch")] == [5]
    assert [row["dispatches"] for row in rows("warnings", broken, "--by", "rule")] == [1, 1]


def test_explain_shows_the_evidence_and_keeps_names_as_text(run, broken):
    text = run("warnings", broken, "--explain", "--dispatch", 3).stdout
    assert all(part in text for part in ("[bold]gemm", "395,000", "pmc_perf.csv", "VALU Utilization", "To do"))
    assert "\x1b" not in text


def test_check_fails_at_or_above_the_chosen_severity(run, sound, doubtful, broken):
    assert [run("check", path).exit_code for path in (sound, doubtful, broken)] == [0, 0, 1]
    assert [run("check", path, "--fail-on", "warning").exit_code for path in (sound, doubtful, broken)] == [0, 1, 1]
    assert "Failed on zero-active-cycles" in run("check", broken).stdout


def test_check_gives_json_and_still_fails(run, broken):
    result = run("check", broken, "--format", "json")
    assert result.exit_code == 1
    assert [row["failed"] for row in json.loads(result.stdout)] == [True, False]


def test_check_of_nothing_does_not_pass(run, sound, tmp_path):
    assert run("check", sound, "--kernel", "typo").exit_code == 2
    assert run("check", tmp_path / "absent").exit_code == 2


def test_a_rule_can_be_ignored_by_option_or_setting(run, rows, broken):
    assert run("check", broken, "--ignore", "zero-active-cycles").exit_code == 0
    write_settings('ignore = ["zero-active-cycles", "sample-inconsistent"]')
    assert [row["rule"] for row in rows("warnings", broken)] == ["clock-mismatch"]


def test_settings_change_a_threshold(rows, doubtful):
    write_settings("[thresholds.clock-mismatch]\noverhead_cycles = 500_000")
    assert rows("warnings", doubtful) == []


@pytest.mark.parametrize("option", ["--ignore", "--rule", "--exclude-rule"])
def test_a_mistyped_rule_gets_a_suggestion(run, sound, option):
    result = run("warnings", sound, option, "clock-mismach")
    assert result.exit_code == 2
    assert "Did you mean clock-mismatch" in result.stderr


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('ignore = ["dead-counters"]', "Did you mean dead-counter?"),
        ("[thresholds.duration-outliers]\nratio = 2", "Did you mean duration-outlier?"),
        ("[thresholds.clock-mismatch]\ntolerence = 2", "Did you mean tolerance?"),
        ("[thresholds.clock-mismatch]\ntolerance = -1", "0 or more"),
        ("[thresholds.zero-active-cycles]\nx = 1", "It has none"),
    ],
)
def test_a_mistake_in_the_settings_says_what_to_do(run, sound, text, advice):
    write_settings(text)
    result = run("check", sound)
    assert result.exit_code == 2
    assert advice in " ".join(result.stderr.split())


def test_exclusions_apply_and_are_recorded_in_exports(run, broken, tmp_path):
    export = tmp_path / "out.parquet"
    assert run("dispatches", broken, "--exclude-suspect", "--exclude-dispatch", 0, "-o", export).exit_code == 0
    table = pyarrow.parquet.read_table(export)
    assert set(range(12)) - set(table["dispatch_id"].to_pylist()) == {0, 3, 5}
    assert json.loads(table.schema.metadata[b"tuiprof"])["filter"] == ["--exclude-dispatch", "0", "--exclude-suspect"]


def test_one_rule_s_dispatches_can_be_excluded(rows, broken):
    assert rows("kernels", broken, "--exclude-rule", "clock-mismatch")[0]["calls"] == 11
