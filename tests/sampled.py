"""Small made-up sets of PC samples."""

import polars as pl

from tests.builders import make_study
from tuiprof.analysis.study import Study
from tuiprof.environment.settings import Settings
from tuiprof.model.schema import SAMPLES


def at(address, instruction, samples=0, state=None, source=None, **more):
    """`state` is a stall reason, or `issued` and a type. Without samples, the row is from a disassembly."""
    word, _, kind = (state or "").partition(" ")
    issued = word == "issued" if state else None
    verdict = {"issued": issued, "instruction_type": kind or None, "stall_reason": None if issued else state}
    place = {"address": address, "code_object": None if address is None else 1, "source": source}
    owner = {"dispatch_id": 0} if samples or "hits" in more else {"kernel": "gemm"}
    return {"method": "stochastic", "instruction": instruction, "samples": samples, **verdict, **place, **owner, **more}


def sampled(*rows, arch="gfx942", source_map=None, specs=None):
    """Dispatch 0 is of `gemm`, and 1 of `copy`."""
    frame = pl.DataFrame([{"run": "run", "rank": "0", **row} for row in rows], dict(SAMPLES))
    launches = {"kernel": ["gemm", "copy"], "start_ns": [100, 900], "end_ns": [800, 1000]}
    profile = make_study(launches, arch, specs, samples=frame).profile
    return Study(profile, settings=Settings(source_map=source_map or {}))


def gemm(folder=None, **options):
    """A loop with 1,000 samples, built in /build. With a folder, its source is written there and mapped."""
    if folder:
        (folder / "gemm.hip").write_text(GEMM_SOURCE)
        options["source_map"] = {"/build": str(folder)}
    return sampled(*GEMM, **options)


GEMM_SOURCE = """\
__global__ void gemm(const float* a, float* c) {
    for (int k = 0; k < n; ++k) {
        float x = a[k];
        sum = mfma(x, sum);
        __syncthreads();
    }
}
"""
_BARRIER = "/rocm/sync.h:40 -> /build/gemm.hip:5"
GEMM = (
    at(0x100, "s_mov_b32 s0, 0", source="/build/gemm.hip:2"),
    at(0x104, "global_load_dword v1, v[2:3], off", 5, "issued FLAT", "/build/gemm.hip:3"),
    at(0x10C, "s_waitcnt vmcnt(0)", 600, "WAITCNT", "/build/gemm.hip:3"),
    at(0x110, "v_mfma_f32_16x16x16_f16 a[0:3], v1, v1", 60, "issued MATRIX", "/build/gemm.hip:4"),
    at(0x110, "v_mfma_f32_16x16x16_f16 a[0:3], v1, v1", 180, "ARBITER_NOT_WIN", "/build/gemm.hip:4"),
    at(0x118, "s_barrier", 150, "BARRIER_WAIT", _BARRIER),
    at(0x11C, "s_cbranch_scc1 65529", 5, "issued BRANCH_TAKEN", "/build/gemm.hip:2"),
    at(0x120, "s_endpgm", source="/build/gemm.hip:7"),
)

_WARP = {"method": "warp-sampling"}
SASS = (
    at(0x00, "      LDG.E.64 R4, [R2.64]", 10, "issued", **_WARP),
    at(0x10, "      LDG.E R8, [R6.64]", 10, "LG_THROTTLE", **_WARP),
    at(0x20, "@!P0  FADD R0, R5, R1", 300, "LONG_SCOREBOARD", **_WARP),
    at(0x30, "      HMMA.16816.F32.BF16 R12, R0, R8, R12", 80, "MATH_PIPE_THROTTLE", **_WARP),
    at(0x40, "@P1   BRA 0x10", **_WARP),
    at(0x50, "      EXIT", **_WARP),
)
