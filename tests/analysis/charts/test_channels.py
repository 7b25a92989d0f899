from tests.loaded import channel_requests, dispatch, loaded
from tuiprof.analysis.charts.channels import channels
from tuiprof.model.selection import Selection

ALL = Selection()


def test_channels_are_set_against_their_mean():
    table = channels(loaded(dispatch(**channel_requests(500, 2500, 500, 500))), ALL)
    assert table.select("channel", "vs_mean").rows() == [(0, 0.5), (1, 2.5), (2, 0.5), (3, 0.5)]
    assert table["hit_pct"].null_count() == 4
