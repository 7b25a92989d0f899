import json

import pytest

from tuiprof.readers.formats import recognise
from tuiprof.readers.probe import Probe

HEADER = "ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, Stall, Idle"
SAMPLED = [*HEADER.split(", "), "PC_Issued", "PC_Stalled", "Stall_Reasons"]
STATS = """\
"CodeObj","Vaddr","Instruction","Hitcount","Latency","Stall","Idle","Source"
1,64,"; _Z1av",0,0,0,0,"a()"
1,64,"s_load_dword s3, s[0:1], 0x0",4,40,30,2,"/x"y/a.cpp:1"
1,128,"; blit",0,0,0,0,""
1,128,"s_nop 0",0,0,0,0,""
2,8,"s_endpgm",1,4,0,0,""
"""


def read(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return recognise(Probe(path)).read(Probe(path))


@pytest.fixture
def code(tmp_path):
    return tmp_path / "ui_output_agent_26423_dispatch_7" / "code.json"


def entry(text, address, *more, hits=0):
    return [text, 0, 1, "", 1, address, hits, 4 * hits, 0, 0, *more]


def test_labels_name_the_kernel_and_the_file_name_the_dispatch(tmp_path):
    samples = read(tmp_path / "stats_ui_output_agent_26423_dispatch_7.csv", STATS).samples
    assert samples.select("dispatch_id", "kernel", "address", "source", "hits", "latency_cycles").rows() == [
        (7, "a()", 64, '/x"y/a.cpp:1', 4, 40),
        (7, "blit", 128, None, 0, 0),
        (7, None, 8, None, 1, 4),
    ]


def test_a_trace_of_nothing_is_empty(tmp_path, code):
    assert read(tmp_path / "stats_x.csv", STATS.splitlines(keepends=True)[0]).samples.is_empty()
    assert read(code, json.dumps({"code": None, "header": HEADER})).samples.is_empty()


def test_the_viewer_lists_a_trace_in_the_order_of_execution(code):
    entries = [entry("; a", 0), entry("s_call", 0, hits=1), entry("; b", 64), entry("s_setpc", 64), entry("s_end", 4)]
    samples = read(code, json.dumps({"code": entries, "header": HEADER})).samples
    assert samples.select("kernel", "instruction", "latency_cycles", "dispatch_id", "method").rows() == [
        ("a", "s_call", 4, 7, "thread-trace"),
        ("a", "s_end", 0, 7, "thread-trace"),
        ("b", "s_setpc", 0, 7, "thread-trace"),
    ]


def test_the_viewers_sample_totals_become_rows(code):
    reasons = [0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 2]
    entries = [entry("s_waitcnt", 0, 3, 8, reasons), entry("s_endpgm", 4, 0, 0, [0] * 10)]
    samples = read(code, json.dumps({"code": entries, "header": SAMPLED}, indent=4)).samples
    assert samples.select("address", "issued", "stall_reason", "samples").rows() == [
        (0, True, None, 3),
        (0, False, "WAITCNT", 5),
        (0, False, "UNKNOWN_10", 2),
        (0, False, None, 1),
        (4, None, None, 0),
    ]


def test_samples_without_any_reason_are_from_a_host_trap(code):
    samples = read(code, json.dumps({"code": [entry("s_nop", 0, 3, 1, [0] * 10)], "header": SAMPLED})).samples
    assert samples.select("method", "samples").rows() == [("host-trap", 4)]


def test_a_cut_file_gives_its_complete_entries(code):
    text = json.dumps({"code": [entry("s_nop", 0, 3, 1, [0, 1]), entry("s_nop", 4, 3, 1, [0, 1])]})
    recording = read(code, text[:-3])
    assert recording.samples["samples"].sum() == 4
    assert [one.rule for one in recording.diagnostics] == ["truncated-file"]
