from tests.loaded import dispatch, loaded
from tuiprof.analysis.charts.durations import duration_histogram
from tuiprof.model.selection import Selection


def test_one_dispatch_is_placed_among_the_durations_of_its_kernel():
    study = loaded(*(dispatch(duration_ns=ns) for ns in (1000, 1000, 3000, 5000)))
    spread = duration_histogram(study, Selection(dispatches=((2, 2),)), bins=4)
    assert (spread.counts, spread.own_bin, spread.median_ns) == ([2, 0, 1, 1], 2, 2000)
