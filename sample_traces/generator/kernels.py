"""The made-up kernels, and the counters that an MI300X would plausibly report for them."""

from __future__ import annotations

from dataclasses import dataclass, replace

CLOCK_GHZ, DIES, COMPUTE_UNITS, ENGINES, CHANNELS, LANES = 2.1, 8, 304, 32, 128, 64
_OVERHEAD_CYCLES = 6000


@dataclass(frozen=True)
class Kernel:
    """Instructions, cycles and requests are for each wave."""

    name: str
    micros: float
    waves: int
    occupancy: float
    waiting: float  # the share of wave cycles
    valu: int
    loads: int
    stores: int
    l2_reads: int
    l2_writes: int
    l2_hit_rate: float
    lookups: float = 16  # in the L1 cache, for each memory instruction
    fma_f32: int = 0
    fma_f64: int = 0
    mfma: int = 0
    atomics: int = 0
    lds: int = 0
    lds_conflict_cycles: int = 0
    lanes: float = LANES
    hot_channel: float = 0  # the share of L2 requests that one address draws
    vgprs: int = 24
    lds_bytes: int = 0
    scratch_bytes: int = 0

    @property
    def function(self) -> str:
        return self.name.removeprefix("void ").partition("(")[0].partition("<")[0]


# fmt: off
GEMM = Kernel("void gemm_tile<_Float16, 128>(_Float16 const*, _Float16 const*, float*, int)", 920, 16384, 0.24, 0.12,
              valu=1500, loads=512, stores=16, l2_reads=2048, l2_writes=256, l2_hit_rate=0.82, mfma=3712, lds=3072,
              vgprs=128, lds_bytes=32768)
AXPY = Kernel("void axpy<double>(double, double const*, double*)", 305, 786432, 0.88, 0.71,
              valu=9, loads=2, stores=1, l2_reads=8, l2_writes=8, l2_hit_rate=0.27, fma_f64=1, vgprs=8)
TRANSPOSE = Kernel("void transpose<float>(float const*, float*, int)", 450, 458752, 0.83, 0.58,
                   valu=46, loads=4, stores=4, l2_reads=8, l2_writes=16, l2_hit_rate=0.33, lds=16,
                   lds_conflict_cycles=496, lds_bytes=4096)
GATHER = Kernel("gather_faces(int const*, double const*, double*)", 420, 196608, 0.91, 0.89,
                valu=22, loads=3, stores=1, l2_reads=68, l2_writes=8, l2_hit_rate=0.14, lookups=40, fma_f64=1)
REDUCE = Kernel("reduce_norm(double const*, double*, unsigned long)", 380, 512, 0.052, 0.93,
                valu=1300, loads=256, stores=0, l2_reads=1024, l2_writes=0, l2_hit_rate=0.88, fma_f64=256, atomics=256,
                hot_channel=0.85, vgprs=12)
ADVANCE = Kernel("advance_particles(Particle*, float)", 260, 57344, 0.47, 0.09,
                 valu=2400, loads=14, stores=10, l2_reads=12, l2_writes=20, l2_hit_rate=0.61, fma_f32=1350, lanes=23,
                 vgprs=128, scratch_bytes=96)
# fmt: on
STEP = (GATHER, GEMM, TRANSPOSE, AXPY, ADVANCE, REDUCE)
TUNED = {
    TRANSPOSE: replace(TRANSPOSE, micros=236, lds_conflict_cycles=0, lds_bytes=4608),
    REDUCE: replace(
        REDUCE, micros=24, waves=8192, occupancy=0.8, valu=110, loads=16, l2_reads=64, fma_f64=16, atomics=1,
        l2_hit_rate=0.3, hot_channel=0.01,
    ),
}  # fmt: skip


def counters(kernel: Kernel, duration_ns: float) -> dict[str, int]:
    cycles = duration_ns * CLOCK_GHZ
    wave_cycles = kernel.occupancy * 32 * COMPUTE_UNITS * cycles / 4  # the hardware counts in fours
    timed = {
        "GRBM_COUNT": DIES * (cycles + _OVERHEAD_CYCLES),
        "GRBM_GUI_ACTIVE": DIES * (cycles + _OVERHEAD_CYCLES),
        "SQ_BUSY_CYCLES": cycles * ENGINES,
        "SQ_BUSY_CU_CYCLES": 0.97 * cycles * COMPUTE_UNITS,
        "SQ_WAVE_CYCLES": wave_cycles,
        "SQ_WAIT_ANY": kernel.waiting * wave_cycles,
        "SQ_WAIT_INST_ANY": 0.7 * (1 - kernel.waiting) * wave_cycles,
        "SQ_ACTIVE_INST_ANY": 0.3 * (1 - kernel.waiting) * wave_cycles,
        "SQ_LEVEL_WAVES_ACCUM": 4 * wave_cycles,
        "TCP_ATOMIC_TAGCONFLICT_STALL_CYCLES_sum": 0.4 * kernel.hot_channel * cycles * COMPUTE_UNITS,
    }
    each_wave = _instructions(kernel) | _memory(kernel)
    return {name: round(n) for name, n in (timed | {name: n * kernel.waves for name, n in each_wave.items()}).items()}


