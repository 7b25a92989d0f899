import gzip

import pytest

from tuiprof.model.samples import REASON_PREFIX, TYPE_PREFIX
from tuiprof.readers.probe import Probe
from tuiprof.readers.sampling.pc_csv import FORMAT

HOST_TRAP = '"Sample_Timestamp","Exec_Mask","Dispatch_Id","Instruction","Instruction_Comment","Correlation_Id"'
STOCHASTIC = HOST_TRAP + ',"Wave_Issued_Instruction","Instruction_Type","Stall_Reason","Wave_Count"'


def row(instruction="s_nop 0", comment="", mask=2**64 - 1, dispatch=1):
    return f'1000,{mask},{dispatch},"{instruction}","{comment}",1'


def verdict(issued, kind, reason):
    return f',{issued},"{TYPE_PREFIX}{kind}","{REASON_PREFIX}{reason}",4'


@pytest.fixture
def read(tmp_path):
    def recording(*lines, pack=bytes):
        path = tmp_path / "samples.csv"
        path.write_bytes(pack("\n".join([*lines, ""]).encode()))
        return FORMAT.read(Probe(path))

    return recording


def test_equal_samples_are_counted_with_all_their_lanes(read):
    samples = read(HOST_TRAP, row(), row(mask=2**63 + 1), row(mask=0)).samples
    assert samples.select("method", "samples", "active_lanes", "source").rows() == [("host-trap", 3, 66, None)]


def test_fillers_go_and_everything_else_stays(read):
    verdicts = [(1, "VALU", "OTHER_WAIT"), (0, "NO_INST", "WAITCNT"), (1, "NO_INST", "NONE"), (0, "LDS", "NEW_REASON")]
    samples = read(STOCHASTIC, *(row() + verdict(*one) for one in verdicts)).samples
    assert set(samples.select("issued", "instruction_type", "stall_reason").rows()) == {
        (True, "VALU", None),
        (False, None, "WAITCNT"),
        (True, "NO_INST", None),
        (False, "LDS", "NEW_REASON"),
    }


@pytest.mark.parametrize("comment", ["Unrecognized code object id, physical virtual address of PC:140", " "])
def test_unknowns_are_missing(read, comment):
    samples = read(HOST_TRAP, row("", comment, dispatch=0)).samples
    assert samples.select("dispatch_id", "instruction", "source", "samples").rows() == [(None, None, None, 1)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("comment", ['/my "x"/a.cpp:1', '/5" disk/a.cpp:1', '/a "b, c"/a.cpp:1'])
@pytest.mark.parametrize(("header", "rest"), [(HOST_TRAP, ""), (STOCHASTIC, verdict(0, "NO_INST", "WAITCNT"))])
def test_inner_quotes_survive_escaped_or_not(read, header, rest, comment, pack):
    texts = (comment, comment.replace('"', '""'), comment)
    recording = read(header, *(row("v_mov v0, v1", text) + rest for text in texts), pack=pack)
    assert recording.samples.select("instruction", "source", "samples").rows() == [("v_mov v0, v1", comment, 3)]
    assert not recording.diagnostics


def test_a_rounded_mask_gives_no_lanes(read):
    recording = read(HOST_TRAP, row(mask="1.84467E+19"))
    assert "active_lanes" not in recording.samples
    assert "rounded" in recording.diagnostics[0].message
