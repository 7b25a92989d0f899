"""The cases that are large in one way: many files, a large database, long names, or many kernels."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.bench import Bench, Result, against, python
from benchmarks.commands import JSON, READ_ALL
from benchmarks.process import Cost, alternate
from benchmarks.terminal import Terminal

_READ_NVPROF = READ_ALL.replace("read_csv(file)", "read_csv(file, skip_lines=3)")
_FETCH = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1])
for (table,) in database.execute("SELECT name FROM sqlite_master").fetchall():
    rows = database.execute(f"SELECT * FROM {table}")
    while rows.fetchmany(50_000):
        pass
"""
_NVPROF_HEAD = """==1== NVPROF is profiling process 1, command: ./app
==1== Profiling application: ./app
==1== Profiling result:
"Start","Duration","Grid X","Grid Y","Grid Z","Block X","Block Y","Block Z","Registers Per Thread","Static SMem",\
"Dynamic SMem","Size","Throughput","Device","Context","Stream","Name"
ms,us,,,,,,,,B,B,KB,GB/s,,,,
"""
_NSYS_BYTES_FOR_A_LAUNCH = 166


def small_files(bench: Bench) -> Iterator[Result]:
    words = ("kernels", path := bench.input(nvprof_files, 300), *JSON)
    floor, first, again = alternate(
        bench.repeats, python(_READ_NVPROF, path), bench.first_open(*words), bench.again(*words)
    )
    yield against("300 small nvprof CSVs", first, floor, 5)
    yield against("The same, opened again", again, floor, 2)


def nsys(bench: Bench) -> Iterator[Result]:
    path = bench.input(nsys_database, 380) / "app.sqlite"

    def timeline() -> Cost:
        with Terminal(bench.command(path), bench.environment) as terminal:
            terminal.until(f"1/{inputs.KERNELS}")
            return Cost(terminal.press("6").until("GPU busy"), terminal.peak_mb(), 0)

    floor, first, view = alternate(1, python(_FETCH, path), bench.first_open("kernels", path, *JSON), timeline)
    yield against("380 MB of nsys SQLite", first, floor, 1.5, peak_mb=800)
    measured = f"{view.seconds:.2f} s, {view.peak_mb:,.0f} MB"
    yield Result("Its timeline, from the cache", measured, "800 MB", view.peak_mb <= 800)


def long_names(bench: Bench) -> Iterator[Result]:
    path, renamed = (bench.input(templates, 50_000, 5000, version) for version in (1, 2))
    words = ("kernels", path, *JSON)
    floor, first, again = alternate(
        bench.repeats, python(READ_ALL, path), bench.first_open(*words), bench.again(*words)
    )
    compared = bench.first_open("compare", path, renamed, *JSON)()
    yield against("5,000 templates with 4 KB names", first, floor, 3, peak_mb=600)
    yield against("The same, opened again", again, floor, 1.5, peak_mb=600)
    both = Cost(2 * first.seconds, 0, 0)
    yield against("`compare` after renaming them, against opening both", compared, both, 2)


def many_kernels(bench: Bench) -> Iterator[Result]:
    path = bench.input(distinct_kernels, 5000)
    floor, ours = alternate(bench.repeats, *(bench.first_open(word, path, *JSON) for word in ("metrics", "findings")))
    yield against("`findings` on 5,000 kernels, against `metrics`", ours, floor, 1.5)


def nvprof_files(folder: Path, count: int) -> None:
    """Each has 100 launches and 10 copies."""
    folder.mkdir(parents=True)
    place, rng = '"Tesla V100-SXM2-16GB (0)","1","7"', np.random.default_rng(0)
    for number in range(count):
        rows = [
            f'{300 + row / 10:.6f},{micros:.6f},,,,,,,,,,12.000000,6.502325,{place},"[CUDA memcpy HtoD]"\n'
            if row < 10
            else f'{300 + row / 10:.6f},{micros:.6f},64,1,1,256,1,1,32,0,0,,,{place},"step_{row % 5}(float*) [{row}]"\n'
            for row, micros in enumerate(rng.normal(50, 1, 110))
        ]
        (folder / f"size_{number}.csv").write_text(_NVPROF_HEAD + "".join(rows))


