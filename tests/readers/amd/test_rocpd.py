import gzip
import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.readers.amd.builders import load, values
from tests.readers.amd.sdk_builders import FULL_MASK, SECRET, dispatch_row, insert, write_rocpd
from tuiprof.model.errors import TuiprofError
from tuiprof.model.samples import ISSUE_BIT
from tuiprof.readers.amd.rocpd import FORMAT
from tuiprof.readers.probe import Probe


@pytest.fixture
def path(tmp_path):
    return tmp_path / "100_results.db"


def readings(*triples):
    return [{"event_id": event, "pmc_id": counter, "value": value} for event, counter, value in triples]


@pytest.mark.parametrize("packed", [False, True])
def test_dispatches_get_their_kernel_shape_and_logical_gpu(path, packed):
    write_rocpd(path, kernel_dispatch=[dispatch_row(1)], event=[{"id": 1, "stack_id": 51}])
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    before, profile = path.read_bytes(), load(path)
    assert values(profile.dispatches, "kernel", "gpu", "duration_ns", "grid_size", "sgprs", "correlation_id") == [
        ("gemm()", 4, 1000, 2048, 32, 51)
    ]
    assert [(device.gpu, device.spec("cu_per_gpu")) for device in profile.devices] == [(4, 304)]
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_counter_instances_are_summed_without_the_streamed_ones(path):
    streamed = {"event_id": 1, "pmc_id": 1, "value": 100, "sample_id": 1}
    counters = [*readings((1, 1, 3), (1, 1, 4), (1, 2, None), (1, 2, 5), (3, 2, 9)), streamed]
    write_rocpd(path, kernel_dispatch=map(dispatch_row, (1, 2, 3)), pmc_event=counters)
    assert values(load(path).dispatches, "SQ_WAVES", "GRBM_GUI_ACTIVE") == [(7, None), (None, None), (None, 9)]


def test_orphaned_rows_are_reported(path):
    write_rocpd(path, kernel_dispatch=[dispatch_row(1, kernel_id=99)], pmc_event=readings((5, 1, 3)))
    profile = load(path)
    assert values(profile.dispatches, "duration_ns") == [(1000,)]
    messages = " ".join(one.message for one in profile.diagnostics)
    assert "1 dispatch" in messages
    assert "1 counter reading" in messages


def test_calls_copies_and_markers_are_events(path):
    texts = ("HIP_RUNTIME_API_EXT", "hipMalloc", "MARKER_CORE_RANGE_API", "roctxThreadRangeA", "MEMORY_COPY_H2D")
    write_rocpd(
        path,
        string=[{"string": text} for text in texts],
        event=[{"category_id": 1}, *({"category_id": 3, "extdata": f'{{"message":"{m}"}}'} for m in ("step", "now"))],
        region=[
            {"start": 1, "end": 2, "name_id": 2, "event_id": 1},
            {"start": 1, "end": 3, "name_id": 4, "event_id": 2},
        ],
        sample=[{"timestamp": 4, "event_id": 3}],
        memory_copy=[{"start": 1, "end": 5, "name_id": 5, "src_agent_id": 0, "dst_agent_id": 8, "size": 64}],
    )
    assert values(load(path).events.sort("end_ns"), "category", "name", "gpu", "bytes") == [
        ("api", "hipMalloc", None, None),
        ("marker", "step", None, None),
        ("marker", "now", None, None),
        ("copy", "MEMORY_COPY_H2D", 4, 64),
    ]


def test_merged_processes_are_ranks_with_their_own_counters(path):
    for uuid, pid, waves in (("_a", 5, 1), ("_b", 6, 2), ("_c", 6, 3)):
        write_rocpd(path, pid, uuid, kernel_dispatch=[dispatch_row(1)], pmc_event=readings((1, 1, waves)))
    profile = load(path)
    assert values(profile.dispatches, "rank", "SQ_WAVES") == [("5", 1), ("6", 2), ("6.2", 3)]
    assert [device.rank for device in profile.devices] == ["5", "6", "6.2"]


def test_samples_have_named_codes_and_arbiter_bits(path):
    place = {"code_object_id": 2, "code_object_offset": 4096}
    taken = place | {"dispatch_id": 1, "exec_mask": str(FULL_MASK)}
    write_rocpd(
        path,
        gpu_pc_sample=[
            taken | {"event_id": 1, "wave_issued": 1, "inst_type": 1, "stall_reason": 8},
            taken | {"event_id": 2, "wave_issued": 0, "inst_type": 15, "stall_reason": 42},
        ],
        disassembly_data=[place | {"instruction": "v_add_f32", "comment": "a.cpp:1"}],
        info_blob_field=[{"schema_id": 1, "name": "arb_state_issue_valu", "offset": 1, "size": 1}],
        blob_event=[{"event_id": 1, "schema_id": 1, "blob": b"\0\1"}, {"event_id": 2, "schema_id": 1, "blob": b"\1\0"}],
    )
    samples = load(path).samples.sort("issued")
    assert values(samples, "instruction", "instruction_type", "stall_reason", "arbiter", "active_lanes") == [
        ("v_add_f32", None, "UNKNOWN_42", 0, 64),
        ("v_add_f32", "VALU", None, ISSUE_BIT["valu"], 64),
    ]


