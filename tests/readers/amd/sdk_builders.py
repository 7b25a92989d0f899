"""Small files in the layouts of rocprofv3's JSON and of rocpd."""

import json
import sqlite3
from contextlib import closing

from tuiprof.model.samples import ARBITER_FIELDS, REASON_PREFIX, TYPE_PREFIX

FULL_MASK = 2**64 - 1
LOAD_BASE = 2**46
SECRET = "hunter2"
CPU = {"id": {"handle": 900}, "type": 1, "node_id": 0, "logical_node_id": 0, "name": "EPYC"}
GPU = {"id": {"handle": 901}, "type": 2, "node_id": 8, "logical_node_id": 4, "name": "gfx942", "cu_count": 304}
GPU |= {"wave_front_size": 64, "product_name": "AMD Instinct MI300X"}
COUNTERS = {2**63 + 1: "SQ_WAVES", 2: "GRBM_GUI_ACTIVE"}
WAVES, CYCLES = COUNTERS
KERNELS = {1: ("_Z4gemmv", "gemm()"), 2: ("_Z4copyv", "copy()")}


def dispatch(number, kernel=1, duration=1000):
    return {
        "correlation_id": {"internal": number + 50, "external": 0},
        "start_timestamp": 10_000 * number,
        "end_timestamp": 10_000 * number + duration,
        "dispatch_info": {
            "dispatch_id": number,
            "kernel_id": kernel,
            "agent_id": GPU["id"],
            "queue_id": {"handle": 1},
            "grid_size": {"x": 1024, "y": 2, "z": 1},
            "workgroup_size": {"x": 64, "y": 2, "z": 1},
            "group_segment_size": 512,
            "private_segment_size": 0,
        },
    }


def collection(launch, *readings):
    return {"dispatch_data": launch, "records": [{"counter_id": {"handle": c}, "value": v} for c, v in readings]}


def call(kind, operation, correlation=1, **more):
    times = {"start_timestamp": 100, "end_timestamp": 300, "correlation_id": {"internal": correlation}}
    return {"kind": kind, "operation": operation, "thread_id": 7, **times, **more}


def sample(text=0, dispatch_id=1, mask=FULL_MASK, kind=None, reason=None, bits=()):
    """Issued with a `kind`, stalled with a `reason`, and from a host trap with neither."""
    record = {"pc": {"code_object_id": 2, "code_object_offset": 4096 + 4 * text}, "hw_id": {"workgroup_id ": 0}}
    record |= {"exec_mask": mask, "dispatch_id": dispatch_id}
    if kind or reason:
        snapshot = {name: int(name in bits) for name in ARBITER_FIELDS}
        record |= {"wave_issued": int(not reason), "inst_type": TYPE_PREFIX + (kind or "NO_INST")}
        record["snapshot"] = {"stall_reason": REASON_PREFIX + (reason or "OTHER_WAIT"), **snapshot, "lck_err": 0}
    return {"record": record, "inst_index": text}


def process(pid=100, counter_collection=(), **buffer_records):
    symbols = [
        {"kernel_id": key, "code_object_id": 2, "kernel_name": f"{mangled}.kd", "formatted_kernel_name": name}
        | {"arch_vgpr_count": 128, "accum_vgpr_count": 4, "sgpr_count": 32}
        for key, (mangled, name) in KERNELS.items()
    ]
    return {
        "metadata": {"pid": pid, "command": ["train", f"--token={SECRET}"]},
        "agents": [CPU, GPU],
        "counters": [{"id": {"handle": handle}, "name": name} for handle, name in COUNTERS.items()],
        "strings": {
            "buffer_records": [
                {"kind": "HIP_RUNTIME_API", "operations": ["hipMalloc", "hipLaunchKernel"]},
                {"kind": "MEMORY_COPY", "operations": ["MEMORY_COPY_DEVICE_TO_HOST"]},
                {"kind": "MARKER_CORE_RANGE_API", "operations": ["roctxThreadRangeA"]},
            ],
            "marker_api": [{"key": 9, "value": 'step "1" ]}\\'}],
            "correlation_id": {"external": [{"key": 77, "value": "attention"}]},
            "pc_sample_instructions": ["s_waitcnt vmcnt(0)", "v_add_f32_e32 v0, v0, v1"],
            "pc_sample_comments": ["inner.h:3 -> gemm.cpp:10", ""],
        },
        "code_objects": [{"code_object_id": 2, "load_base": LOAD_BASE}],
        "kernel_symbols": symbols,
        "callback_records": {"counter_collection": list(counter_collection)},
        "buffer_records": buffer_records,
    }


