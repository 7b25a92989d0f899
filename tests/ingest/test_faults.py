"""Damage stays where it is, is reported, and nothing counts twice."""

import gzip
import os

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.builders import launch, write_csv, write_workload
from tests.readers.amd import builders as make
from tests.readers.amd.sdk_builders import dispatch_row, write_rocpd
from tests.readers.reading import load, rules, values
from tuiprof.model.errors import TuiprofError
from tuiprof.readers import rows as row_reader
from tuiprof.readers.json_file import JsonFile
from tuiprof.readers.table import Table

IDS = range(1, 9)


def long_passes(folder):
    for name, factor in (("A", 1), ("B", 10)):
        rows = [row for id in IDS for row in make.counted(id, **{name: factor * id})]
        make.write(folder / f"pmc_{'AB'.index(name) + 1}/7_counter_collection.csv", rows)
    return sorted(folder.rglob("*.csv")), "B"


def wide_passes(folder):
    return [
        write_csv(folder / f"pmc_perf_{number}.csv", [launch(id, **{name: factor * id}) for id in IDS])
        for number, (name, factor) in enumerate((("A", 1), ("B", 10)))
    ], "B"


def side_file(folder):
    main = write_csv(folder / "pmc_perf.csv", [launch(id, A=id) for id in IDS])
    levels = [launch(id, SQ_LEVEL_WAVES=0, SQ_ACCUM_PREV_HIRES=10 * id) for id in IDS]
    return [main, write_csv(folder / "SQ_LEVEL_WAVES.csv", levels)], "SQ_LEVEL_WAVES_ACCUM"


def with_cell(line, position, text):
    cells = line.split(b",")
    cells[position % len(cells)] = text
    return b",".join(cells)


