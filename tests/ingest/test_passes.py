import pytest

from tests.builders import launch, write_workload
from tests.readers.amd.builders import COPY, GEMM, call, counted, load, notes, result, values, write


def write_passes(folder, **passes):
    for number, (name, launches) in enumerate(passes.items()):
        write(folder / name / f"host/{100 + number}_counter_collection.csv", [row for one in launches for row in one])
    return folder


def test_passes_match_by_kernel_shape_and_occurrence(tmp_path):
    first = [counted(1, A=1), counted(2, COPY, A=2), counted(3, A=3), counted(4, grid=64, A=4)]
    second = [counted(7, COPY, B=2), counted(8, grid=64, B=4), counted(10, B=3), counted(9, duration=3000, B=1)]
    profile = load(write_passes(tmp_path, pmc_1=first, pmc_2=second))
    found = values(profile.dispatches, "dispatch_id", "A", "B", "duration_ns", "pass_spread")
    assert found == [(1, 1, 1, 2000, 3), (2, 2, 2, 1000, 1), (3, 3, 3, 1000, 1), (4, 4, 4, 1000, 1)]
    assert not notes(profile)


def test_each_counter_knows_its_pass_and_a_second_reading_is_kept(tmp_path):
    profile = load(write_passes(tmp_path, pass_10=[counted(1, A=2)], pass_2=[counted(1, A=1)]))
    assert {name: one.pass_name for name, one in profile.counters.items()} == {"A": "pass_2", "A@pass_10": "pass_10"}
    assert values(profile.dispatches, "A", "A@pass_10") == [(1, 2)]


def test_passes_that_differ_keep_every_dispatch_under_its_own_id(tmp_path):
    first, second = [counted(1, A=1), counted(2, A=2)], [counted(1, COPY, B=9), counted(2, B=1)]
    profile = load(write_passes(tmp_path, pmc_1=first, pmc_2=second))
    found = values(profile.dispatches, "dispatch_id", "kernel", "A", "B")
    assert found == [(1, GEMM, 1, 1), (2, GEMM, 2, None), (3, COPY, None, 9)]
    assert "Of 3 dispatches, pmc_1 has 2; pmc_2 has 2" in notes(profile, "pass-mismatch")[0].message


def test_a_side_file_that_differs_is_a_mismatch(tmp_path):
    write_workload(tmp_path, [launch(0, A=1), launch(1, "other", A=2)])
    write(tmp_path / "SQ_LEVEL_WAVES.csv", [launch(0, "other", SQ_LEVEL_WAVES=0, SQ_ACCUM_PREV_HIRES=7)])
    profile = load(tmp_path)
    assert values(profile.dispatches, "SQ_LEVEL_WAVES_ACCUM") == [(None,), (7,)]
    assert notes(profile, "pass-mismatch")[0].counters == ("SQ_LEVEL_WAVES_ACCUM",)


def test_the_calls_of_only_one_pass_are_kept(tmp_path):
    write_passes(tmp_path, pmc_1=[counted(1, A=1)], pmc_2=[counted(1, B=1)])
    for name in ("pmc_1/host/100", "pmc_2/host/101"):
        write(tmp_path / f"{name}_hip_api_trace.csv", [call(1)])
    assert len(values(load(tmp_path).events, "name")) == 1


def test_a_gap_among_pass_folders_is_named(tmp_path):
    profile = load(write_passes(tmp_path, pmc_1=[counted(1, A=1)], pmc_3=[counted(1, B=1)]))
    assert "Pass pmc_2 left no results" in notes(profile, "missing-pass")[0].message


@pytest.mark.parametrize(
    ("name", "request_text"),
    [
        ("pmc_perf_6.txt", "pmc: TCC_HIT_sum TCC_MISS_sum\n\ngpu:\n"),
        ("pmc_perf_6.yaml", "jobs:\n- pmc:\n  - TCC_HIT_sum\n"),
    ],
)
def test_a_missing_pass_is_named_with_the_metrics_that_it_costs(tmp_path, rows, name, request_text):
    write_workload(tmp_path, [launch(0)]).joinpath("pmc_perf.csv").unlink()
    write(tmp_path / "results_pmc_perf_0.csv.gz", result(0, SQ_WAVES=100))
    (tmp_path / "perfmon").mkdir()
    (tmp_path / "perfmon" / name).write_text(request_text)
    (tmp_path / "perfmon/pmc_perf_0.txt").write_text("pmc: SQ_WAVES\n")
    [message] = [row["message"] for row in rows("warnings", tmp_path) if row["rule"] == "missing-pass"]
    assert "pmc_perf_6" in message and "TCC_HIT_sum" in message and "Hit Rate" in message


def test_a_blank_column_is_named_with_the_metrics_that_it_costs(tmp_path, rows):
    write_workload(tmp_path, [launch(id, TCC_HIT_sum="", TCC_MISS_sum=5) for id in (0, 1)])
    [message] = [row["message"] for row in rows("warnings", tmp_path) if row["rule"] == "blank-column"]
    assert "TCC_HIT_sum" in message and "Hit Rate" in message


def test_an_unreadable_side_file_is_named_with_the_metrics_that_it_costs(tmp_path, rows):
    write_workload(tmp_path, [launch(0, GRBM_GUI_ACTIVE=2000)])
    (tmp_path / "SQ_LEVEL_WAVES.csv").write_bytes(b"\0" * 100)
    [message] = [row["message"] for row in rows("warnings", tmp_path) if row["rule"] == "unreadable-file"]
    assert "SQ_LEVEL_WAVES.csv" in message and "Occupancy" in message


def test_the_passes_stand_in_for_a_merged_table_that_is_lost(tmp_path):
    (tmp_path / "pmc_perf.csv").write_text("")
    write(tmp_path / "pmc_perf_0.csv", [launch(0, A=1)])
    write(tmp_path / "SQ_LEVEL_WAVES.csv", [launch(0, B=2, SQ_LEVEL_WAVES=0, SQ_ACCUM_PREV_HIRES=3)])
    assert values(load(tmp_path).dispatches, "A", "B", "SQ_LEVEL_WAVES_ACCUM") == [(1, 2, 3)]
