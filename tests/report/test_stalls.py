from hypothesis import given
from hypothesis import strategies as st

from tuiprof.report.stalls import _LOOKS, legend, stacked_bar
from tuiprof.report.styles import to_ascii

COUNTS = st.integers(0, 10**7)


@given(COUNTS, COUNTS, COUNTS, st.integers(1, 100))
def test_a_bar_fills_its_width(issued, waiting, unknown, width):
    row = {"issued": issued + 1, "stalled": waiting + unknown, "stalled_on_waitcnt": waiting}
    assert len(stacked_bar(row, width)) == width


def test_parts_are_in_proportion_and_unknown_reasons_keep_theirs():
    row = {"issued": 20, "stalled": 80, "stalled_on_waitcnt": 50}
    assert stacked_bar(row, 10).plain == "██▓▓▓▓▓×××"
    assert [label.plain.split()[-1] for label, _ in legend(row)] == ["WAITCNT", "unknown", "issued"]


def test_kinds_differ_without_colour_and_in_ascii():
    assert len({to_ascii(glyph) for glyph, _ in _LOOKS.values()} - {"?"}) == len(_LOOKS)
