"""Where each made-up kernel spends its samples."""

from __future__ import annotations

import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sample_traces.generator.kernels import LANES, Kernel

SOURCE = Path(__file__).with_name("solver.hip")
_NANOSECONDS_A_SAMPLE = 6000
_LOSES, _BLOCKED, _WAITS, _BARRIER = "ARBITER_NOT_WIN", "ARBITER_WIN_EX_STALL", "WAITCNT", "BARRIER_WAIT"


class Spot(NamedTuple):
    code: str  # a part of its source line; an inlined one is followed by " -> " and a part of its caller's
    instruction: str
    type: str
    issued: int  # these two are weights
    stalled: int
    reason: str


_SPOTS = {
    "gemm_tile": [
        Spot("stage_tiles", "global_load_dwordx4 v[8:11], v[2:3], off", "FLAT", 2, 2, _BLOCKED),
        Spot("stage_tiles", "s_waitcnt vmcnt(0)", "", 0, 7, _WAITS),
        Spot("stage_tiles", "ds_write_b128 v4, v[8:11]", "LDS", 2, 1, _LOSES),
        Spot("__syncthreads", "s_barrier", "", 0, 6, _BARRIER),
        Spot("half4v left", "ds_read2_b64 v[12:15], v5 offset1:32", "LDS", 5, 2, _LOSES),
        Spot("half4v left", "s_waitcnt lgkmcnt(0)", "", 0, 5, _WAITS),
        Spot("amdgcn_mfma", "v_mfma_f32_32x32x8f16 a[0:15], v[12:13], v[14:15], a[0:15]", "MATRIX", 12, 52, _BLOCKED),
        Spot("k += 64", "s_add_i32 s4, s4, 64", "SCALAR", 2, 0, _LOSES),
        Spot("store_tile", "global_store_dwordx4 v[0:1], a[0:3], off", "FLAT", 1, 1, _BLOCKED),
    ],
    "axpy": [
        Spot("size_t i", "v_lshlrev_b64 v[0:1], 3, v[0:1]", "VALU", 2, 1, _LOSES),
        Spot("alpha * x", "global_load_dwordx2 v[2:3], v[4:5], off", "FLAT", 1, 14, _BLOCKED),
        Spot("alpha * x", "s_waitcnt vmcnt(0)", "", 0, 71, _WAITS),
        Spot("alpha * x", "v_fmac_f64_e32 v[6:7], s[0:1], v[2:3]", "VALU", 1, 1, _LOSES),
        Spot("alpha * x", "global_store_dwordx2 v[0:1], v[6:7], off", "FLAT", 1, 8, _BLOCKED),
    ],
    "transpose": [
        Spot("source_index", "global_load_dword v3, v[0:1], off", "FLAT", 2, 2, _BLOCKED),
        Spot("source_index", "s_waitcnt vmcnt(0)", "", 0, 14, _WAITS),
        Spot("source_index", "ds_write_b32 v2, v3", "LDS", 1, 4, _BLOCKED),
        Spot("__syncthreads", "s_barrier", "", 0, 6, _BARRIER),
        Spot("target_index", "ds_read_b32 v2, v4", "LDS", 1, 24, _BLOCKED),
        Spot("target_index", "s_waitcnt lgkmcnt(0)", "", 0, 43, _WAITS),
        Spot("target_index", "global_store_dword v[0:1], v2, off", "FLAT", 2, 1, _BLOCKED),
    ],
    "gather_faces": [
        Spot("cells[i]", "global_load_dword v2, v[0:1], off", "FLAT", 1, 2, _BLOCKED),
        Spot("cells[i]", "s_waitcnt vmcnt(0)", "", 0, 13, _WAITS),
        Spot("0.5 * -> faces[i]", "global_load_dwordx2 v[4:5], v[2:3], off", "FLAT", 1, 6, _BLOCKED),
        Spot("0.5 * -> faces[i]", "s_waitcnt vmcnt(0)", "", 0, 73, _WAITS),
        Spot("0.5 * -> faces[i]", "v_add_f64 v[4:5], v[4:5], v[6:7]", "VALU", 2, 0, _LOSES),
        Spot("faces[i]", "global_store_dwordx2 v[0:1], v[4:5], off", "FLAT", 1, 1, _BLOCKED),
    ],
    "reduce_norm": [
        Spot("value = x", "global_load_dwordx2 v[4:5], v[2:3], off", "FLAT", 1, 1, _BLOCKED),
        Spot("value = x", "s_waitcnt vmcnt(0)", "", 0, 62, _WAITS),
        Spot("atomicAdd", "v_mul_f64 v[4:5], v[4:5], v[4:5]", "VALU", 3, 0, _LOSES),
        Spot("atomicAdd", "global_atomic_add_f64 v6, v[4:5], s[2:3]", "FLAT", 1, 32, _BLOCKED),
    ],
    "advance_particles": [
        Spot("while (", "v_cmp_gt_f32_e32 vcc, s6, v9", "VALU", 4, 7, _LOSES),
        Spot("crosses_wall", "s_and_saveexec_b64 s[0:1], vcc", "SCALAR", 3, 1, _LOSES),
        Spot("crosses_wall", "buffer_load_dword v20, v21, s[8:11], 0 offen", "TEX", 1, 2, _BLOCKED),
        Spot("crosses_wall", "s_waitcnt vmcnt(0)", "", 0, 9, _WAITS),
        Spot("__expf", "v_exp_f32_e32 v12, v12", "VALU", 6, 19, _BLOCKED),
        Spot("__expf", "v_fmac_f32_e32 v1, v4, v12", "VALU", 14, 34, _LOSES),
    ],
}


def samples(
    kernel: Kernel, dispatch_id: int, start: int, end: int, chance: random.Random
) -> Iterator[dict[str, object]]:
    spots = _SPOTS[kernel.function]
    relief = 0.08 if kernel.function == "transpose" and not kernel.lds_conflict_cycles else 1
    outcomes = [(spot, issued) for spot in spots for issued in (True, False)]
    weights = [
        s.issued if issued else s.stalled * (relief if s.code == "target_index" else 1) for s, issued in outcomes
    ]
    for time in range(start, end, _NANOSECONDS_A_SAMPLE):
        spot, issued = chance.choices(outcomes, weights)[0]
        lanes = LANES if kernel.lanes == LANES else round(chance.gauss(kernel.lanes, 3))
        yield {
            "Sample_Timestamp": time,
            "Exec_Mask": 2**lanes - 1,
            "Dispatch_Id": dispatch_id,
            "Instruction": spot.instruction,
            "Instruction_Comment": " -> ".join(_place(kernel, code) for code in spot.code.split(" -> ")),
            "Correlation_Id": dispatch_id,
            "Wave_Issued_Instruction": int(issued),
            "Instruction_Type": f"ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_{spot.type if issued else 'NO_INST'}",
            # Issued samples carry a filler reason, as real ones do.
            "Stall_Reason": "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_"
            + ("OTHER_WAIT" if issued else spot.reason),
            "Wave_Count": max(round(32 * kernel.occupancy), 1),
        }


_LINES = list(enumerate(SOURCE.read_text().splitlines(), 1))


def _place(kernel: Kernel, code: str) -> str:
    """The first line with the code from the kernel's start on, or else above it."""
    start = next(number for number, line in _LINES if f"void {kernel.function}(" in line)
    return f"{SOURCE.name}:{next(number for number, line in _LINES[start:] + _LINES[:start] if code in line)}"
