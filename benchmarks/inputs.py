"""Generates the benchmark's profiles from the model behind the sample traces."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import tuiprof
from sample_traces.generator import rocprofv3
from sample_traces.generator.kernels import CHANNELS, STEP, counters
from sample_traces.generator.samples import samples

COUNTERS, KERNELS = 1000, 60
_BLOCK = 17_845
_SYSINFO = {
    "version": 3, "workload_name": "bench", "ip_blocks": "SQ|LDS|SQC|TA|TD|TCP|TCC|SPI|CPC|CPF",
    "gpu_model": "MI300X_A1",
    "gpu_arch": "gfx942", "gpu_l1": 32, "gpu_l2": 4096, "cu_per_gpu": 304, "simd_per_cu": 4, "se_per_gpu": 32,
    "wave_size": 64, "workgroup_max_size": 1024, "max_waves_per_cu": 32, "max_sclk": 2100, "max_mclk": 1300,
    "cur_sclk": 2100, "cur_mclk": 1300, "total_l2_chan": 128, "lds_banks_per_cu": 32, "sqc_per_gpu": 160,
    "pipes_per_gpu": 4, "hbm_bw": 5324.8, "num_xcd": 8, "num_hbm_channels": 128, "compute_partition": "SPX",
    "memory_partition": "NPS1",
}  # fmt: skip
_LEVELS = {
    "SQ_LEVEL_WAVES": ("GRBM_COUNT", "GRBM_GUI_ACTIVE", "SQ_WAVES", "SQ_WAVE_CYCLES", "SQ_BUSY_CYCLES"),
    "SQ_IFETCH_LEVEL": ("GRBM_COUNT", "GRBM_GUI_ACTIVE", "SQ_WAVES", "SQ_IFETCH"),
    **{f"SQ_INST_LEVEL_{unit}": (f"SQ_INSTS_{unit}",) for unit in ("LDS", "SMEM", "VMEM")},
}
_SHAPE = ("Grid_Size", "Workgroup_Size", "LDS_Per_Workgroup", "Scratch_Per_Workitem", "Arch_VGPR", "Accum_VGPR", "SGPR")
_LAUNCH = ("Dispatch_ID", "Kernel_Name", "GPU_ID", *_SHAPE, "Start_Timestamp", "End_Timestamp")


def wide_workload(folder: Path, dispatches: int) -> None:
    """pmc_perf.csv, its five side files and sysinfo.csv."""
    rocprofv3.write(folder / "sysinfo.csv", [_SYSINFO])
    for block in _counter_blocks(dispatches):
        _append(folder / "pmc_perf.csv", block.drop(pl.selectors.ends_with("_ACCUM")))
        for level, others in _LEVELS.items():
            side = block.select(*_LAUNCH, *others, pl.lit(0).alias(level), SQ_ACCUM_PREV_HIRES=f"{level}_ACCUM")
            _append(folder / f"{level}.csv", side)


def mend_zero_cycles(table: Path) -> None:
    pl.read_csv(table).with_columns(pl.col("GRBM_GUI_ACTIVE").replace(0, None).forward_fill()).write_csv(table)


def long_workload(folder: Path, dispatches: int) -> None:
    rocprofv3.write(folder / "sysinfo.csv", [_SYSINFO])
    for block in _counter_blocks(dispatches):
        for part in block.iter_slices(1000):
            rows = part.unpivot(index=_LAUNCH, variable_name="Counter_Name", value_name="Counter_Value")
            _append(
                folder / "pmc_perf.csv", rows.sort("Dispatch_ID", maintain_order=True).cast({"Counter_Value": float})
            )


def kernel_trace(folder: Path, dispatches: int, seed: int = 0) -> None:
    rocprofv3.write(folder / "app_agent_info.csv", [rocprofv3.MI300X])
    launches = _launches(0, dispatches, seed)
    rows = pl.DataFrame([rocprofv3.trace_row(STEP[n % len(STEP)], 0, 0, 0) for n in range(KERNELS)])[launches["kernel"]]
    varying = launches.select("Kernel_Name", "Start_Timestamp", "End_Timestamp", Dispatch_Id="Dispatch_ID")
    rows.with_columns(*varying, Correlation_Id=varying["Dispatch_Id"]).write_csv(folder / "app_kernel_trace.csv")


def job(folder: Path, ranks: int, dispatches: int) -> None:
    for rank in range(ranks):
        kernel_trace(folder / str(rank), dispatches, seed=rank)


def pc_samples(folder: Path, count: int) -> None:
    """Of 600 dispatches, each with its kernel's instructions at 50 different registers."""
    kernel_trace(folder, dispatches := 600)
    chance, rng = random.Random(0), np.random.default_rng(0)
    pool = [row for kernel in STEP for row in samples(kernel, 0, 0, 6_000_000, chance)]  # 1,000 of each kernel
    pools = pl.DataFrame(pool, schema_overrides={"Exec_Mask": pl.UInt64})
    for first in range(0, count, 1_000_000):
        number = np.arange(first, min(first + 1_000_000, count))
        id = number * dispatches // count
        block = pools[id % len(STEP) * 1000 + rng.integers(0, 1000, len(id))].with_columns(
            Sample_Timestamp=pl.Series(10**15 + 1000 * number),
            Dispatch_Id=pl.Series(id),
            Correlation_Id=pl.Series(id),
            register=pl.Series(rng.integers(1, 51, len(id))).cast(str),
        )
        varied = pl.col("Instruction").str.replace(r" v\d+,", pl.format(" v{},", "register"))
        _append(folder / "app_pc_sampling_stochastic.csv", block.with_columns(varied).drop("register"))


