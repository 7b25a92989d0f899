import sqlite3
from contextlib import closing

import pytest
from hypothesis import given

from tests.readers.reading import NOISE, PLACES, corrupted, cut, load, load_or_refuse, rules, values

CU = "GPU[1].SA[0].CU[{}]".format
ROWS = [
    ("Driver", "kernel_time", 2e-6, "second"),
    ("GPU[1].CommandProcessor", "kernel_time", 1.5e-6, "second"),
    (CU(0), "cu_inst_count", 100, "count"),
    (CU(0), "CPIStack.total", 8, "cycles/inst"),
    (CU(0), "CPIStack.LDS", 4, "cycles/inst"),
    (CU(1), "cu_inst_count", 300, "count"),
    (CU(1), "CPIStack.total", 4, "cycles/inst"),
    (CU(2), "cu_inst_count", 0, "count"),
    (CU(2), "cu_CPI", float("inf"), "cycles/inst"),
    (CU(2), "CPIStack.total", float("nan"), "cycles/inst"),
    (CU(0) + ".SIMD0", "busy_time", 1e-6, "second"),
    (CU(2) + ".SIMD0", "busy_time", 0, "second"),
    *(
        (f"GPU[1].L2[{bank}]", f"{access}-{outcome}", count, "count")
        for bank in (0, 1)
        for access in ("read", "write")
        for outcome, count in (("hit", 2), ("mshr-hit", 1), ("miss", 1))
    ),
]
_LINES = (f"{index}, {where}, {what}, {value:.12f}\n" for index, (where, what, value, _) in enumerate(ROWS))
CSV = ", where, what, value\n" + "".join(_LINES).replace("inf", "+Inf").replace("nan", "NaN")


@pytest.fixture(params=["metrics.csv", "akita_sim.sqlite3"])
def path(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".csv":
        path.write_text(CSV)
        return path
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA page_size = 512")
        database.execute("CREATE TABLE mgpusim_metrics (Location, What, Value, Unit)")
        database.executemany("INSERT INTO mgpusim_metrics VALUES (?, ?, ?, ?)", ROWS)
    return path


def test_the_drivers_kernel_time_is_the_one_dispatch(path):
    assert values(load(path).dispatches, "duration_ns", "GPU1.CommandProcessor.kernel_time") == [(2000, 1500)]


def test_counts_add_up_and_the_cpi_stack_is_weighted_by_instructions(path, rows):
    found = {row["id"]: row for row in rows("metrics", path)}
    assert (found["CU.cu_inst_count"]["value"], found["GPU1.SA0.CU1.cu_inst_count"]["value"]) == (400, 300)
    assert {row["name"]: row["value"] for row in found.values() if row["section"] == "CPI stack"} == {
        "total": 5,
        "LDS": 1,
    }
    assert (found["l2_hit_pct"]["value"], found["compute_pct"]["value"]) == (75, 25)


def test_an_idle_unit_has_no_cpi_and_that_is_explained(path, rows):
    profile = load(path)
    assert values(profile.dispatches, "GPU1.SA0.CU2.cu_CPI", "GPU1.SA0.CU2.CPIStack.total") == [(None, None)]
    assert rules(profile) == ["idle-units"]
    assert "1 of 3 compute units ran no instructions" in profile.diagnostics[0].message
    reasons = {row["id"]: row["reason"] for row in rows("metrics", path)}
    assert reasons["GPU1.SA0.CU2.cu_CPI"].startswith("idle unit")


def test_rules_for_real_hardware_stay_silent(path, rows):
    assert [row["rule"] for row in rows("warnings", path)] == ["idle-units"]


def test_two_runs_in_one_file_are_reported(tmp_path):
    profile = load(tmp_path / "metrics.csv", CSV + CSV)
    assert values(profile.dispatches, "CU.cu_inst_count") == [(400,)]
    assert "bad-cell" in rules(profile)


@given(place=PLACES, noise=NOISE)
def test_a_damaged_file_opens_or_is_refused(path, place, noise):
    content, damaged = path.read_bytes(), path.with_stem("damaged")
    if profile := load_or_refuse(damaged, cut(content, place)):
        assert values(profile.dispatches, "duration_ns") == [(2000,)] or profile.diagnostics
    if profile := load_or_refuse(damaged, corrupted(content, place, noise)):
        assert len(values(profile.dispatches, "duration_ns")) == 1


def test_real_run(shared):
    assert values(load(shared / "mgpusim/fir").dispatches, "duration_ns", "CU.cu_inst_count") == [(7688, 25_088)]
