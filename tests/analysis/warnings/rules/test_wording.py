import polars as pl
import pytest

from tuiprof.analysis.warnings.wording import listed, rough, time, whole


@pytest.mark.parametrize(
    ("words", "value", "text"),
    [
        (whole, 999, "999"),
        (whole, -1_234_567, "-1,234,567"),
        (whole, 100_000, "100,000"),
        (rough, 2.0, "2"),
        (rough, 21.44, "21.4"),
        (time, 999.9, "1 µs"),
        (time, 15_040, "15 µs"),
        (time, 3e12, "3,000 s"),
        (time, None, None),
    ],
)
def test_numbers_in_messages(words, value, text):
    assert pl.select(words(pl.lit(value, pl.Float64))).item() == text


def test_long_lists_are_cut():
    assert [listed("a"), listed("abc"), listed("abcdef")] == ["a", "a, b and c", "a, b, c and 3 more"]
