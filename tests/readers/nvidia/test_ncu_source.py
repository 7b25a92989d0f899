from tests.readers.nvidia.exports import CUDA_AND_SASS, quoted, sass
from tests.readers.reading import load, rules, values


def test_instructions_have_offsets_samples_and_stalls(path, rows):
    assert not load(path, sass()).diagnostics
    found = [
        (row["kernel"], row["address"], row["instruction"], row["samples"], row["issued"], row["top_stall"])
        for row in rows("hotspots", path)
    ]
    assert found[:2] == [
        ("scale", 16, "FMUL R0, R0, 2", 50, 1, "LONG_SCOREBOARD"),
        ("scale", 0, "LDG.E R0, desc[UR4][R2.64]", 3, 2, "LONG_SCOREBOARD"),
    ]


def test_not_issued_counts_are_not_added_and_unexplained_samples_get_no_reason(path):
    states = values(load(path, sass()).samples.filter(address=16), "issued", "stall_reason", "samples")
    assert states == [(None, None, 4), (False, "LONG_SCOREBOARD", 45), (True, None, 1)]


def test_launches_at_other_addresses_add_up_and_branches_name_offsets(path, rows):
    profile = load(path, sass() + sass(base=0x7E0000005000) + sass("reduce"))
    assert set(values(profile.samples.filter(address=32), "instruction")) == {("@!P0 BRA 0x0",)}
    assert [(row["kernel"], row["samples"]) for row in rows("hotspots", path)][:2] == [("scale", 100), ("reduce", 50)]


def test_a_launch_that_is_printed_twice_counts_once(path, rows):
    load(path, sass() * 2 + sass().replace('"50"', '"51"') * 2)
    assert rows("hotspots", path)[0]["samples"] == 101


def test_each_table_may_have_other_columns(path, rows):
    load(path, sass() + sass("reduce").replace("stall_long_sb", "stall_barrier"))
    stalls = {row["stall_reason"]: row["samples"] for row in rows("hotspots", path, "--by", "stall")}
    assert stalls == {"LONG_SCOREBOARD": 46, "BARRIER": 46}


def test_cuda_rows_and_inlined_instructions_are_not_counted_twice(path, rows):
    assert not load(path, CUDA_AND_SASS).diagnostics
    assert [(row["source"], row["samples"]) for row in rows("hotspots", path)] == [
        ("/src/load.cuh:9 -> /src/scale.cu:5", 30),
        ("/src/scale.cu:4", 2),
    ]


def test_a_second_launch_with_source_lines_does_count(path, rows):
    load(path, CUDA_AND_SASS * 2)
    assert [row["samples"] for row in rows("hotspots", path)] == [60, 4]


def test_old_and_raw_column_names(path):
    stall = "smsp__pcsamp_warps_issue_stalled_wait"
    header = ("#", "Address", "Source", "Sampling Data (All)", stall, f"{stall}_not_issued")
    profile = load(path, quoted(("Kernel Name", "scale"), header, (1, "0x10", "EXIT", "1,200", "1,200", 7)))
    assert values(profile.samples.filter(issued=False), "instruction", "stall_reason", "samples") == [
        ("EXIT", "WAIT", 1200)
    ]


def test_a_page_without_samples_says_how_to_collect_them(path):
    profile = load(path, quoted(("Kernel Name", "scale"), ("Address", "Source"), ("0x10", "      EXIT")))
    assert values(profile.samples, "instruction", "samples") == [("EXIT", 0)]
    assert "--section SourceCounters" in profile.diagnostics[0].message


def test_a_row_with_a_damaged_address_is_reported(path):
    profile = load(path, sass().replace("0x7f0000001010", "0x7f00#0001010"))
    assert rules(profile) == ["bad-cell"]
    assert "line 4" in profile.diagnostics[0].message


def test_active_lanes_are_the_threads_of_a_mean_execution(path, rows):
    header = ("Address", "Source", "# Samples", "Instructions Executed", "Thread Instructions Executed", "stall_wait")
    path.write_text(quoted(("Kernel Name", "scale", None), header, ("0x1000", "FMUL R0, R0, 2", 50, 64, 512, 45)))
    assert [(row["samples"], row["active_lanes"]) for row in rows("hotspots", path)] == [(50, 8)]