def _instructions(k: Kernel) -> dict[str, float]:
    vector, scalar, memory, branches = (
        k.valu + k.mfma,
        k.valu // 6 + 4,
        k.loads + k.stores + k.atomics,
        k.valu // 40 + 1,
    )
    unused = [f"VALU_{op}_F{bits}" for op in ("ADD", "MUL", "TRANS", "FMA") for bits in (16, 32, 64)]
    unused += [f"VALU_MFMA_MOPS_{type}" for type in ("BF16", "F32", "F64", "I8", "F8")]
    counts = dict.fromkeys(unused, 0) | {
        "VALU": vector, "SALU": scalar, "SMEM": 3, "VMEM": memory, "FLAT": memory, "LDS": k.lds, "BRANCH": branches,
        "MFMA": k.mfma, "VALU_MFMA_F16": k.mfma, "VALU_MFMA_MOPS_F16": 32 * k.mfma, "VALU_FMA_F32": k.fma_f32,
        "VALU_FMA_F64": k.fma_f64, "VALU_INT32": (k.valu - k.fma_f32 - k.fma_f64) // 2, "VALU_INT64": 2,
    }  # fmt: skip
    return {f"SQ_INSTS_{name}": count for name, count in counts.items()} | {
        "SQ_WAVES": 1,
        "SQ_INSTS": vector + scalar + 3 + memory + k.lds + branches,
        "SQ_ACTIVE_INST_VALU": vector,
        "SQ_ACTIVE_INST_SCA": scalar + 3,
        "SQ_ACTIVE_INST_FLAT": memory,
        "SQ_ACTIVE_INST_VMEM": 0,
        "SQ_ACTIVE_INST_MISC": branches,
        "SQ_THREAD_CYCLES_VALU": vector * k.lanes,
        "SQ_VALU_MFMA_BUSY_CYCLES": 32 * k.mfma,
        "SQ_LDS_IDX_ACTIVE": 2 * k.lds + k.lds_conflict_cycles,
        "SQ_LDS_BANK_CONFLICT": k.lds_conflict_cycles,
    }


def _memory(k: Kernel) -> dict[str, float]:
    instructions, atomics = k.loads + k.stores + k.atomics, k.atomics * 8
    requests = k.l2_reads + k.l2_writes + atomics
    misses = requests * (1 - k.l2_hit_rate)
    reads, writes = min(misses, k.l2_reads), k.l2_writes
    shares = [(1 - k.hot_channel) / CHANNELS + k.hot_channel * (channel == 11) for channel in range(CHANNELS)]
    l2 = {"REQ": requests, "HIT": requests - misses, "MISS": misses}
    return {
        "TA_TOTAL_WAVEFRONTS_sum": instructions,
        "TCP_TOTAL_ACCESSES_sum": LANES * instructions,
        "TCP_TOTAL_CACHE_ACCESSES_sum": k.lookups * instructions,
        "TCP_TCC_READ_REQ_sum": k.l2_reads,
        "TCP_TCC_WRITE_REQ_sum": k.l2_writes,
        "TCP_TCC_ATOMIC_WITH_RET_REQ_sum": 0,
        "TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum": atomics,
        "TCC_READ_sum": k.l2_reads,
        "TCC_WRITE_sum": k.l2_writes,
        "TCC_ATOMIC_sum": atomics,
        "TCC_EA0_RDREQ_sum": reads,
        "TCC_EA0_RDREQ_32B_sum": 0,
        "TCC_BUBBLE_sum": reads,
        "TCC_EA0_RDREQ_DRAM_sum": reads,
        "TCC_EA0_RDREQ_LEVEL_sum": reads * (260 + 380 * k.waiting),
        "TCC_EA0_WRREQ_sum": writes,
        "TCC_EA0_WRREQ_64B_sum": writes,
        "TCC_EA0_WRREQ_DRAM_sum": writes,
        "TCC_EA0_WRREQ_LEVEL_sum": writes * (150 + 120 * k.waiting),
        **{f"TCC_{name}_sum": count for name, count in l2.items()},
        **{
            f"TCC_{name}[{n}]": count * share
            for name, count in l2.items()
            if name != "REQ"
            for n, share in enumerate(shares)
        },
    }
