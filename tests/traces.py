"""Small made-up timelines and jobs."""

import random

from tests.builders import make_study

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)"


def kernel(start, end, name="k", **more):
    return {"kernel": name, "start_ns": start, "end_ns": end, "queue": 1, "gpu": 0, "correlation_id": None, **more}


def event(category, start, end, name=None, **more):
    return {"category": category, "name": name or category, "start_ns": start, "end_ns": end, **more}


def trace(kernels, *events):
    return make_study(kernels, **({"events": list(events)} if events else {}))


def job(slow=None, factor=1.3, ranks=16, collective=True, late=None):
    """Ranks with 2% noise, whose all-reduce ends for all at once."""
    noise, launches = random.Random(7), []
    for rank in range(ranks):
        gemm = round(10_000 * noise.gauss(1, 0.02) * (factor if rank == slow else 1))
        begin = 3000 if rank == late else 0
        steps = [(begin, begin + 1000, "norm"), (begin + 1000, begin + 1000 + gemm, "gemm")]
        steps += [(begin + 1000 + gemm, 15_000, ALL_REDUCE)] if collective else []
        launches += [kernel(*step, rank=str(rank), dispatch_id=id) for id, step in enumerate(steps)]
    return make_study(launches)
