from tests.builders import launch, write_workload


def test_info_lists_files_devices_passes_and_counters(tmp_path, rows, run):
    write_workload(tmp_path, [launch(0, SQ_WAVES=1, obj_1="0x1", **{"TCC_HIT[0]": 2, "TCC_HIT[1]": 3})])
    (tmp_path / "notes.md").write_text("mine")
    facts = {(row["kind"], row["name"]): (row["value"], row["detail"]) for row in rows("info", tmp_path)}
    assert facts["file", f"{tmp_path}/pmc_perf.csv"] == ("dispatch table", "1 dispatch, 3 counters")
    assert "not recognised" in facts["skipped", f"{tmp_path}/notes.md"][1]
    assert facts["device", "TEST"][0] == "gfx90a"
    assert facts["pass", "pass_1"] == facts["counters", "TCC"] == ("2 counters", "TCC_HIT[2 channels]")
    assert facts["run", tmp_path.name] == ("1 rank", "0")
    assert "\npmc_perf.csv " in run("info", tmp_path).stdout


def test_the_totals_follow_the_selection(tmp_path, rows):
    write_workload(tmp_path, [launch(0, "a()"), launch(1, "b()"), launch(2, "b()")])
    totals = {row["name"]: row["value"] for row in rows("info", tmp_path, "--kernel", "b") if row["kind"] == "total"}
    assert (totals["dispatches"], totals["kernels"]) == ("2", "1")
