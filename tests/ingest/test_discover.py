import os

import pytest

from tests.readers.amd.builders import load, notes, skipped, traced, values, write
from tuiprof.ingest import discover
from tuiprof.model.errors import TuiprofError
from tuiprof.readers.probe import MAX_COLUMNS


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "out/real/kernel_trace.csv", [traced(1)]).parents[1]


def test_links_are_followed_but_never_in_a_loop_or_upwards(folder, tmp_path):
    write(tmp_path / "elsewhere/kernel_trace.csv", [traced(2)])
    write(tmp_path / "unrelated/kernel_trace.csv", [traced(3)])
    links = {"a_latest": "real", "real/loop": "..", "up": "..", "self": "self", "linked": "../elsewhere"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    profile = load(folder)
    assert values(profile.dispatches, "run", "dispatch_id") == [("linked", 2), ("real", 1)]
    assert set(skipped(profile)) == {"a_latest", "loop", "up", "self"}


def test_a_pipe_and_an_empty_log_are_passed_over_quietly(folder):
    os.mkfifo(folder / "pipe.csv")
    (folder / "job.log").touch()
    profile = load(folder)
    assert (set(skipped(profile)), notes(profile)) == ({"pipe.csv", "job.log"}, [])


def test_a_folder_full_of_other_things_is_refused(folder, monkeypatch):
    monkeypatch.setattr(discover, "MAX_STRAYS", 10)
    for number in range(30):
        (folder / f"real/note{number}.txt").write_text("hello")
    with pytest.raises(TuiprofError, match="not part of a profile"):
        load(folder)
    assert values(load(folder / "real/kernel_trace.csv").dispatches, "dispatch_id") == [(1,)]


def test_a_folder_beyond_the_depth_is_named(folder):
    write(folder.joinpath(*"a" * 20, "kernel_trace.csv"), [traced(1)])
    assert "more than 16 folders deep" in notes(load(folder))[0].message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Index,KernelName" + b",c" * MAX_COLUMNS, "over 20,000 columns"),
        ("Index,KernelName\n".encode("utf-16"), "UTF-16"),
        (b"Index,KernelName\r0,k\r", "CR-only"),
        (b"Dispatch_ID,SQ_WAVES\n0,1\n", "lacks the column"),
        (b"Dispatch_ID,Kernel_Name,Counter_Name\n0,k,A\n", "Counter_Value"),
        (b"hello", "not recognised"),
    ],
    ids=["columns", "encoding", "line ends", "names", "values", "unknown"],
)
def test_a_file_that_cannot_be_recognised_says_why(tmp_path, content, cause):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(TuiprofError, match=cause):
        load(path)


def test_every_real_amd_profile_opens_or_is_explained(shared):
    for path in sorted((shared / "amd").iterdir()):
        if path.name == "failed-run-empty":
            with pytest.raises(TuiprofError, match="no dispatches were recorded"):
                load(path)
        else:
            assert not notes(load(path), "unreadable-file"), path
