import pytest

from tests.builders import write_csv
from tuiprof.ingest import load


def write_trace(folder, gemm=10_000):
    steps = [("norm", 0, 1000), ("gemm", 3000, 3000 + gemm)]
    launches = [
        {
            "Kind": "KERNEL_DISPATCH", "Agent_Id": 1, "Queue_Id": 1, "Dispatch_Id": id, "Kernel_Name": name,
            "Start_Timestamp": 10**12 + start, "End_Timestamp": 10**12 + end,
        }
        for id, (name, start, end) in enumerate(steps, 1)
    ]  # fmt: skip
    return write_csv(folder / "app_kernel_trace.csv", launches)


@pytest.fixture
def job(tmp_path):
    for rank in range(16):
        write_trace(tmp_path / "job" / str(rank), 14_000 if rank == 11 else 10_000 + rank)
    return tmp_path / "job"


def test_breakdown_and_gaps_agree(tmp_path, rows):
    trace = write_trace(tmp_path)
    totals = {row["category"]: row["total_ns"] for row in rows("breakdown", trace)}
    assert totals == {"span": 13_000, "kernel": 11_000, "communication": 0, "idle": 2000}
    assert [(row["duration_ns"], row["after"], row["before"]) for row in rows("gaps", trace)] == [
        (2000, "norm", "gemm")
    ]


def test_the_chart_fits_the_terminal(tmp_path, run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    chart = run("timeline", write_trace(tmp_path), "--chart").stdout
    assert "▏gemm" in chart
    assert max(map(len, chart.splitlines())) == 80


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--between", "5"], "not a single time range"),
        (["--process", "other:0"], "no selected process"),
        (["--range", "step"], "no marker ranges"),
        (["--chart", "--format", "csv"], "cannot be exported as a table"),
    ],
)
def test_wrong_options_are_explained(tmp_path, run, options, cause):
    result = run("timeline", write_trace(tmp_path), *options)
    assert (result.exit_code, cause in " ".join(result.stderr.split())) == (2, True)


def test_missing_and_damaged_ranks_are_listed_and_the_others_open(job, run, rows):
    (job / "5/app_kernel_trace.csv").unlink()
    damaged = job / "9/app_kernel_trace.csv"
    damaged.write_text(damaged.read_text()[:-25])
    found = rows("ranks", job)
    assert (len(found), [row["rank"] for row in found if row["straggler"]]) == (15, ["11"])
    messages = run("ranks", job).stderr
    assert "No profile for rank 5" in messages
    assert "Damaged files in rank 9" in messages


def test_a_large_job_gives_the_same_times_from_its_summaries(job, rows, monkeypatch):
    commands = [("ranks",), ("ranks", "--rank", 11), ("breakdown", "--rank", 11), ("kernels", "--by", "shape")]
    in_full, kernels = [rows(name, job, *options) for name, *options in commands], rows("kernels", job)
    monkeypatch.setattr(load, "MANY_RANKS", 2)
    monkeypatch.setattr(load, "MANY_DISPATCHES", 2)
    assert [rows(name, job, *options) for name, *options in commands] == in_full
    assert rows("kernels", job) == [row | dict.fromkeys(("median_ns", "warnings", "suspect")) for row in kernels]
