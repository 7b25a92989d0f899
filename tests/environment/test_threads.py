import os

import pytest

from tuiprof.environment.threads import allowed_threads, limit_threads


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/user/job", {"user/job/cpu.max": "max 100000"}, 16),
        ("0::/user/job", {"user/job/cpu.max": "800000 100000", "user/cpu.max": "250000 100000"}, 3),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_login_nodes_cores_are_capped_by_its_quotas(tmp_path, monkeypatch, membership, files, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(256), raising=False)
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert allowed_threads(tmp_path, tmp_path / "membership") == threads


def test_affinity_caps_them_too(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {4, 5, 6}, raising=False)
    assert allowed_threads(tmp_path, tmp_path / "absent") == 3


def test_the_user_has_the_last_word(monkeypatch):
    monkeypatch.setattr(os, "environ", {"TUIPROF_THREADS": "48", "POLARS_MAX_THREADS": "2"})
    limit_threads()
    assert os.environ["POLARS_MAX_THREADS"] == "48"
