import pytest

from tests.readers.amd.sdk_builders import FULL_MASK
from tuiprof.analysis.samples.hotspots import GROUPINGS

HEADER = "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id"
STOCHASTIC = ",Wave_Issued_Instruction,Instruction_Type,Stall_Reason,Wave_Count"


@pytest.fixture
def profile(tmp_path):
    issued = f'1,{FULL_MASK},1,"v_add_f32_e32 v0, v0, v1","/build/k.hip:1",1,1,"VALU","OTHER_WAIT",4\n'
    stalled = f'1,{FULL_MASK},1,"s_waitcnt vmcnt(0)","/build/k.hip:2",1,0,"NO_INST","WAITCNT",4\n'
    path = tmp_path / "1_pc_sampling_stochastic.csv"
    path.write_text(f"{HEADER}{STOCHASTIC}\n{issued * 10}{stalled * 30}")
    return path


@pytest.mark.parametrize("by", [by for by in GROUPINGS if by != "loop"])
def test_every_view_prints_its_counts(run, profile, by):
    result = run("hotspots", profile, "--by", by)
    assert result.exit_code == 0
    assert {"30", "40"} & set(result.stdout.split())


def test_fillers_are_no_stalls(rows, profile):
    assert [(row["stall_reason"], row["samples"]) for row in rows("hotspots", profile, "--by", "stall")] == [
        ("WAITCNT", 30)
    ]


def test_marks_are_explained_apart_from_the_table(run, profile):
    result = run("hotspots", profile)
    assert "~25.0%" in result.stdout
    assert all(words in result.stderr for words in ("fewer than 30 samples", "memory (WAITCNT)", "No addresses"))


def test_host_trap_tables_have_no_stall_columns(run, tmp_path):
    (tmp_path / "1_pc_sampling_host_trap.csv").write_text(f'{HEADER}\n1,15,1,"s_nop 0","",1\n')
    result = run("hotspots", tmp_path)
    assert "s_nop 0" in result.stdout
    assert "stall" not in result.stdout.lower()
    assert "skid" in result.stderr


def test_source_map(run, rows, profile, tmp_path):
    (tmp_path / "k.hip").write_text("add();\nwait();\n")
    assert "--source-map" in run("hotspots", profile, "--by", "line").stderr
    mapped = rows("hotspots", profile, "--by", "line", "--source-map", f"/build={tmp_path}")
    assert [row["code"] for row in mapped] == ["wait();", "add();"]


@pytest.mark.parametrize(
    "text", ["v_add_f32\n", "\ufeff# ours\r\n\r\n  V_ADD_F32_e64  # since 3.0\r\n", '"v_add_f32",1']
)
def test_unsupported_opcodes_come_first(run, rows, profile, tmp_path, text):
    (tmp_path / "known.txt").write_text(text)
    words = ("hotspots", profile, "--by", "opcode", "--supported", tmp_path / "known.txt")
    assert [(row["opcode"], row["supported"]) for row in rows(*words)] == [
        ("s_waitcnt", False),
        ("v_add_f32_e32", True),
    ]
    assert "Not supported: 1 of 2 opcodes.\nOnly sampled instructions" in run(*words).stderr
    assert rows(*words[:2], *words[4:]) == rows(*words)


@pytest.mark.parametrize(
    ("content", "by", "cause"),
    [(None, "opcode", "no such file"), ("# none", "opcode", "lists no opcodes"), ("s_nop", "line", "--by opcode")],
)
def test_a_bad_list_is_refused_with_its_cause(run, profile, tmp_path, content, by, cause):
    if content:
        (tmp_path / "known.txt").write_text(content)
    result = run("hotspots", profile, "--by", by, "--supported", tmp_path / "known.txt")
    assert (result.exit_code, cause in result.stderr) == (2, True)