def test_samples_without_text_say_how_to_record_it(path):
    profile = load(write_rocpd(path, gpu_pc_sample=[{"dispatch_id": 1, "code_object_offset": 8}]))
    assert values(profile.samples, "method", "address", "active_lanes") == [("host-trap", 8, None)]
    assert "--complete-isa-decode" in profile.diagnostics[0].message


def test_an_unmerged_write_ahead_log_is_reported(path):
    write_rocpd(path, kernel_dispatch=[dispatch_row(1)])
    path.with_name(f"{path.name}-wal").write_bytes(b"pages")
    assert [one.rule for one in load(path).diagnostics] == ["truncated-file"]


def test_the_environment_reaches_no_output(path, run):
    write_rocpd(path, kernel_dispatch=[dispatch_row(1)])
    for command in ("info", "dispatches", "warnings"):
        result = run(command, path, "--format", "json")
        assert result.exit_code == 0
        assert SECRET not in result.output


def test_counters_on_the_real_schema(shared, path):
    shutil.copyfile(next((shared / "amd/rocpd-small").glob("*.db")), path)
    with closing(sqlite3.connect(path)) as database, database:
        [(uuid,)] = database.execute("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
        insert(database, f"rocpd_info_pmc{uuid}", [{"id": 1, "nid": 0, "pid": 0, "name": "SQ_WAVES", "symbol": ""}])
        insert(database, f"rocpd_pmc_event{uuid}", readings(*((n % 5 + 1, 1, n) for n in range(10))))
        expected = database.execute(
            "SELECT dispatch_id, kernel_name, grid_size, duration, value FROM counters_collection ORDER BY 1"
        ).fetchall()
    assert len(expected) == 5
    assert values(load(path).dispatches, "dispatch_id", "kernel", "grid_size", "duration_ns", "SQ_WAVES") == expected


def test_an_rpd_trace_is_not_taken_for_rocpd(tmp_path):
    path = tmp_path / "trace.rpd"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("""
            CREATE TABLE rocpd_string (id, string);
            INSERT INTO rocpd_string VALUES (1, 'gemm'), (2, 'KernelExecution'), (3, 'CopyHostToDevice'), (4, 'hipX');
            CREATE TABLE rocpd_op (id, gpuId, queueId, start, end, description_id, opType_id);
            INSERT INTO rocpd_op VALUES (1, 2, 0, 10, 30, 1, 2), (2, 2, 0, 40, 45, 0, 3);
            CREATE TABLE rocpd_api (id, pid, tid, start, end, apiName_id, args_id);
            INSERT INTO rocpd_api VALUES (7, 100, 100, 1, 2, 4, 0);
            CREATE TABLE rocpd_api_ops (api_id, op_id);
            INSERT INTO rocpd_api_ops VALUES (7, 1);
        """)
    profile = load(path)
    assert values(profile.dispatches, "rank", "kernel", "duration_ns", "correlation_id") == [("100", "gemm", 20, 7)]
    assert values(profile.events, "category", "name") == [("copy", "CopyHostToDevice"), ("api", "hipX")]


@pytest.mark.parametrize(
    ("table", "advice"), [("compute_workload", "workload folder"), ("rocpd_info_node_1", "rocpd convert")]
)
def test_other_databases_are_explained(path, table, advice):
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"CREATE TABLE {table} (id)")
    with pytest.raises(TuiprofError, match=advice):
        load(path)


@given(st.data())
def test_damage_gives_a_result_or_a_clear_error(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("damaged") / "results.db"
    samples = [{"dispatch_id": 1, "wave_issued": 0, "stall_reason": 3}]
    write_rocpd(path, kernel_dispatch=[dispatch_row(1)], pmc_event=readings((1, 1, 3)), gpu_pc_sample=samples)
    content = bytearray(path.read_bytes())
    places = st.sampled_from([place for place, byte in enumerate(content) if byte])
    for place, byte in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=4)):
        content[place] = byte
    path.write_bytes(content[: data.draw(st.none() | places)])
    try:
        assert all(one.dispatches.height <= 1 for one in FORMAT.read(Probe(path)).passes)
    except TuiprofError as error:
        assert error.path == path
