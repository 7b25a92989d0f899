"""Small files in the CSV layouts of AMD's profilers."""

import csv
import gzip
import io

from tuiprof.ingest.load import load_with_results

GEMM, COPY = "void gemm<float, 2>(float*, int)", "copy(int*, int)"
GUID = "0000ddb5-8903-7903-b269-cd8d3745bb8a"
T0 = 10**15


def write(path, rows):
    """Quotes text as rocprofv3 does, and packs a file called .gz."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = text.getvalue().encode()
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
    return path


def times(id, duration=1000):
    return {"Start_Timestamp": T0 + id * 10**6, "End_Timestamp": T0 + id * 10**6 + duration}


def traced(id, kernel=GEMM, duration=1000, agent="Agent 2", **more):
    shape = {f"Workgroup_Size_{axis}": n for axis, n in zip("XYZ", (64, 2, 1), strict=True)}
    shape |= {f"Grid_Size_{axis}": n for axis, n in zip("XYZ", (1024, 2, 1), strict=True)}
    about = {"Kind": "KERNEL_DISPATCH", "Agent_Id": agent, "Queue_Id": 1, "Dispatch_Id": id, "Kernel_Name": kernel}
    return more | about | {"Correlation_Id": id} | times(id, duration) | {"LDS_Block_Size": 512} | shape


def counted(id, kernel=GEMM, duration=1000, grid=2048, agent="Agent 2", pid=100, **counters):
    """The rows of counter_collection.csv for one dispatch."""
    about = {"Dispatch_Id": id, "Agent_Id": agent, "Process_Id": pid, "Grid_Size": grid, "Kernel_Id": 7}
    about |= {"Kernel_Name": kernel, "Workgroup_Size": 128, "LDS_Block_Size": 512}
    return [about | {"Counter_Name": n, "Counter_Value": v} | times(id, duration) for n, v in counters.items()]


def result(id, kernel=GEMM, duration=1000, grid=2048, **counters):
    """The rows of a workload's long results for one dispatch."""
    about = {"GPU_ID": 2, "GUID": GUID, "Dispatch_ID": id, "Grid_Size": grid, "Workgroup_Size": 128}
    about |= {"Kernel_Name": kernel, **times(id, duration), "Kernel_ID": 0}
    return [about | {"Counter_Name": name, "Counter_Value": value} for name, value in counters.items()]


def call(id, function="hipMalloc", domain="HIP_RUNTIME_API", pid=100):
    return {"Domain": domain, "Function": function, "Process_Id": pid, "Thread_Id": 7, "Correlation_Id": id} | times(id)


def copy(id, direction="HOST_TO_DEVICE", origin="Agent 0", destination="Agent 2"):
    agents = {"Source_Agent_Id": origin, "Destination_Agent_Id": destination}
    return {"Kind": "MEMORY_COPY", "Direction": f"MEMORY_COPY_{direction}", **agents, "Correlation_Id": id} | times(id)


def agent(logical, node, name="gfx942", cus=304):
    return {"Node_Id": node, "Logical_Node_Id": logical, "Cu_Count": cus, "Name": name}


def stats(name=GEMM, calls=4, total=8000):
    return {"Name": name, "Calls": calls, "TotalDurationNs": total, "Percentage": 100.0, "MinNs": 1, "MaxNs": 3000}


def write_native(folder, name="pmc_perf_0", pid=100, counter="SQ_WAVES"):
    readings = [(1, 3.0), (2, 5.0), (1, 4.0)]
    rows = [{"dispatch_id": id, "counter_name": counter, "counter_value": value} for id, value in readings]
    launches = [{"dispatch_id": id, "kernel_id": 9, "gpu_id": 2, "grid_size": 64} | times(id) for id in (1, 2)]
    write(folder / f"dispatch_{name}_{pid}.csv.gz", [{k.lower(): v for k, v in row.items()} for row in launches])
    write(folder / f"kernel_symbols_{name}_{pid}.csv.gz", [{"kernel_id": 9, "kernel_name": GEMM, "arch_vgpr": 32}])
    return write(folder / f"counters_{name}_{pid}.csv.gz", rows)


def load(*paths):
    return load_with_results(paths, use_cache=False)[0]


def values(frame, *names):
    return frame.collect()[list(names)].rows()


def notes(profile, rule=None):
    return [one for one in profile.diagnostics if one.rule == rule or (not rule and one.severity != "info")]


def skipped(profile):
    return {file.path.rpartition("/")[2]: file.note for file in profile.files if not file.used}
