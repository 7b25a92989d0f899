import pytest

from tuiprof.model import units


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (units.duration, 999, "999 ns"),
        (units.duration, 999_700, "1.00 ms"),
        (units.duration, 78_120, "78.1 µs"),
        (units.duration, None, "–"),
        (units.size, 32768, "32 KiB"),
        (units.number, 17845, "17,845"),
        (units.number, 0.00004, "4.00e-05"),
        (units.compact, 2_345_678, "2.35M"),
        (units.percent, 0.01, "<0.1%"),
        (units.plain, "a\x1b[2J\u202eb", "a\ufffd[2J\ufffdb"),
    ],
)
def test_values_read_well(show, value, text):
    assert show(value) == text
