"""Counters of made-up gfx90a dispatches that load each unit as much as a test asks."""

from tests.builders import SPECS, launch, make_study, write_workload

DURATION = 100_000
CYCLES = DURATION * SPECS["max_sclk"] / 1000
CU_CYCLES = CYCLES * SPECS["cu_per_gpu"]


def dispatch(kernel="k", hbm=10, l2=5, l1=5, lds=5, vector=10, matrix=0, scalar=5, l2_hit=80, flops=1e8, **columns):
    """Loads are in percent of peak. It has no flaw, unless `columns` give it one."""
    lookups, requests = CU_CYCLES * l1 / 100, CYCLES * SPECS["total_l2_chan"] * l2 / 100
    fabric_reads = SPECS["hbm_bw"] * DURATION * hbm / 100 / 64
    no_flops = {f"SQ_INSTS_VALU_{op}_F{bits}": 0 for op in ("ADD", "MUL", "TRANS", "FMA") for bits in (16, 32, 64)}
    no_flops |= {f"SQ_INSTS_VALU_MFMA_MOPS_{type}": 0 for type in ("F16", "BF16", "F32", "F64")}
    return {
        "kernel": kernel,
        "duration_ns": DURATION,
        "grid_size": 256 * 1600,
        "workgroup_size": 256,
        "vgprs": 32,
        "lds_bytes": 0,
        "scratch_bytes": 0,
        "GRBM_GUI_ACTIVE": CYCLES,
        "SQ_ACTIVE_INST_VALU": CU_CYCLES * vector / 100,
        "SQ_THREAD_CYCLES_VALU": 64 * CU_CYCLES * vector / 100,
        "SQ_VALU_MFMA_BUSY_CYCLES": 4 * CU_CYCLES * matrix / 100,
        "SQ_ACTIVE_INST_SCA": CU_CYCLES * scalar / 100,
        "SQ_LDS_IDX_ACTIVE": CU_CYCLES * lds / 100,
        "SQ_LDS_BANK_CONFLICT": 0,
        "TCP_TOTAL_CACHE_ACCESSES_sum": lookups,
        "TCP_TOTAL_ACCESSES_sum": 4 * lookups,
        "TCP_TCC_READ_REQ_sum": lookups / 2,
        "TCP_TCC_WRITE_REQ_sum": 0,
        "TCP_TCC_ATOMIC_WITH_RET_REQ_sum": 0,
        "TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum": 0,
        "TCC_REQ_sum": requests,
        "TCC_HIT_sum": requests * l2_hit / 100,
        "TCC_MISS_sum": requests * (100 - l2_hit) / 100,
        "TCC_ATOMIC_sum": 0,
        "TCC_EA_RDREQ_sum": fabric_reads,
        "TCC_EA_RDREQ_DRAM_sum": fabric_reads,
        "TCC_EA_RDREQ_32B_sum": 0,
        "TCC_EA_WRREQ_sum": 0,
        "TCC_EA_WRREQ_DRAM_sum": 0,
        "TCC_EA_WRREQ_64B_sum": 0,
        **no_flops,
        "SQ_INSTS_VALU_ADD_F32": flops / 64,
        **columns,
    }


def loaded(*dispatches, without=(), **options):
    """A study of those dispatches, one after another."""
    rows = []
    for number, row in enumerate(dispatches):
        start = 10**15 + number * 10**7
        times = {"start_ns": start, "end_ns": start + row["duration_ns"]}
        rows.append({name: value for name, value in row.items() if name not in (*without, "duration_ns")} | times)
    return make_study({name: [row.get(name) for row in rows] for name in rows[0]}, **options)


def channel_requests(*requests):
    return {f"TCC_REQ[{channel}]": count for channel, count in enumerate(requests)}


def write_loaded(folder):
    """A workload of one memory-bound dispatch, with two unevenly used L2 channels."""
    counters = {name: value for name, value in dispatch(hbm=75).items() if name[0].isupper()}
    row = launch(0, duration=DURATION, Grid_Size=256 * 1600, **counters, **channel_requests(1000, 3000))
    return write_workload(folder, [row])
