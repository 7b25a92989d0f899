import gzip

import pytest

from tests.readers.nvidia.exports import RAW, SCALE, quoted
from tests.readers.reading import load, rules, values
from tuiprof.model.errors import TuiprofError

TRANSPOSED = """\ufeffID,0,1
Function Name,scale,reduce
Grid Size,"10, 2, 1","1, 1, 1"
gpu__time_duration.sum [us],6.94,"1,000.25"
launch__block_size,128,64
launch__grid_size,20,1
smsp__inst_executed.sum [inst],"147,475 {55}",12 {3}
"""


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_values_are_scaled_by_the_row_of_units(path, pack):
    profile = load(path, pack(RAW.encode()))
    assert values(profile.dispatches, "kernel", "duration_ns", "vgprs", "dram__bytes_read.sum") == [
        (SCALE, 6944, 36, 2_500_000),
        ("reduce", 1_000_250, 128, 1_024_500_000),
    ]
    assert [device.label for device in profile.devices] == ["NVIDIA H100 sm_90"]
    assert not profile.diagnostics


def test_metrics_have_sections_and_feed_the_headline(path, rows):
    load(path, RAW)
    listed = {row["id"]: row for row in rows("metrics", path, "--kernel", "reduce")}
    assert listed["compute_pct"]["value"] == 75.5
    assert listed["dram__bytes_read.sum"]["section"] == "DRAM"
    assert listed["gpu__time_duration.sum"]["name"] == "Duration"
    assert "valu_utilization" not in listed


def test_joined_tables_keep_their_own_units(path):
    profile = load(path, RAW + RAW.replace('"us"', '"ms"').replace('"70"', '"71"'))
    assert values(profile.dispatches, "rank", "duration_ns")[::2] == [("70", 6944), ("71", 6_944_000)]


def test_a_launch_that_is_listed_twice_counts_once(path):
    profile = load(path, RAW + RAW)
    assert values(profile.dispatches, "dispatch_id") == [(0,), (1,)]
    assert rules(profile) == ["bad-cell"]


def test_a_page_without_its_units_is_refused(path):
    header, _, *launches = RAW.splitlines(keepends=True)
    with pytest.raises(TuiprofError, match="line 2: the row of units is missing"):
        load(path, "".join([header, *launches]))


def test_the_old_layout_has_its_shape_among_the_metrics(path):
    metrics = ("gpu__time_duration", "launch__block_size", "launch__grid_size", "sm__x")
    text = quoted(
        ("ID", "Process ID", "Kernel Name", "Kernel Time", *metrics),
        ("", "", "", "", "nsecond", "", "", "inst"),
        (0, 70, "scale", "2023-Oct-01 02:39:05", "3,040.00", "128.00", "20.00", "1.00; 2.00"),
    )
    profile = load(path, text)
    assert values(profile.dispatches, "duration_ns", "grid_size", "sm__x") == [(3040, 2560, None)]
    assert not profile.diagnostics


def test_the_transposed_export_of_the_window(path):
    assert values(
        load(path, TRANSPOSED).dispatches, "kernel", "duration_ns", "grid_size", "smsp__inst_executed.sum"
    ) == [
        ("scale", 6940, 2560, 147_475),
        ("reduce", 1_000_250, 64, 12),
    ]


def test_real_export(shared):
    profile = load(shared / "nvidia/ncu-raw/mmvq-before-raw.csv")
    assert sum(duration for (duration,) in values(profile.dispatches, "duration_ns")) == 470_816
    assert profile.devices[0].spec("cu_per_gpu") == 132
    assert not profile.diagnostics
