"""Made-up PyTorch traces of a training job."""

import json

from tests.traces import ALL_REDUCE

MS = 10**6
H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0, "numSms": 132}
LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
BF16 = "c10::BFloat16"


class Trace:
    """Times are in ns."""

    def __init__(self, clock=10**9):
        self.events, self.clock = [], clock

    def add(self, category, name, start, duration, thread=1, **args):
        times = {"ts": (self.clock + start) / 1000, "dur": duration / 1000}
        self.events.append({"ph": "X", "cat": category, "name": name, "pid": 9, "tid": thread, **times, "args": args})

    def launch(self, name, at, start, duration, category="kernel", call="cudaLaunchKernel", thread=1, **args):
        id = len(self.events) + 1
        self.add("cuda_runtime", call, at, 4000, thread, correlation=id)
        self.add(category, name, start, duration, 7, device=0, stream=7, correlation=id, **args)
        return id

    def operator(self, name, start, shapes, duration=20_000, values=None, thread=1, **args):
        types = [BF16 if shape else "Scalar" for shape in shapes]
        inputs = {"Input Dims": shapes, "Input type": types, "Concrete Inputs": values or [""] * len(shapes)}
        self.add("cpu_op", name, start, duration, thread, **inputs, **args)

    def write(self, path, **top):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"schemaVersion": 1, "deviceProperties": [H100], **top, "traceEvents": self.events}))
        return path


def write_job(folder, loader=MS, late=lambda step: None, steps=6, world_size=4, step_name="ProfilerStep#{}"):
    """Four ranks with unrelated clocks load, multiply for 10 ms, and all-reduce for 2 ms. A late one loses 5 ms."""
    sizes = {"In msg nelems": 10**6, "Out msg nelems": 10**6, "Group size": 4, "Process Group Name": "0"}
    for rank in range(4):
        trace, now = Trace(10**9 * (1 + 7 * rank)), 0
        for step in range(steps):
            loaded = now + loader + 5 * MS * (late(step) == rank)
            end = now + loader + 5 * MS * (late(step) is not None) + 12 * MS + 10_000 + 1000 * step
            trace.add("user_annotation", step_name.format(step), now, end - now)
            trace.add("user_annotation", LOADER, now, loaded - now)
            trace.operator("aten::mm", loaded, [[16384, 8192], [8192, 16384]])
            trace.launch("gemm", loaded + 2000, loaded + 10_000, 10 * MS)
            collective = {"Collective name": "allreduce", "dtype": "BFloat16", **sizes}
            trace.operator("record_param_comms", loaded + 30_000, [], **collective)
            trace.launch(ALL_REDUCE, loaded + 32_000, (start := loaded + 10_000 + 10 * MS), end - start)
            now = end + 1000
        trace.write(folder / f"rank{rank}.json", distributedInfo={"rank": rank, "world_size": world_size})
    return folder
