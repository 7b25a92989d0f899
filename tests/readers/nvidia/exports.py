"""Small made-up exports, laid out as NVIDIA's profilers write them."""

import sqlite3
from contextlib import closing

LEAD = (
    "ID", "Process ID", "Process Name", "Host Name", "Kernel Name", "Context", "Stream", "Block Size", "Grid Size",
    "Device", "CC",
)  # fmt: skip
RULE_COLUMNS = ("Rule Name", "Rule Type", "Rule Description", "Estimated Speedup Type", "Estimated Speedup")
SOL, MEMORY = "GPU Speed Of Light Throughput", "Memory Workload Analysis"
SCALE = "scale(float *, int)"


def quoted(*rows):
    """None is a cell that ncu leaves bare, at the end of a row."""
    return "".join(",".join("" if cell is None else f'"{cell}"' for cell in row) + "\n" for row in rows)


def launch(id, kernel=SCALE, pid=70):
    return (id, pid, "app", "127.0.0.1", kernel, 1, 7, "(32, 4, 1)", "(10, 2, 1)", 0, "9.0")


def details(*rows):
    return quoted((*LEAD, "Section Name", "Metric Name", "Metric Unit", "Metric Value", *RULE_COLUMNS), *rows)


def metric(id, section, name, unit, value, **more):
    return (*launch(id, **more), section, name, unit, value, None)


def rule(id, name, kind, text, reach="", speedup=""):
    return (*launch(id), "Occupancy", "", "", "", name, kind, text, reach, speedup)


DETAILS = "==PROF== Connected to process 70 (/opt/app)\n" + details(
    metric(0, SOL, "Duration", "us", "1,250.50"),
    metric(0, SOL, "Memory Throughput", "%", "81.25"),
    metric(0, MEMORY, "Memory Throughput", "Gbyte/s", "900.50"),
    metric(0, "Launch Statistics", "Function Cache Configuration", "", "CachePreferNone"),
    rule(0, "TheoreticalOccupancy", "OPT", "Few warps fit. Use fewer registers, or less memory.", "global", "41.88"),
    metric(1, SOL, "Duration", "ms", "2.25"),
    metric(1, SOL, "Memory Throughput", "%", "90.75"),
    metric(1, MEMORY, "Memory Throughput", "Tbyte/s", "1.25"),
)

RAW_NAMES = (
    "device__attribute_display_name", "dram__bytes_read.sum", "launch__registers_per_thread",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed", "gpu__time_duration.sum",
)  # fmt: skip
RAW = quoted(
    (*LEAD, *RAW_NAMES),
    (*[""] * len(LEAD), "", "Mbyte", "register/thread", "%", "us"),
    (*launch(0), "NVIDIA H100", "2.500000", "36", "9.25", "6.944000"),
    (*launch(1, "reduce"), "NVIDIA H100", "1,024.50", "128", "75.5", "1,000.25"),
)

COUNTS = ("# Samples", "Instructions Executed", "stall_long_sb", "stall_selected", "stall_long_sb (Not Issued)")


def sass(kernel="scale", base=0x7F0000001000):
    return quoted(
        ("Kernel Name", kernel, None),
        ("Address", "Source", *COUNTS),
        (hex(base), "      LDG.E R0, desc[UR4][R2.64]", 3, 64, 1, 2, 1),
        (hex(base + 16), "      FMUL R0, R0, 2", 50, 64, 45, 1, 40),
        (hex(base + 32), f"@!P0  BRA {hex(base)}", 0, 64, 0, 0, 0),
    )


def source_block(file, *rows):
    return quoted(
        ("File Path", file), ("Function Name", "scale"), ("Line No", "Source", "Address", "Source", *COUNTS), *rows
    )


_LOAD = ("", "", "0x7f0000001010", "      LDG.E R0, [R2.64]", 30, 64, 28, 2, 20)
CUDA_AND_SASS = source_block(
    "/src/scale.cu",
    (4, 'extern "C" __global__ void scale(float *a, int n) {', "-", "-", 2, 64, 0, 2, 0),
    ("", "", "0x7f0000001000", "      S2R R2, SR_TID.X", 2, 64, 0, 2, 0),
    ("", "", "...", "...", "-", "-", "-", "-", "-"),
    (5, '  a[i] = load(a + i); puts("a","b);', "-", "-", 30, 64, 28, 2, 20),
    _LOAD,
) + source_block("/src/load.cuh", (9, "  return *p;", "-", "-", 30, 64, 28, 2, 20), _LOAD)

NSYS_TRACE = """\
Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),DymSMem (MB),Bytes (MB),\
Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,GreenCtx,Strm,Name
1000,608,11,,,,,,,,,,0.000,6.579,Pageable,Device,NVIDIA A100 (1),1,,7,[CUDA memcpy Host-to-Device]
2000,1500,12,10,2,1,32,4,1,40,0.001,0.032,,,,,NVIDIA A100 (1),1,,7,"scale(float *, int)"
4000,2500,13,1,1,1,64,1,1,16,0.000,0.000,,,,,NVIDIA A100 (1),1,,7,"reduce<float, 4>"
"""

NSYS_SUMMARY = """\
Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Min (ns),Max (ns),StdDev (ns),Name
62.5,2500,1,2500.0,2500.0,2500,2500,0.0,"reduce<float, 4>"
37.5,1500,1,1500.0,1500.0,1500,1500,0.0,"scale(float *, int)"
"""

NVPROF = """\
==15== NVPROF is profiling process 15, command: ./app -i a.txt,b.txt
==15== Profiling result:
"Start","Duration","Grid X","Grid Y","Grid Z","Block X","Block Y","Block Z","Registers Per Thread","Static SMem",\
"Dynamic SMem","Size","Throughput","Device","Context","Stream","Name"
ms,us,,,,,,,,KB,B,KB,MB/s,,,,
579.959810,77.892000,,,,,,,,,,48.000000,601.794792,"Tesla K40c (0)","1","7","[CUDA memcpy HtoD]"
580.210799,13.473000,1,10,1,16,8,1,46,0.500000,16,,,"Tesla K40c (0)","1","7","scale(float *, int) [117]"
580.310799,20.000000,1,10,1,16,8,1,46,0.500000,16,,,"Tesla K40c (0)","1","7","scale(float *, int) [123]"
"""

PROCESS = 70 << 24
_STRINGS = {1: SCALE, 2: "cudaLaunchKernel_v7000", 3: "step"}


def nsys_kernel(start, end, correlation, process=PROCESS):
    shape = {"gridX": 10, "gridY": 2, "gridZ": 1, "blockX": 32, "blockY": 4, "blockZ": 1}
    place = {"deviceId": 0, "streamId": 7, "correlationId": correlation, "globalPid": process}
    return {"start": start, "end": end, **place, "demangledName": 1, "registersPerThread": 40, **shape}


def write_nsys(path, **tables):
    """Each table is a list of rows. A short name such as KERNEL stands for its CUPTI table."""
    path.unlink(missing_ok=True)
    tables["StringIds"] = [{"id": id, "value": text} for id, text in _STRINGS.items()]
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA page_size = 512")
        database.execute("PRAGMA synchronous = OFF")
        for name, rows in tables.items():
            table = f"CUPTI_ACTIVITY_KIND_{name}" if name in ("KERNEL", "MEMCPY", "RUNTIME", "GRAPH_TRACE") else name
            database.execute(f"CREATE TABLE {table} ({', '.join(rows[0])})")
            marks = ", ".join("?" * len(rows[0]))
            database.executemany(f"INSERT INTO {table} VALUES ({marks})", [tuple(row.values()) for row in rows])
    return path