DAMAGES = {
    "cut": lambda line, at: line[: len(line) // 2],
    "extra cells": lambda line, at: line + b",1,1",
    "deleted": lambda line, at: b"",
    "zeroed": lambda line, at: line[:at] + bytes(9) + line[at + 9 :],
    "blank cell": lambda line, at: with_cell(line, at, b""),
    "garbled cell": lambda line, at: with_cell(line, at, b"x?"),
}


@pytest.mark.parametrize("layout", [long_passes, wide_passes, side_file])
@settings(max_examples=40)
@given(which=st.integers(0, 1), victim=st.sampled_from(IDS), kind=st.sampled_from(list(DAMAGES)), at=st.integers(0, 19))
@example(which=1, victim=2, kind="garbled cell", at=0)
@example(which=1, victim=2, kind="garbled cell", at=1)
@example(which=0, victim=1, kind="deleted", at=0)
def test_undamaged_rows_keep_their_values_and_any_loss_is_reported(tmp_path_factory, layout, which, victim, kind, at):
    files, second = layout(folder := tmp_path_factory.mktemp("damaged"))
    lines = files[which].read_bytes().split(b"\n")
    lines[victim] = DAMAGES[kind](lines[victim], at)
    files[which].write_bytes(b"\n".join(lines))
    profile = load(folder)
    found = values(profile.dispatches, "dispatch_id", "A", second)
    whole = {(id, id, 10 * id) for id in IDS}
    assert whole - set(found) <= {(victim, victim, 10 * victim)}
    assert all(a in (None, victim) and b in (None, 10 * victim) for _, a, b in set(found) - whole)
    # A blank cell is how profilers say that there is no value, and the metrics that need it say so.
    if not whole <= set(found) and kind != "blank cell":
        assert any(one.severity != "info" for one in profile.diagnostics)


def test_side_files_that_count_from_one_are_matched_despite_a_lost_row(tmp_path):
    write_csv(tmp_path / "pmc_perf.csv", [launch(id, A=id) for id in range(4)])
    write_csv(
        tmp_path / "SQ_LEVEL_WAVES.csv", [launch(id + 1, SQ_LEVEL_WAVES=0, SQ_ACCUM_PREV_HIRES=id) for id in (0, 2, 3)]
    )
    assert values(load(tmp_path).dispatches, "A", "SQ_LEVEL_WAVES_ACCUM") == [(0, 0), (1, None), (2, 2), (3, 3)]


def test_zero_bytes_that_join_two_rows_into_one_are_reported(tmp_path):
    path = write_csv(tmp_path / "a.csv", [launch(id, "long_name") for id in range(200)])
    content = path.read_bytes()
    start = content.index(b"_name", 1000)
    end = content.index(b"_name", start + 4096)
    profile = load(path, content[:start] + bytes(end - start) + content[end:])
    assert rules(profile) == ["damaged-file"]
    assert set(values(profile.dispatches, "kernel", "duration_ns")) == {("long_name", 1000)}


def test_a_cut_in_a_last_cell_that_is_not_read_is_reported(tmp_path):
    path = write_csv(tmp_path / "results.csv", [launch(id, DurationNs=1000 + id) for id in IDS])
    (note,) = load(path, path.read_bytes()[:-3]).diagnostics
    assert (note.rule, note.severity) == ("truncated-file", "warning")


def test_blank_times_in_a_table_fail_the_check(tmp_path, run, rows):
    path = write_csv(
        tmp_path / "a.csv", [launch(1), launch(2, End_Timestamp=""), launch(3, Start_Timestamp=0), launch(4)]
    )
    assert [row["dispatch_id"] for row in rows("dispatches", path) if row["suspect"]] == [2, 3]
    assert run("check", path).exit_code == 1


@pytest.mark.parametrize(("first_end", "flagged"), [(2 * 10**8, [0]), (1000, [])])
def test_a_start_of_zero_is_believed_only_on_a_clock_that_could_start_there(tmp_path, rows, first_end, flagged):
    times = [(0, first_end), *((first_end + id * 10**9, first_end + id * 10**9 + 1000) for id in range(1, 5))]
    path = write_csv(
        tmp_path / "a.csv", [launch(id, Start_Timestamp=a, End_Timestamp=b) for id, (a, b) in enumerate(times)]
    )
    assert [row["dispatch_id"] for row in rows("dispatches", path) if row["suspect"]] == flagged


def test_a_time_that_only_one_pass_lacks_is_noted(tmp_path):
    write_csv(tmp_path / "pmc_perf_0.csv", [launch(1, A=1), launch(2, A=1, End_Timestamp="")])
    write_csv(tmp_path / "pmc_perf_1.csv", [launch(1, B=1), launch(2, duration=7, B=1)])
    profile = load(tmp_path)
    assert (values(profile.dispatches, "duration_ns"), rules(profile)) == ([(1000,), (7,)], ["bad-timestamps"])


def test_a_leftover_journal_is_reported_and_is_seen_by_the_cache(tmp_path, rows):
    write_rocpd(path := tmp_path / "100_results.db", kernel_dispatch=[dispatch_row(1)])
    assert rows("warnings", path) == []
    (tmp_path / "100_results.db-journal").write_bytes(bytes(512))
    assert [row["rule"] for row in rows("warnings", path)] == ["truncated-file"]


def test_the_values_of_driver_events_are_no_lost_counters(tmp_path):
    write_rocpd(
        path := tmp_path / "100_results.db",
        kernel_dispatch=[dispatch_row(1)],
        string=[{"string": "KFD_PAGE_MIGRATE"}],
        event=[{"id": 9, "category_id": 1}],
        region=[{"start": 1, "end": 2, "name_id": 1, "event_id": 9}],
        pmc_event=[{"event_id": 9, "pmc_id": 1, "value": 4096}],
    )
    profile = load(path)
    assert not profile.diagnostics and not profile.counters and not values(profile.events, "name")


def test_times_pasted_into_the_wrong_rows_give_way_to_the_timestamps_file(tmp_path):
    sound = [launch(id, "ab"[id % 2], 1000 * id) for id in IDS]
    write_csv(tmp_path / "timestamps.csv", sound)
    times = [{name: row[name] for name in ("Start_Timestamp", "End_Timestamp")} for row in sound]
    write_csv(tmp_path / "pmc_perf.csv", [row | time | {"A": 1} for row, time in zip(sound, times[::-1], strict=True)])
    profile = load(tmp_path)
    assert values(profile.dispatches, "duration_ns") == [(1000 * id,) for id in IDS]
    assert rules(profile) == ["misjoined-times"]
    means = [
        row | {"Start_Timestamp": row["Start_Timestamp"] + 1, "End_Timestamp": row["End_Timestamp"] + 8}
        for row in sound
    ]
    write_csv(tmp_path / "pmc_perf.csv", means)
    assert values(load(tmp_path).dispatches, "duration_ns")[0] == (1007,)


@pytest.mark.parametrize(
    "table",
    [
        ",Dispatch_ID,Kernel_Name,GPU_ID\n0,1,k,0\n",
        "Index,KernelName,gpu-id\n1,k,0\n",
        "index,Kernel_Name,Count,Sum(ns),Mean(ns),Median(ns),Pct\n0,k,1,5,5,5,100\n",
    ],
)
@pytest.mark.parametrize("name", ["2001.csv", "0.2_Dispatch_List.csv"])
def test_tables_of_an_earlier_analysis_are_no_second_run(tmp_path, table, name):
    write_workload(tmp_path, [launch(1, A=1)])
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved" / name).write_text(table)
    profile = load(tmp_path)
    assert len(values(profile.dispatches, "run")) == 1 and not profile.diagnostics


def test_a_barrier_packet_is_no_kernel(tmp_path, rows):
    make.write(tmp_path / "a.stats.csv", [make.stats("<barrier packet>"), make.stats("k")])
    write_csv(tmp_path / "b.csv", [launch(1, "<barrier packet>", A=1), launch(2, "k", A=2)])
    assert [row["kernel"] for row in rows("kernels", tmp_path)] == ["k"]


def test_an_export_of_several_runs_keeps_its_ids_and_says_what_it_leaves_out(tmp_path, run, rows):
    for name in ("before", "after"):
        write_workload(tmp_path / "runs" / name, [launch(id, SQ_WAVES=100) for id in IDS])
    export = tmp_path / "all.parquet"
    assert "leaves out 1 counter (--counters keeps them)" in run("dispatches", tmp_path / "runs", "-o", export).stderr
    assert rows("dispatches", export) == rows("dispatches", tmp_path / "runs")
    assert [row["rule"] for row in rows("warnings", export)] == ["partial-export"]
    assert "leaves out 1 counter" in rows("info", export)[0]["detail"]
    assert "leaves out" not in run("dispatches", tmp_path / "runs", "--counters", "-o", export).stderr
    assert rows("warnings", export) == rows("warnings", tmp_path / "runs")


def test_a_fault_that_many_files_share_is_listed_once(tmp_path, rows):
    for number in range(12):
        write_csv(tmp_path / f"run{number}.csv", [launch(1, A=1), launch(2, A=f"1x{number}")])
    (listed,) = rows("warnings", tmp_path, "--ignore", "device-spec")
    assert listed["message"].startswith("12 similar warnings")
    assert len(rows("warnings", tmp_path, "--rule", "bad-cell")) == 12


@pytest.mark.parametrize(
    ("reader", "method", "content"),
    [
        (Table, "read", "Index,KernelName,BeginNs,EndNs\n1,k,5,9\n"),
        (JsonFile, "_repair_text", '{"schemaVersion": 1, "traceEvents": [' + " " * 20_000 + "]}"),
    ],
    ids=["csv", "json"],
)
def test_a_file_that_is_rewritten_while_it_is_read_is_said_to_have_changed(
    tmp_path, monkeypatch, reader, method, content
):
    path, original = tmp_path / "profile", getattr(reader, method)

    def disturbed(*arguments):
        os.truncate(path, 0)
        return original(*arguments)

    monkeypatch.setattr(reader, method, disturbed)
    with pytest.raises(TuiprofError, match="changed while it was being read"):
        load(path, content)


def test_blank_lines_are_taken_a_few_at_a_time_and_keep_the_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(row_reader, "_MOST_LINES", 400)
    sifted, sift = [], row_reader.Rows.sift
    monkeypatch.setattr(row_reader.Rows, "sift", lambda rows, block: sifted.append(len(block)) or sift(rows, block))
    content = b"Index,KernelName,BeginNs,EndNs\n1,k,5,9\n" + b"\n" * 10_000 + b"2,k,15,x\n"
    profile = load(tmp_path / "a.csv.gz", gzip.compress(content))
    assert profile.dispatches.select(pl.len()).collect().item() == 2
    assert "line 10003" in profile.diagnostics[0].message and sum(sifted) < 400
