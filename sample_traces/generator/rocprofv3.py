"""Rows and files in rocprofv3's CSV layout."""

from __future__ import annotations

import csv
import gzip
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from sample_traces.generator.kernels import COMPUTE_UNITS, DIES, ENGINES, LANES, Kernel

Row = Mapping[str, object]

PID = 4200
MI300X: Row = {
    "Node_Id": 1, "Logical_Node_Id": 1, "Agent_Type": "GPU", "Cpu_Cores_Count": 0, "Simd_Count": 4 * COMPUTE_UNITS,
    "Max_Waves_Per_Simd": 8, "Lds_Size_In_Kb": 64, "Wave_Front_Size": LANES, "Num_Xcc": DIES, "Cu_Count": COMPUTE_UNITS,
    "Array_Count": ENGINES, "Num_Shader_Banks": ENGINES, "Simd_Per_Cu": 4, "Gfx_Target_Version": 90402,
    "Vendor_Id": 4098, "Device_Id": 29857, "Max_Engine_Clk_Fcompute": 2100, "Max_Waves_Per_Cu": 32, "Name": "gfx942",
    "Vendor_Name": "AMD", "Product_Name": "AMD Instinct MI300X", "Model_Name": "ip discovery",
}  # fmt: skip


def times(start: int, end: int) -> Row:
    return {"Start_Timestamp": start, "End_Timestamp": end}


def trace_row(kernel: Kernel, id: int, start: int, end: int) -> Row:
    shape = {"Workgroup_Size": 256, "Grid_Size": kernel.waves * LANES}
    axes = {f"{size}_{axis}": count if axis == "X" else 1 for size, count in shape.items() for axis in "XYZ"}
    return {"Kind": "KERNEL_DISPATCH", **_launch(kernel, id), **times(start, end), **axes}


def counter_rows(kernel: Kernel, id: int, start: int, end: int, counters: Mapping[str, int]) -> list[Row]:
    launch = {**_launch(kernel, id), "Process_Id": PID, "Grid_Size": kernel.waves * LANES, "Workgroup_Size": 256}
    return [{**launch, "Counter_Name": name, "Counter_Value": n, **times(start, end)} for name, n in counters.items()]


def call_row(domain: str, function: str, id: int, start: int, end: int) -> Row:
    caller = {"Process_Id": PID, "Thread_Id": PID, "Correlation_Id": id}
    return {"Domain": domain, "Function": function, **caller, **times(start, end)}


def copy_row(to_device: bool, id: int, start: int, end: int) -> Row:
    direction = "HOST_TO_DEVICE" if to_device else "DEVICE_TO_HOST"
    agents = {"Source_Agent_Id": f"Agent {int(not to_device)}", "Destination_Agent_Id": f"Agent {int(to_device)}"}
    kind = {"Kind": "MEMORY_COPY", "Direction": f"MEMORY_COPY_{direction}"}
    return {**kind, **agents, "Correlation_Id": id, **times(start, end)}


def write(path: Path, rows: Sequence[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    data = text.getvalue().encode()
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def _launch(kernel: Kernel, id: int) -> Row:
    return {
        "Agent_Id": "Agent 1", "Queue_Id": 1, "Thread_Id": PID, "Dispatch_Id": id, "Kernel_Name": kernel.name,
        "Correlation_Id": id, "LDS_Block_Size": kernel.lds_bytes, "Scratch_Size": kernel.scratch_bytes,
        "VGPR_Count": kernel.vgprs, "Accum_VGPR_Count": 0, "SGPR_Count": 32,
    }  # fmt: skip
