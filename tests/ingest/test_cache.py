import os
import stat
import subprocess
import sys
import threading
import time

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.builders import launch, write_workload
from tuiprof.environment.cache_folder import cache_folder, stored, trim
from tuiprof.environment.files import bundled
from tuiprof.environment.threads import defer, finish_deferred
from tuiprof.ingest import cache, schedule
from tuiprof.ingest.cache import settled_stamps
from tuiprof.ingest.load import load_with_results
from tuiprof.model import schema
from tuiprof.model.errors import TuiprofError

DEMO = bundled("sample_traces") / "demo"


@pytest.fixture
def reads(monkeypatch):
    """The ranks that were read from their files."""
    plans, read_ranks = [], schedule.read_ranks
    monkeypatch.setattr(schedule, "read_ranks", lambda some: plans.extend(some) or read_ranks(some))
    return plans


def workload(folder, waves=100):
    write_workload(folder, [launch(id, SQ_WAVES=waves, GRBM_GUI_ACTIVE=2000) for id in range(3)])
    while not settled_stamps([folder, *folder.iterdir()], time.time_ns()):
        time.sleep(0.01)
    return folder


def cached(path):
    profile = load_with_results([path])[0]
    finish_deferred()
    return profile


def ranks():
    return [entry for entry in stored() if entry.is_rank]


def waves(profile):
    return profile.dispatches.select("SQ_WAVES").collect()["SQ_WAVES"].to_list()


def test_a_profile_is_read_once_and_comes_back_the_same(reads, monkeypatch):
    monkeypatch.setattr(cache, "_CELLS_IN_A_FILE", 5000)
    first, second = cached(DEMO), cached(DEMO)
    for frame in schema.FRAMES:
        assert_frame_equal(getattr(first, frame).collect(), getattr(second, frame).collect())
    for field in ("counters", "devices", "diagnostics", "files"):
        assert getattr(first, field) == getattr(second, field)
    assert len(reads) == 1
    assert len(list(ranks()[0].folder.glob("dispatches-*"))) > 1


@pytest.mark.parametrize("command", ["kernels", "metrics", "hotspots", "warnings", "findings", "breakdown", "info"])
def test_commands_answer_the_same_with_and_without_it(rows, command):
    without = rows(command, DEMO, "--no-cache")
    assert not stored()
    assert rows(command, DEMO) == without
    assert stored()
    assert rows(command, DEMO) == without


def test_the_answer_does_not_wait_for_it(tmp_path):
    defer((answered := threading.Event()).wait)
    try:
        assert waves(load_with_results([workload(tmp_path)])[0]) == [100] * 3
        assert not stored()
    finally:
        answered.set()
    finish_deferred()
    assert len(ranks()) == 1


def test_a_second_open_does_not_load_the_list_of_formats():
    cached(DEMO)
    script = (
        "import sys, tuiprof; tuiprof.open(sys.argv[1]).metrics(); assert 'tuiprof.readers.formats' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script, DEMO]).returncode == 0


def test_a_rank_that_is_added_later_is_noticed(tmp_path):
    workload(tmp_path / "0")
    cached(tmp_path)
    workload(tmp_path / "1", waves=200)
    assert waves(cached(tmp_path)) == [100] * 3 + [200] * 3


def test_a_query_reads_only_its_columns(monkeypatch):
    cached(DEMO)
    asked, read_parquet = [], pl.read_parquet
    monkeypatch.setattr(
        pl, "read_parquet", lambda path, **how: asked.extend(how["columns"]) or read_parquet(path, **how)
    )
    assert len(waves(cached(DEMO))) == 72
    assert asked == ["SQ_WAVES"]


def test_a_rewrite_with_the_same_size_and_time_is_noticed(tmp_path):
    cached(workload(tmp_path))
    before = {file: file.stat() for file in tmp_path.iterdir()}
    workload(tmp_path, waves=200)
    for file, status in before.items():
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert waves(cached(tmp_path)) == [200] * 3


def test_a_new_side_file_is_noticed(tmp_path):
    sysinfo = (workload(tmp_path) / "sysinfo.csv").read_text()
    (tmp_path / "sysinfo.csv").unlink()
    assert cached(tmp_path).devices[0].arch == "amd"
    (tmp_path / "sysinfo.csv").write_text(sysinfo)
    assert cached(tmp_path).devices[0].arch == "gfx90a"


def test_a_file_that_may_still_change_unseen_is_not_cached(tmp_path, monkeypatch):
    changed = (workload(tmp_path) / "pmc_perf.csv").stat().st_ctime_ns
    monkeypatch.setattr(time, "time_ns", lambda: changed + 1000)
    assert waves(cached(tmp_path)) == [100] * 3
    assert not stored()


@pytest.mark.parametrize("name", ["summary.bin", "dispatches-0.parquet"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:20] + b"\xff" * 9 + data[29:], None])
def test_a_damaged_entry_is_rebuilt(tmp_path, reads, name, damage):
    cached(workload(tmp_path))
    file = ranks()[0].folder / name
    time.sleep(0.02)
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert waves(cached(tmp_path)) == waves(cached(tmp_path)) == [100] * 3
    assert len(reads) == 2


