"""The profiler command that collects some counters."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable

from tuiprof.catalog.counters import hardware_block
from tuiprof.catalog.vendors import vendor_of
from tuiprof.model.device import lineage

_APP = "./app"
# How many counters of a block fit in one pass. The rest take two.
_PER_PASS = {"SQ": 8, "TCP": 4, "TCC": 4}
# rocprofv3 sums a level counter over time only inside counters that it derives.
_LEVELS = {
    "SQ_LEVEL_WAVES_ACCUM": "MeanOccupancyPerCU",
    "SQ_IFETCH_LEVEL_ACCUM": "InstrFetchLatency",
    "SQ_INST_LEVEL_VMEM_ACCUM": "VmemLatency",
    "SQ_INST_LEVEL_LDS_ACCUM": "LdsLatency",
}


def collecting_command(arch: str, counters: Iterable[str] = ()) -> str:
    """Without `counters`, a command for a full set."""
    names = list(dict.fromkeys(name.partition("@")[0] for name in counters))
    everything = vendor_of((arch,)).commands["counters"]
    if "amd" not in lineage(arch):
        chosen = names and all("__" in name for name in names)
        return everything.replace("--set full", f"--metrics {shlex.quote(','.join(names))}") if chosen else everything
    names = [_LEVELS.get(name, name) if arch != "gfx908" else name for name in names]
    if not names or any(name.endswith("_ACCUM") for name in names):
        return everything
    passes, output = _passes(names), f"--output-format csv -d out -- {_APP}"
    if len(passes) == 1:
        return f"rocprofv3 --pmc {shlex.join(names)} {output}"
    lines = shlex.join(" ".join(one) for one in passes)
    return f"printf 'pmc: %s\\n' {lines} > counters.txt && rocprofv3 -i counters.txt {output}"


def _passes(names: Iterable[str]) -> list[list[str]]:
    passes: dict[int, list[str]] = {}
    taken: Counter[str] = Counter()
    for name in names:
        block = (hardware_block(name) or name).replace("SQC", "SQ")
        passes.setdefault(taken[block] // _PER_PASS.get(block, 2), []).append(name)
        taken[block] += 1
    return list(passes.values())
