"""The cases on large traces: nested ranges, many streams, and PyTorch with stacks."""

from __future__ import annotations

import importlib.util
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.bench import Bench, Result, against, python
from benchmarks.commands import JSON, LOAD_JSON, READ_ALL
from benchmarks.process import alternate
from benchmarks.terminal import Terminal

_HTA = (
    "import sys; from hta.trace_analysis import TraceAnalysis; "
    "TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False)"
)
_OPERATORS_IN_A_STEP, _FRAMES, _OPERATOR_US = 1000, 24, 100


def ranges(bench: Bench) -> Iterator[Result]:
    for depth in (12, 24):
        path = bench.input(nested_ranges, 10**6, depth)
        words = ("kernels", path, "--by", "range", *JSON)
        floor, first, again = alternate(
            bench.repeats, python(READ_ALL, path), bench.first_open(*words), bench.again(*words)
        )
        yield against(f"A million kernels by range, {depth} deep", first, floor, 4, peak_mb=800)
        yield against("The same, opened again", again, floor, 2, peak_mb=800)


def streams(bench: Bench) -> Iterator[Result]:
    with Terminal(bench.command(bench.input(many_streams, 100_000, 500)), bench.environment) as terminal:
        terminal.until(f"1/{inputs.KERNELS}")
        terminal.press("6").until("GPU busy")
        delays = []
        for key in "+++++-----" * bench.repeats:
            terminal.settle()
            delays.append(terminal.press(key).until("GPU busy"))
    usual = 1000 * statistics.median(delays)
    yield Result(
        "Zooming a timeline of 500 streams",
        f"median {usual:.0f} ms, slowest {1000 * max(delays):.0f} ms",
        "100 ms",
        usual <= 100,
    )


def pytorch(bench: Bench) -> Iterator[Result]:
    small, large = (bench.input(pytorch_trace, megabytes) for megabytes in (100, 1000))
    reports = (("steps",), ("operators",), ("gaps", "--by", "cause"))
    ours = (bench.first_open(*words, large, *JSON) for words in reports)
    floor, tenth, *costs = alternate(
        1, python(LOAD_JSON, large / "trace.json"), bench.first_open("steps", small, *JSON), *ours
    )
    for words, cost in zip(reports, costs, strict=True):
        yield against(f"`{' '.join(words)}` on 1 GB of PyTorch trace, against json.load", cost, floor, 1, heap_mb=1500)
    yield against("`steps` on that, against 100 MB", costs[0], tenth, 10, heap_mb=round(10 * tenth.heap_mb))
    if importlib.util.find_spec("hta"):
        (theirs,) = alternate(1, python(_HTA, small))
        measured = f"{theirs.seconds:.0f} s: {theirs.seconds / tenth.seconds:.0f}x tuiprof, {theirs.peak_mb:,.0f} MB"
        yield Result("HolisticTraceAnalysis's temporal breakdown of the 100 MB, once", measured)


def nested_ranges(folder: Path, dispatches: int, depth: int) -> None:
    """Each level is entered twice as often as the one around it, up to the twelfth."""
    inputs.kernel_trace(folder, dispatches)
    levels = []
    for level in range(depth):
        edges = 10**15 - 1000 + 10**6 * np.linspace(0, dispatches, 2 ** min(level, 11) + 1).astype(np.int64)
        levels.append(
            pl.DataFrame({"Start_Timestamp": edges[:-1] + level, "End_Timestamp": edges[1:] - level}).with_columns(
                Function=pl.lit(f"level {level}")
            )
        )
    pl.concat(levels).select(
        Domain=pl.lit("MARKER_CORE_RANGE_API"), Function="Function", Process_Id=1, Thread_Id=1,
        Correlation_Id=dispatches + pl.int_range(pl.len()),
        Start_Timestamp="Start_Timestamp", End_Timestamp="End_Timestamp",
    ).write_csv(folder / "app_marker_api_trace.csv")  # fmt: skip