def write_results(path, *processes, indent=None):
    separators = None if indent else (",", ":")
    path.write_text(json.dumps({"rocprofiler-sdk-tool": processes}, indent=indent, separators=separators))
    return path


def write_disassembly(folder, functions, pid=100):
    """`functions` maps a mangled name to its offset in the code object and its instructions."""
    symbols = [
        {
            "code_object_offset": offset - 4096,
            "instructions": [
                {"code_obj_offset": at - 4096, "comment": "", "name": text, "virtual_address": LOAD_BASE + at}
                for at, text in zip(range(offset, 2**20, 4), texts, strict=False)
            ],
            "name": name,
        }
        for name, (offset, texts) in functions.items()
    ]
    path = folder / f"{pid}_code_obj_info.json"
    path.write_text(json.dumps({"code_objects": [{"id": 2, "symbols": symbols}]}, indent=2))
    return path


_SIZES = " ".join(f"{size}_size_{axis}" for size in ("grid", "workgroup") for axis in "xyz")
_ROCPD = {
    "info_process": "pid command environment",
    "string": "string",
    "info_agent": "logical_index name product_name extdata",
    "info_kernel_symbol": "kernel_name display_name arch_vgpr_count accum_vgpr_count sgpr_count",
    "info_pmc": "name",
    "event": "category_id stack_id extdata",
    "kernel_dispatch": "pid agent_id kernel_id dispatch_id queue_id start end private_segment_size "
    f"group_segment_size {_SIZES} region_name_id event_id",
    "pmc_event": "event_id sample_id pmc_id value",
    "region": "tid start end name_id event_id",
    "track": "tid",
    "sample": "track_id timestamp event_id",
    "memory_copy": "tid start end name_id dst_agent_id src_agent_id size event_id",
    "gpu_pc_sample": "event_id dispatch_id exec_mask code_object_id code_object_offset wave_issued inst_type "
    "stall_reason",
    "disassembly_data": "code_object_id code_object_offset instruction comment",
    "info_blob_field": "schema_id name offset size",
    "blob_event": "event_id schema_id blob",
}


def dispatch_row(number, **changes):
    sizes = dict(zip(_SIZES.split(), (1024, 2, 1, 64, 2, 1), strict=True))
    times = {"start": 10_000 * number, "end": 10_000 * number + 1000}
    ids = {"dispatch_id": number, "event_id": number, "agent_id": 8, "kernel_id": 1, "queue_id": 1}
    return ids | times | sizes | {"group_segment_size": 512} | changes


def insert(database, table, rows):
    for row in rows:
        columns = ", ".join(f'"{name}"' for name in row)
        database.execute(f'INSERT INTO "{table}" ({columns}) VALUES ({", ".join("?" * len(row))})', [*row.values()])


def write_rocpd(path, pid=100, uuid="_0a_1b", **tables):
    """Adds one process to the database. Each keyword gives the rows of a table."""
    agents = [
        {"id": one["node_id"], "logical_index": one["logical_node_id"], "name": one["name"], "extdata": json.dumps(one)}
        for one in (CPU, GPU)
    ]
    tables = {
        "info_process": [{"pid": pid, "command": SECRET, "environment": json.dumps({"TOKEN": SECRET})}],
        "info_agent": agents,
        "info_kernel_symbol": [
            {"id": key, "display_name": name, "sgpr_count": 32} for key, (_, name) in KERNELS.items()
        ],
        "info_pmc": [{"id": 1, "name": "SQ_WAVES"}, {"id": 2, "name": "GRBM_GUI_ACTIVE"}],
    } | tables
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("PRAGMA page_size = 512; PRAGMA synchronous = OFF; BEGIN")
        for table, columns in _ROCPD.items():
            names = ", ".join(f'"{name}"' for name in columns.split())
            database.execute(f'CREATE TABLE "rocpd_{table}{uuid}" (id INTEGER PRIMARY KEY, {names})')
            insert(database, f"rocpd_{table}{uuid}", tables.get(table, ()))
    return path
