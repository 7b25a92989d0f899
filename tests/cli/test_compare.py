import pytest

from tests.builders import launch, write_workload


@pytest.fixture
def write(tmp_path):
    def workload(name, **durations):
        launches = [launch(20 * n + i, k, d + i % 3) for n, (k, d) in enumerate(durations.items()) for i in range(20)]
        return write_workload(tmp_path / name, launches)

    return workload


@pytest.fixture
def profiles(write):
    base = write("base", gemm=100_000, copy=50_000, tiny=500, scan=9000)
    return base, write("new", gemm=115_000, copy=50_000, tiny=1000, prefix=3000)


def test_kernels_are_ordered_by_time_gained_or_lost(rows, profiles):
    assert [(row["kernel"], row["verdict"]) for row in rows("compare", *profiles)] == [
        ("gemm", "slower"),
        ("scan", "removed"),
        ("prefix", "added"),
        ("tiny", "slower"),
        ("copy", "same"),
    ]


def test_match_pairs_a_renamed_kernel(rows, profiles):
    (row,) = rows("compare", *profiles, "--match", "scan=prefix", "--kernel", "scan")
    assert (row["kernel"], row["verdict"], row["guessed"]) == ("prefix", "faster", False)


def test_against_compares_within_one_profile(rows, profiles):
    (row,) = rows("compare", profiles[0], "--against", "--kernel gemm", "--kernel", "copy")
    assert (row["base_kernel"], row["kernel"], round(row["change_pct"])) == ("gemm", "copy", -50)


def test_metrics_are_of_the_top_pair_unless_another_is_named(rows, profiles):
    assert {row["kernel"] for row in rows("compare", *profiles, "--metrics")} == {"gemm"}
    assert {row["kernel"] for row in rows("compare", *profiles, "--metrics", "--pair", "copy")} == {"copy"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--match", "scan"], "is not OLD=NEW"),
        (["--match", "scam=prefix"], "Did you mean scan?"),
        (["--pair", "scan"], "there is no pair 'scan'"),
        (["--against", "--nonsense"], "No such option"),
        (["--against", "'"], "No closing quotation"),
        (["--by", "operator"], "has no operators"),
    ],
)
def test_wrong_usage_names_its_cause(run, profiles, options, cause):
    result = run("compare", *profiles, *options)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize("selection", [("--kernel", "nothing"), ("--dispatch", "999")])
def test_an_empty_selection_is_an_empty_table(run, rows, profiles, selection):
    assert rows("compare", *profiles, *selection) == []
    assert "Neither side has a selected kernel" in run("compare", *profiles, *selection).stderr


def test_the_baseline_is_never_overwritten(run, profiles):
    target = profiles[0] / "pmc_perf.csv"
    before = target.read_bytes()
    assert run("compare", *profiles, "-o", target).exit_code == 2
    assert target.read_bytes() == before


def test_nor_is_a_file_of_the_baseline_that_was_skipped(run, profiles):
    target = profiles[0] / "pmc_kernel_top.csv"
    target.write_text("Kernel_Name,Count\ngemm,20\n")
    assert run("compare", *profiles, "-o", target).exit_code == 2
    assert target.read_text() == "Kernel_Name,Count\ngemm,20\n"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--max-slowdown", "10"], 1),
        ([], 1),
        (["--max-slowdown", "20%"], 0),
        (["--max-slowdown", "20", "--min-share", "0"], 1),
        (["--exclude-kernel", "gemm"], 0),
        (["--kernel", "typo"], 2),
        (["--max-slowdown", "nan"], 2),
        (["--max-slowdown", "much"], 2),
    ],
)
def test_check_fails_on_a_kernel_that_matters(run, profiles, options, status):
    assert run("check", profiles[1], "--baseline", profiles[0], *options).exit_code == status


def test_check_needs_a_baseline_for_a_limit(run, profiles):
    result = run("check", profiles[1], "--max-slowdown", "10")
    assert (result.exit_code, "Add --baseline" in result.stderr) == (2, True)


def test_check_says_what_it_could_not_judge(run, tmp_path):
    base, new = (write_workload(tmp_path / str(time), [launch(0, duration=time)]) for time in (1000, 5000))
    result = run("check", new, "--baseline", base)
    assert (result.exit_code, "1 of 1 could not be judged" in result.stdout) == (0, True)


@pytest.mark.parametrize(("time", "status"), [(2_000_000, 0), (10_000_000, 1)])
def test_one_launch_fails_a_check_only_far_beyond_noise(run, tmp_path, time, status):
    base, new = (write_workload(tmp_path / str(one), [launch(0, duration=one)]) for one in (1_000_000, time))
    assert run("check", new, "--baseline", base).exit_code == status


def test_check_with_a_baseline_still_fails_on_errors(run, write, tmp_path):
    broken = write_workload(tmp_path / "broken", [launch(id, "gemm", 1000 if id else -5) for id in range(20)])
    words = ("check", broken, "--baseline", write("base", gemm=1000))
    assert (run(*words).exit_code, run(*words, "--fail-on", "never").exit_code) == (1, 0)


def test_markdown_suits_a_pull_request(run, write, tmp_path):
    base, new = write("base", **{"a|`b @c": 1000}), write("new", **{"a|`b @c": 2000})
    text = run("check", new, "--baseline", base, "--format", "markdown").stdout
    assert text.startswith("### Failed: 1 kernel significantly slower by more than 10%.\n\n| Kernel |")
    assert "| `a\\|'b @c` | 20 | 20.0 µs | 40.0 µs | +99.9% |" in text
    assert run("check", new, "--baseline", base, "-o", tmp_path / "report.md").exit_code == 1
    assert (tmp_path / "report.md").read_text() == text


def test_bank_conflicts_are_among_the_top_changes(rows, shared):
    folder = shared / "amd/pair-bank-conflicts"
    table = rows("compare", folder / "conflict_profile", folder / "no_conflict_profile", "--metrics")
    top = [row for row in table if row["kind"] == "metric"][:3]
    assert all("conflict" in row["name"].lower() and row["new"] == 0 for row in top)


def test_the_gemm_pair_shows_no_change(rows, shared):
    table = rows("compare", shared / "amd/gemm-mi325x-before", shared / "amd/gemm-mi325x-after")
    assert [row["verdict"] for row in table[:2]] == ["same", "same"]
    assert {row["verdict"] for row in table} == {"same", "unsure"}


def test_two_nsight_compute_files(rows, shared):
    files = [shared / f"nvidia/ncu-raw/mmvq-{when}-raw.csv" for when in ("before", "after")]
    assert [(round(row["change_pct"]), row["verdict"]) for row in rows("compare", *files)] == [
        (-14, "unsure"),
        (-2, "same"),
    ]
    table = rows("compare", *files, "--metrics")
    assert [(row["kind"], row["id"]) for row in table[:1]] == [("load", "l1_busy_ns")]
    assert "long scoreboard" in [row["name"] for row in table if row["kind"] == "stall"]


def test_one_model_on_two_vendors(rows, shared):
    table = rows("compare", shared / "pytorch/bert-h100", shared / "pytorch/bert-mi300")
    assert (table[0]["kernel"], table[0]["verdict"]) == ("aten::_flash_attention_forward", "slower")
    assert all(row["paired_by"] for row in table)