def many_streams(folder: Path, dispatches: int, count: int) -> None:
    inputs.kernel_trace(folder, dispatches)
    file = folder / "app_kernel_trace.csv"
    queue = pl.col("Dispatch_Id") % count
    pl.read_csv(file).with_columns(Queue_Id=queue, Stream_Id=queue).write_csv(file)


def pytorch_trace(folder: Path, megabytes: int) -> None:
    """Each operator has a launch, a kernel, and 24 Python frames, of which 4 lie around it and the rest are brief."""
    folder.mkdir(parents=True)
    with (folder / "trace.json").open("w") as file:
        device = '{"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0, "numSms": 132}'
        file.write(
            f'{{"schemaVersion": 1, "deviceProperties": [{device}], "distributedInfo": {{"rank": 0}}, "traceEvents": ['
        )
        step = 0
        while file.tell() < megabytes * 10**6:
            file.write(",\n" * bool(step) + _step(step))
            step += 1
        file.write("]}")


def _step(step: int) -> str:
    number = pl.int_range(_OPERATORS_IN_A_STEP)
    id, begin = step * _OPERATORS_IN_A_STEP + number + 1, 10**9 + step * (_OPERATORS_IN_A_STEP + 200) * _OPERATOR_US
    at, side = begin + (200 + number) * _OPERATOR_US, 64 * (1 + number % 40)

    def event(
        category: str, name: pl.Expr | str, start: pl.Expr, length: float, args: pl.Expr, on_gpu: bool = False
    ) -> pl.Expr:
        place = '"pid": 0, "tid": 7' if on_gpu else '"pid": 4242, "tid": 4242'
        form = f'"ph": "X", "cat": "{category}", "name": "{{}}", {place},\n'
        form += f'    "ts": {{}}.125, "dur": {length},\n    "args": '
        return (
            "  {\n    "
            + pl.format(form, pl.lit(name) if isinstance(name, str) else name, start)
            + "{\n      "
            + args
            + "\n    }\n  }"
        )

    def frame(level: int, name: pl.Expr | str, start: pl.Expr, length: float) -> pl.Expr:
        own = id * _FRAMES + level
        return event(
            "python_function",
            name,
            start,
            length,
            pl.format('"Python parent id": {}, "Python id": {}, "Ev Idx": {}', own - 1, own, own),
        )

    shapes = pl.format(
        '"Input Dims": [[{}, 512], [512, {}]], "Input type": ["c10::BFloat16", "c10::BFloat16"]', side, side
    )
    launch = pl.format('"External id": {}, "correlation": {}', id, id)
    around = (
        pl.format("nn.Module: Linear_{}", number),
        "torch/nn/modules/module.py(1743): _call_impl",
        pl.format("models/net.py({}): forward", side),
        "<built-in function linear>",
    )
    events = [
        *(frame(level, name, at + level, 60 - 2 * level) for level, name in enumerate(around)),
        *(
            frame(level, "torch/nn/modules/module.py(1915): __getattr__", at + 60 + level, 0.75)
            for level in range(4, _FRAMES)
        ),
        event(
            "cpu_op", "aten::mm", at + 10, 30, pl.format('"External id": {}, "Sequence number": {}, {}', id, id, shapes)
        ),
        event("cuda_runtime", "cudaLaunchKernel", at + 20, 6, launch),
        event(
            "kernel",
            pl.format("sm90_xmma_gemm_bf16_{}", side),
            at + 30,
            80.5,
            launch + ', "device": 0, "stream": 7',
            on_gpu=True,
        ),
    ]
    once = pl.lit(f'"External id": {step}')
    whole = event(
        "user_annotation", f"ProfilerStep#{step}", pl.lit(begin), (_OPERATORS_IN_A_STEP + 200) * _OPERATOR_US - 1, once
    )
    loader = event("user_annotation", "enumerate(DataLoader)", pl.lit(begin + 1), 199 * _OPERATOR_US, once)
    return str(
        pl.select(
            pl.concat_str(whole, loader, pl.concat_str(events, separator=",\n").str.join(",\n"), separator=",\n")
        ).item()
    )