def nsys_database(folder: Path, megabytes: int) -> None:
    """For each kernel there is a launch call and one other call. Every tenth has a copy and a range.

    Kernels differ in their shapes, and the GPU waits longer after every thousandth."""
    folder.mkdir(parents=True)
    start, process, thread = (
        "1000000000 + 20000 * n + n / 1000 * 500000",
        2**48 + 4242 * 2**24,
        2**48 + 4242 * 2**24 + 4242,
    )
    on_gpu = {"deviceId": 0, "contextId": 1, "streamId": 7, "correlationId": "3 * n + 1", "globalPid": process}
    kernel = {
        "start": f"{start} + 6000", "end": f"{start} + 16000 + n * 7919 % 300", **on_gpu,
        **dict.fromkeys(("demangledName", "shortName", "mangledName"), f"n % {inputs.KERNELS}"),
        "launchType": 1, "cacheConfig": 1, "registersPerThread": "32 + n % 2 * 8",
        "gridX": f"4096 + n % {inputs.KERNELS}", "gridY": 1, "gridZ": 1, "blockX": "128 + n % 2 * 128", "blockY": 1,
        "blockZ": 1, "staticSharedMemory": "n % 2 * 64", "dynamicSharedMemory": 0,
        "localMemoryPerThread": 0, "localMemoryTotal": 10**8, "gridId": "n", "sharedMemoryExecuted": 32768,
        "graphNodeId": "NULL", "sharedMemoryLimitConfig": 0,
    }  # fmt: skip
    called = "1000000000 + 10000 * n + n / 2000 * 500000"
    call = {
        "start": called, "end": f"{called} + 4000", "eventClass": 0, "globalTid": thread,
        "correlationId": "n / 2 * 3 + 1 + n % 2", "nameId": "100 + n % 2", "returnValue": 0, "callchainId": "NULL",
    }  # fmt: skip
    tenth = "1000000000 + 200000 * n + n / 100 * 500000"
    copy = {"start": f"{tenth} + 17000", "end": f"{tenth} + 19000", **on_gpu, "correlationId": "30 * n + 3"}
    copy |= {"bytes": 4096, "copyKind": 1, "srcKind": 1, "dstKind": 2}
    span = {"start": f"{tenth} - 10", "end": f"{tenth} + 199000", "eventType": 59, "globalTid": thread}
    span |= {"text": "'layer ' || (n % 24)", "textId": "NULL"}
    launches = megabytes * 10**6 // _NSYS_BYTES_FOR_A_LAUNCH
    tables = {
        "CUPTI_ACTIVITY_KIND_KERNEL": (kernel, launches),
        "CUPTI_ACTIVITY_KIND_RUNTIME": (call, 2 * launches),
        "CUPTI_ACTIVITY_KIND_MEMCPY": (copy, launches // 10),
        "NVTX_EVENTS": (span, launches // 10),
    }
    strings = [(n, f"void step_{n}<float, 256>(float const*, float*, int)") for n in range(inputs.KERNELS)]
    strings += [(100, "cudaLaunchKernel_v7000"), (101, "cudaEventRecord_v3020")]
    with closing(sqlite3.connect(folder / "app.sqlite")) as database, database:
        database.execute("CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT)")
        database.executemany("INSERT INTO StringIds VALUES (?, ?)", strings)
        for table, (cells, count) in tables.items():
            columns = ", ".join(f'"{name}" {"TEXT" if name == "text" else "INTEGER"}' for name in cells)
            numbers = f"WITH RECURSIVE rows(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM rows LIMIT {count})"
            database.execute(f"CREATE TABLE {table} ({columns})")
            database.execute(f"{numbers} INSERT INTO {table} SELECT {', '.join(map(str, cells.values()))} FROM rows")


def templates(folder: Path, launches: int, count: int, version: int) -> None:
    """Versions differ in the name of one namespace."""
    inputs.kernel_trace(folder, launches)
    layout = "cute::Layout<cute::tuple<cute::C<{}>, cute::C<8>>, cute::tuple<cute::C<8>, cute::C<1>>>"

    def name(number: int) -> str:
        tile = f"cutlass::gemm::GemmShape<{16 * (1 + number % 50)}, {16 * (1 + number // 50)}, 64>"
        kernel = f"lib::v{version}::Gemm<{tile}, {', '.join(map(layout.format, range(22)))}>"
        return f"void cutlass::device_kernel<{kernel}>({kernel}::Params)"

    file, names = folder / "app_kernel_trace.csv", pl.Series(map(name, range(count)))
    pl.read_csv(file).with_columns(Kernel_Name=names[np.arange(launches) % count]).write_csv(file)


def distinct_kernels(folder: Path, count: int) -> None:
    """One launch of each, with 1,000 counters."""
    inputs.wide_workload(folder, count)
    name = pl.col("Kernel_Name").str.replace(r"(_\d+)", pl.format("${{1}}_{}", "Dispatch_ID"))
    for file in folder.glob("*.csv"):
        if file.name != "sysinfo.csv":
            pl.read_csv(file).with_columns(name).write_csv(file)
