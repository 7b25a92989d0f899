import pytest

from tests.builders import make_study
from tests.traces import job, kernel
from tuiprof.analysis.kernels import kernels
from tuiprof.analysis.time.ranks import rank_totals
from tuiprof.model.errors import TuiprofError
from tuiprof.model.selection import Selection


def test_a_call_without_a_duration_is_counted_but_not_timed():
    study = make_study([kernel(0, 10), kernel(20, 50), kernel(60, 60), kernel(70, 70, "never")])
    assert kernels(study, Selection()).select("calls", "timed", "suspect", "total_ns", "mean_ns", "pct").rows() == [
        (3, 2, 1, 40, 20, 100), (1, 0, 1, None, None, None),
    ]  # fmt: skip


def test_the_bound_is_added_only_when_asked_for():
    study = make_study([kernel(0, 10, SQ_WAVES=4)])
    assert "bound" not in kernels(study, Selection())
    assert kernels(study, Selection(), "shape", bound=True)["bound"].to_list() == [None]


def test_summaries_join_the_dispatches_of_their_kernel():
    totals = {"kernel": ["k"], "calls": [3], "total_ns": [90], "min_ns": [20], "max_ns": [40]}
    table = kernels(make_study([kernel(0, 10)], totals=totals), Selection())
    assert table.select("calls", "total_ns", "min_ns", "max_ns", "median_ns").rows() == [(4, 100, 10, 40, None)]


def test_sums_by_rank_do_not_depend_on_how_they_are_selected():
    study = job(ranks=4)
    by_name = rank_totals(study, Selection(ranks=("2",), kernels=("gemm",)))
    assert by_name.height == 1
    assert by_name.equals(rank_totals(study, Selection(where=('rank == "2" and kernel == "gemm"',))))


def test_an_unknown_grouping_is_refused():
    with pytest.raises(TuiprofError, match="unknown grouping"):
        kernels(job(ranks=1), Selection(), "colour")


def test_a_kernel_known_only_from_a_summary_has_no_count_of_warnings():
    study = make_study({"duration_ns": [5.0]}, totals=[{"kernel": "summed", "calls": 2, "total_ns": 9.0}])
    assert kernels(study, Selection()).select("kernel", "warnings").rows() == [("summed", None), ("k", 0)]