def test_an_open_profile_outlives_its_entry(tmp_path, run):
    cached(workload(tmp_path))
    survivor, outdated = cached(tmp_path), cached(tmp_path)
    assert "Removed 1 rank" in run("cache", "clear").stdout
    assert waves(survivor) == [100] * 3
    workload(tmp_path, waves=200)
    with pytest.raises(TuiprofError, match="changed since it was opened"):
        waves(outdated)


def test_it_is_private(tmp_path):
    cached(workload(tmp_path))
    paths = [cache_folder(), *cache_folder().rglob("*")]
    assert len(paths) == 6
    assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in paths)


def test_an_unusable_folder_only_means_no_cache(tmp_path, monkeypatch, rows):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUIPROF_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert len(rows("kernels", DEMO)) == 6


def test_a_full_disk_leaves_no_part_of_a_rank(tmp_path, monkeypatch):
    def fill(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", fill)
    assert waves(cached(workload(tmp_path))) == [100] * 3
    assert not ranks()


def test_processes_that_race_leave_one_sound_entry(reads):
    command = [sys.executable, "-m", "tuiprof", "kernels", DEMO]
    racing = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for _ in range(3)]
    assert len({process.communicate()[0] for process in racing}) == 1
    assert len(ranks()) == 1
    assert len(waves(cached(DEMO))) == 72
    assert not reads


def test_the_least_recently_used_goes_first(tmp_path, reads):
    first, second = workload(tmp_path / "first"), workload(tmp_path / "second")
    cached(first), cached(second)
    for entry in stored():
        os.utime(entry.folder, (0, 0))
    cached(first)
    trim(sum(entry.size for entry in stored() if entry.last_used))
    cached(first), cached(second)
    assert [plan.run for plan in reads] == ["first", "second", "second"]


def test_clearing_spares_what_is_not_ours(tmp_path, run):
    cached(workload(tmp_path))
    (notes := cache_folder() / "notes").mkdir()
    assert "1 rank" in run("cache", "info").stdout
    run("cache", "clear")
    assert list(cache_folder().iterdir()) == [notes]


def test_a_limit_that_is_no_number_is_refused(run, monkeypatch):
    monkeypatch.setenv("TUIPROF_CACHE_MB", "lots")
    result = run("kernels", DEMO)
    assert result.exit_code == 2
    assert "TUIPROF_CACHE_MB" in result.stderr


def test_results_are_kept_for_the_same_files_settings_and_metrics(tmp_path, rows, monkeypatch):
    from tuiprof.analysis.metrics import values
    from tuiprof.analysis.warnings import detection

    folder, own, calls = workload(tmp_path / "app"), tmp_path / "own.toml", []
    apply, measure = detection._apply, values.measure
    monkeypatch.setattr(detection, "_apply", lambda *args: calls.append(1) or apply(*args))
    monkeypatch.setattr(values, "measure", lambda *args: calls.append(1) or measure(*args))

    def computed(*words):
        calls.clear()
        return {row["id"]: row["value"] for row in rows("metrics", folder, *words)}, bool(calls)

    first, _ = computed()
    assert computed() == (first, False)
    assert computed("--ignore", "dead-counter")[1]
    assert computed("--spec", "cu_per_gpu=8")[1]
    for factor in (2, 3):
        own.write_text(f'[metric.mine]\nformula = "{factor} * SQ_WAVES"')
        assert computed("--metrics-file", own)[0]["mine"] == 100 * factor
    for entry in stored():
        if (record := entry.folder / "result.bin").exists():
            record.write_bytes(record.read_bytes()[:-9])
    assert computed() == (first, True)
    workload(folder, waves=7)
    assert computed("--metrics-file", own)[0]["mine"] == 21


def test_many_small_ranks_come_back_the_same_without_a_read_of_each(tmp_path, monkeypatch):
    monkeypatch.setattr("tuiprof.ingest.load.MANY_RANKS", 2)
    for number in range(3):
        workload(tmp_path / "job" / str(number), waves=number)
    time.sleep(0.03)
    assert waves(cached(tmp_path / "job")) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    finish_deferred()
    monkeypatch.setattr(schedule.Rank, "read", None)
    assert waves(cached(tmp_path / "job")) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_filtered_events_come_back_the_same_even_if_their_entry_is_removed(monkeypatch):
    def copies(profile):
        return profile.events.filter(pl.col("category") == "copy").select("name", "start_ns").collect()

    for module in (cache, schedule):
        monkeypatch.setattr(module, "EVENTS_IN_A_BATCH", 7)
    first, second = cached(DEMO), cached(DEMO)
    assert 0 < copies(first).height < first.events.collect().height
    assert_frame_equal(copies(second), copies(first))
    trim(0)
    assert_frame_equal(copies(second), copies(first))