def results_json(folder: Path, megabytes: int) -> None:
    """One line of dispatch records, as rocprofv3 writes it."""
    agent = {"id": {"handle": 7}, "type": 2, "node_id": 1, "logical_node_id": 1, "name": "gfx942", "cu_count": 304}
    symbols = [{"kernel_id": n, "kernel_name": _name(n), "formatted_kernel_name": _name(n)} for n in range(KERNELS)]
    process = {"metadata": {"pid": 1}, "agents": [agent], "kernel_symbols": symbols}
    document = {"rocprofiler-sdk-tool": [process | {"buffer_records": {"kernel_dispatch": ["RECORDS"]}}]}
    head, tail = json.dumps(document, separators=(",", ":")).split('"RECORDS"')
    record = pl.format(
        '{{"size":184,"kind":11,"operation":2,"thread_id":1,"correlation_id":{{"internal":{},"external":0}},'
        '"start_timestamp":{},"end_timestamp":{},"dispatch_info":{{"size":72,"agent_id":{{"handle":7}},'
        '"queue_id":{{"handle":16}},"kernel_id":{},"dispatch_id":{},"private_segment_size":0,"group_segment_size":0,'
        '"workgroup_size":{{"x":256,"y":1,"z":1}},"grid_size":{{"x":65536,"y":1,"z":1}}}},"stream_id":{{"handle":0}}}}',
        "Dispatch_ID", "Start_Timestamp", "End_Timestamp", "kernel", "Dispatch_ID",
    )  # fmt: skip
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "app_results.json").open("w") as file:
        first = 0
        while file.tell() < megabytes * 10**6:
            file.write(("," if first else head) + _launches(first, 2000).select(record.str.join(",")).item())
            first += 2000
        file.write(tail)


def _name(kernel: int) -> str:
    return STEP[kernel % len(STEP)].name.replace(function := STEP[kernel % len(STEP)].function, f"{function}_{kernel}")


def _launches(first: int, count: int, seed: int = 0) -> pl.DataFrame:
    id = np.arange(first, first + count)
    micros = np.array([kernel.micros for kernel in STEP])[id % len(STEP)]
    duration = (1000 * micros * np.random.default_rng((seed, first)).normal(1, 0.015, count)).astype(np.int64)
    start = 10**15 + id * 10**6
    names = pl.Series(map(_name, range(KERNELS)))
    times = {"Start_Timestamp": start, "End_Timestamp": start + duration}
    return pl.DataFrame({"Dispatch_ID": id, "kernel": id % KERNELS, "Kernel_Name": names[id % KERNELS], **times})


def _counter_blocks(dispatches: int) -> Iterator[pl.DataFrame]:
    """Three dispatches have no active cycles. As in real profiles, about half the counters are 0."""
    names, rng = _counter_names(), np.random.default_rng(0)
    modelled = [counters(kernel, 1000 * kernel.micros) for kernel in STEP]
    filler = np.where(rng.random(len(names)) < 0.45, 0, 10 ** rng.uniform(2, 7, len(names)))
    # Made-up parts would exceed their wholes.
    filler = np.where([bool(re.search(r"HITS|MISSES|BUSY", name)) for name in names], 10, filler)
    usual = np.array([[known.get(n, other) for n, other in zip(names, filler, strict=True)] for known in modelled])
    varies = np.array([not name.startswith(("SQ_INSTS", "SQ_WAVES")) for name in names])
    shapes = [(k.waves * 64, 256, k.lds_bytes, k.scratch_bytes, k.vgprs, 0, 32) for k in STEP]
    for first in range(0, dispatches, _BLOCK):
        launches = _launches(first, min(_BLOCK, dispatches - first))
        kinds = launches["kernel"].to_numpy() % len(STEP)
        values = usual[kinds] * (1 + varies * rng.uniform(-0.004, 0.004, (len(kinds), len(names))))
        block = launches.with_columns(*pl.DataFrame(shapes, _SHAPE, orient="row")[kinds], GPU_ID=0).select(_LAUNCH)
        block = block.hstack(pl.DataFrame(values.astype(np.int64), names, orient="row"))
        faulty = pl.col("Dispatch_ID").is_in([300, 1100, 1700])
        yield block.with_columns(pl.when(~faulty).then("GRBM_GUI_ACTIVE").otherwise(0))


def _counter_names() -> list[str]:
    """Those that the catalogue mentions for this GPU, filled up with per-channel ones."""
    catalogue = "".join(file.read_text() for file in sorted(Path(tuiprof.__file__).parent.glob("catalog/data/[0-5]*")))
    mentioned = re.findall(
        r"\b(?:SQC?|TC[CP]|T[AD]|SPI|CP[CF]|GRBM)_(?!EA_|EA0_RDREQ_(?:64|128)B)[A-Z0-9_]+(?:_sum)?\b", catalogue
    )
    names = dict.fromkeys([*counters(STEP[0], 1), *(name for name in mentioned if name not in _LEVELS)])
    totals = [name.removesuffix("_sum") for name in names if name.startswith("TCC_") and name.endswith("_sum")]
    names |= dict.fromkeys(f"{total}[{channel}]" for total in totals for channel in range(CHANNELS))
    return list(names)[:COUNTERS]


def _append(path: Path, rows: pl.DataFrame) -> None:
    with path.open("ab") as file:
        rows.write_csv(file, include_header=file.tell() == 0)
