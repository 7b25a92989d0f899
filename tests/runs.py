"""Made-up runs of one program, with noise of known kinds."""

import numpy as np

from tests.builders import make_study
from tuiprof.analysis.compare.comparison import compare
from tuiprof.analysis.compare.sides import Side
from tuiprof.model.selection import Selection


def noisy_run(seed, kernels=30, launches=40, noise=0.06, slowdown=0, drift=0, memory=0, counted=False):
    """`slowdown` strikes k0. `drift` moves each kernel for the whole run; `memory` ties a launch to the one before."""
    random = np.random.default_rng(seed)
    errors = random.normal(0, noise, (launches, kernels))
    for launch in range(1, launches):
        errors[launch] = memory * errors[launch - 1] + np.sqrt(1 - memory**2) * errors[launch]
    times = 10_000 * np.arange(1, kernels + 1)[::-1] * np.exp(errors + random.normal(0, drift, kernels))
    times[:, 0] *= 1 + slowdown
    columns = {"kernel": [f"k{n}" for n in range(kernels)] * launches, "duration_ns": times.ravel()}
    return make_study(columns | ({"SQ_WAVES": np.ones(times.size)} if counted else {}))


def launches(name, durations, **columns):
    return [{"kernel": name, "duration_ns": float(duration), **columns} for duration in durations]


def compared(base, new, selection=None, **options):
    """`base` and `new` are studies or lists of launches."""
    base, new = (make_study(side) if isinstance(side, list) else side for side in (base, new))
    return compare(Side(base, Selection()), Side(new, selection or Selection()), **options)


def by_name(comparison):
    return {row["short_name"]: row for row in comparison.table.to_dicts()}
