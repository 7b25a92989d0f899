"""The evidence and advice of each finding, from a kernel's readings. Evidence leads with what matters most."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tuiprof.analysis.findings.launches import LIMIT
from tuiprof.analysis.findings.loads import BUSY, LATENCY, UNITS
from tuiprof.model.units import counted, duration, number, size

Row = Mapping[str, Any]


class Words(NamedTuple):
    metric: str  # the one that the evidence rests on most
    evidence: str
    advice: str


SHORT_NS = 20_000  # filling and draining a GPU takes some microseconds, which is much of such a kernel
FEW_REGISTERS = 64  # a compiler has at least this many to use before it spills

_UNIT_NAMES = {
    "HBM": "device memory",
    "matrix": "matrix cores",
    "vector": "vector units",
    "scalar": "scalar unit",
    "memory": "memory throughput",
    "compute": "compute throughput",
}
_RELIEF = {
    "HBM": "Move fewer bytes: fuse kernels, reuse loaded data, or use narrower types.",
    "L2": "Keep reused data closer: hold it in registers or stage it in LDS.",
    "L1": "Use fewer, wider loads and stores, and keep reused values in registers.",
    "LDS": "Keep reused values in registers, and read LDS in wider words.",
    "memory": "Move fewer bytes: reuse what it loads, in registers or LDS.",
    "matrix": "Use a narrower type if accuracy allows; little else will speed it up.",
    "vector": "Do less arithmetic: use narrower types, fast maths, or the matrix cores.",
    "scalar": "Hoist index arithmetic and uniform branches out of loops, or unroll them.",
    "compute": "Issue fewer instructions: use narrower types, fast maths or matrix cores.",
}
_NVIDIA_WORDS = {
    "LDS": "shared memory",
    "VGPRs": "registers",
    "matrix cores": "tensor cores",
    "workgroup": "block",
    "work-item": "thread",
    "waves": "warps",
    "wave ": "warp ",
    "CU": "SM",
    "scratch": "local",
    "lanes of a": "threads of a",
}


def in_nvidia_words(text: str) -> str:
    for amd, nvidia in _NVIDIA_WORDS.items():
        text = text.replace(amd, nvidia)
    return sentence(text)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def unit_bound(row: Row) -> Words:
    name = row["bound"]
    unit, evidence = UNITS[name], _load(row, name)
    other, other_load = _busiest_of_side(row, memory=not unit.memory)
    if name == "HBM" and row[unit.metric] < min(max(BUSY, other_load), row["hbm_sustained"]):  # alone it would puzzle
        evidence += f" ({_pct(row['hbm_sustained'])} of what it can sustain)"
    evidence += f", {_UNIT_NAMES.get(other, other)} at {_pct(other_load)}" if other else ""
    evidence += f"; most of its time goes to dispatches with a load above {BUSY}%" if row["load"] < BUSY else ""
    return Words(unit.metric, sentence(evidence), _RELIEF[name])


def latency_bound(row: Row) -> Words:
    metric = UNITS[row["busiest"]].metric if row["wave_wait_pct"] is None else "wave_wait_pct"
    evidence = f"The highest load is {_load(row, row['busiest'])}"
    evidence += _also(row, "wave_wait_pct", "; waves wait {} of the time")
    if _is_short(row):
        advice = "Fuse it or give each launch more work: it ends before the GPU is up to speed."
        return Words(metric, f"{evidence}; it lasts only {duration(row['usual_ns'])}", advice)
    advice = "Keep more work in flight: issue independent loads early, use fewer barriers."
    return Words(metric, evidence + _also(row, "occupancy_pct", "; occupancy is {}"), advice)


def mixed_bounds(row: Row) -> Words:
    evidence = f"Its dispatches are limited by different units; on average, {_load(row, row['busiest'])} is the busiest"
    return Words(UNITS[row["busiest"]].metric, evidence, "Diagnose one launch shape or one dispatch at a time.")


def low_occupancy(row: Row) -> Words:
    group, registers = row["workgroup_size"], (row["vgprs"] or 0) + (row["agprs"] or 0)
    groups = counted(-(-(row["grid_size"] or 0) // group), "workgroup")
    limiter, cause, advice = {
        "vgprs": (
            "VGPRs",
            f"{registers} for each work-item",
            "Use fewer VGPRs: set __launch_bounds__, unroll less, or split it.",
        ),
        "lds": ("LDS", f"{size(row['lds_bytes'])} for each workgroup", "Use less LDS: smaller tiles or one buffer."),
        "workgroup": (
            "workgroup size",
            f"only whole workgroups of {group:,} fit",
            "Try workgroups of 128 or 256 work-items.",
        ),
        "lanes": (
            "workgroup size",
            f"{group:,} fills {_pct(100 * row['filled'])} of the lanes",
            "Make the workgroup size a multiple of the wave size, such as 256.",
        ),
        "grid": (
            "a small grid",
            f"{groups} for {number(row['cu_per_gpu'])} CUs",
            "Launch more workgroups: give each less work, or batch several launches.",
        ),
    }[row["limiter"]]
    evidence = f"At most {math.ceil(row['limit_pct'])}% occupancy, limited by {limiter}: {cause}"
    if row["bound"] is None and row["limiter"] in ("vgprs", "lds"):
        advice += " Tuned matrix kernels do this on purpose."
    return Words(LIMIT, evidence + _also(row, "occupancy_pct", " ({} measured)"), advice)


def lds_bank_conflicts(row: Row) -> Words:
    shares = [_also(row, "lds_conflict_share_pct", "{} of LDS cycles")]
    shares += [_also(row, "lds_conflict_load_pct", "{} of the kernel's cycles")]
    advice = "Pad each row of the LDS tile by one element, or swizzle its index."
    metric = "lds_conflict_share_pct" if shares[0] else "lds_conflict_load_pct"
    return Words(metric, f"Bank conflicts take {' and '.join(filter(None, shares))}", advice)


def uncoalesced_access(row: Row) -> Words:
    evidence = f"Accesses take {row['access_spread']:.1f}× the cache lookups of contiguous ones"
    if lookups := row["l1_lookups_per_instruction"]:
        evidence += f": {lookups:.0f} for each instruction"
    advice = "Give neighbouring work-items neighbouring addresses, or transpose in LDS."
    return Words("access_spread", evidence, advice)


def register_spills(row: Row) -> Words:
    advice = "Allow more registers with __launch_bounds__, or keep fewer values alive."
    beside = f", beside {row['vgprs']} VGPRs" if row["vgprs"] else ""
    if requests := row["spill_request_count"]:
        evidence = f"Spilled registers cost {number(requests)} memory requests in each launch{beside}"
        return Words("spill_request_count", evidence, advice)
    evidence = f"Each work-item keeps {size(row['scratch_bytes'])} in scratch memory{beside}"
    if 0 < (row["vgprs"] or 0) < FEW_REGISTERS:
        evidence += ": so few suggest a private array or a call"
        advice = "Index private arrays only by constants, and inline the functions it calls."
    return Words("scratch_per_work_item", evidence, advice)


def divergence(row: Row) -> Words:
    evidence = f"Only {_pct(row['active_lane_pct'])} of the lanes are active in the average vector instruction"
    return Words("active_lane_pct", evidence, "Group the work so that the lanes of a wave take the same branches.")


def low_cache_hit_rate(row: Row) -> Words:
    evidence = f"The hit rate is {_pct(row['l2_hit_pct'])} in L2" + _also(row, "l1_hit_pct", " and {} in L1")
    return Words(
        "l2_hit_pct", evidence, "If it reads any data twice, tile the work to fit the cache. Streams just miss."
    )


def atomic_contention(row: Row) -> Words:
    stalls = (row["atomic_stall_load_pct"] or 0) >= 1
    parts = [_also(row, "atomic_request_pct", "make up {} of L2 requests")]
    parts += [_also(row, "atomic_stall_load_pct", "stall L1 for {} of the kernel's cycles")] if stalls else []
    evidence = f"Atomics {' and '.join(filter(None, parts))}"
    evidence += ", while no unit is busy" if row["bound"] == LATENCY else ""
    advice = "Combine values in the wave or in LDS, then issue one atomic for each workgroup."
    return Words("atomic_stall_load_pct" if stalls else "atomic_request_pct", evidence, advice)


def _is_short(row: Row) -> bool:
    return row["usual_ns"] is not None and row["usual_ns"] < SHORT_NS


def _pct(value: float) -> str:
    return "<1%" if 0 < value < 1 else f"{value:.0f}%"


def _also(row: Row, reading: str, template: str) -> str:
    return "" if row[reading] is None else template.format(_pct(row[reading]))


def _load(row: Row, unit: str) -> str:
    return f"{_UNIT_NAMES.get(unit, unit)} at {_pct(row[UNITS[unit].metric])} of peak"


def _busiest_of_side(row: Row, memory: bool) -> tuple[str, float]:
    side = [name for name, unit in UNITS.items() if unit.memory == memory and row[unit.metric] is not None]
    loads = [(name, row[UNITS[name].metric]) for name in side]
    return max(loads, key=lambda load: round(load[1]), default=("", 0))  # a tie goes to the named unit, the first
