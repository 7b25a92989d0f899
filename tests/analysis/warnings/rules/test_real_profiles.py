import pytest


def rules_of(rows, path, *words):
    return [row["rule"] for row in rows("warnings", path, *words) if row["severity"] != "info"]


@pytest.mark.parametrize("name", ["gemm-mi325x-before", "gemm-mi325x-after"])
def test_the_wrong_die_count_is_reported_once(shared, rows, name):
    found = rows("warnings", shared / "amd" / name)
    (device,) = (row for row in found if row["rule"] == "device-spec")
    assert device["dispatch_id"] is None
    assert "Corrected num_xcd 1 → 8" in device["message"]
    assert sum(row["severity"] != "info" for row in found) < 10
    assert [row["severity"] for row in found if row["rule"] == "clock-mismatch"] == ["info"]


def test_too_many_cycles_are_found(shared, rows):
    assert rules_of(rows, shared / "amd/vcopy-mi300x") == ["clock-mismatch"] * 3


def test_dead_counters_are_found_only_at_the_wrong_power_level(shared, rows):
    folder = shared / "amd/v3-dead-counters-rdna4"
    assert rules_of(rows, folder / "gl2c_724/gl2c_req") == ["dead-counter"]
    assert not rules_of(rows, folder / "gl2c_724_profstd/gl2c_req")


def test_rounded_times_fail_the_check(shared, run):
    result = run("check", shared / "amd/vcopy-mi300x-rounded-times")
    assert result.exit_code == 1
    assert "spreadsheet" in result.stdout


@pytest.mark.parametrize(
    "name",
    [
        "amd/mixbench-mi200",
        "amd/mixbench-mi100",
        "amd/fortran-openmp-mi300a",
        "amd/vcopy-mi300x-long",
        "amd/v3-attention",
        "pytorch/bert-h100",
    ],
)
def test_sound_profiles_pass_the_strict_check(shared, run, name):
    assert run("check", shared / name, "--fail-on", "warning").exit_code == 0
