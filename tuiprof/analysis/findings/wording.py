"""The evidence and advice of each finding, from a kernel's readings. Evidence leads with what matters most."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tuiprof.analysis.findings.loads import UNITS
from tuiprof.model.units import counted, duration, number, size

Row = Mapping[str, Any]
Words = tuple[str, str]

SHORT_NS = 20_000  # filling and draining a GPU takes some microseconds, which is much of such a kernel

_UNIT_NAMES = {
    "HBM": "device memory",
    "matrix": "matrix cores",
    "vector": "vector units",
    "scalar": "scalar unit",
    "memory": "busiest memory unit",
    "compute": "busiest compute pipe",
}
_RELIEF = {
    "HBM": "Move fewer bytes: fuse it with neighbouring kernels, reuse what it loads, or use narrower types.",
    "L2": "Keep reused data closer: hold it in registers or stage it in LDS.",
    "L1": "Use fewer, wider loads and stores, and keep reused values in registers.",
    "LDS": "Keep reused values in registers, and read LDS in wider words.",
    "memory": "Move fewer bytes: reuse what it loads, in registers or LDS.",
    "matrix": "Use a narrower type if accuracy allows; little else will speed it up.",
    "vector": "Do less arithmetic: use narrower or packed types, fast maths, or the matrix cores.",
    "scalar": "Hoist index arithmetic and uniform branches out of loops, or unroll them.",
    "compute": "Issue fewer instructions: use narrower types, fast maths, or the matrix cores.",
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
}


def in_nvidia_words(text: str) -> str:
    for amd, nvidia in _NVIDIA_WORDS.items():
        text = text.replace(amd, nvidia)
    return sentence(text)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def unit_bound(row: Row) -> Words:
    unit = row["bound"]
    return sentence(_load(row, unit) + _busiest_of_side(row, memory=not UNITS[unit].memory)), _RELIEF[unit]


def latency_bound(row: Row) -> Words:
    evidence = f"Nothing is busier than {_load(row, row['busiest'])}"
    evidence += _also(row, "wave_wait_pct", "; waves wait {} of the time")
    if _is_short(row):
        advice = "Fuse it with its neighbours or give each launch more work: it ends before the GPU is up to speed."
        return f"{evidence}; it lasts only {duration(row['usual_ns'])}", advice
    advice = "Keep more work in flight: issue independent loads early, and use fewer barriers."
    return evidence + _also(row, "occupancy_pct", "; occupancy is {}"), advice


def low_occupancy(row: Row) -> Words:
    group, registers = row["workgroup_size"], (row["vgprs"] or 0) + (row["agprs"] or 0)
    groups = counted(-(-(row["grid_size"] or 0) // group), "workgroup")
    limiter, cause, advice = {
        "vgprs": (
            "VGPRs",
            f"{registers} for each work-item",
            "Use fewer VGPRs: set __launch_bounds__, unroll less, or split the kernel.",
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
    evidence = f"Occupancy is held to {_pct(row['limit_pct'])} by {limiter}: {cause}"
    if row["bound"] is None and row["limiter"] in ("vgprs", "lds"):
        advice += " Tuned matrix kernels do this on purpose."
    return evidence + _also(row, "occupancy_pct", " ({} measured)"), advice


def lds_bank_conflicts(row: Row) -> Words:
    shares = [_also(row, "lds_conflict_share_pct", "{} of LDS cycles")]
    shares += [_also(row, "lds_conflict_load_pct", "{} of the kernel's cycles")]
    advice = "Pad each row of the LDS tile by one element, or swizzle its index."
    return f"Bank conflicts take {' and '.join(filter(None, shares))}", advice


def uncoalesced_access(row: Row) -> Words:
    evidence = f"Memory accesses take {row['access_spread']:.1f}× the cache lookups of contiguous ones"
    if lookups := row["l1_lookups_per_instruction"]:
        evidence += f": {lookups:.0f} for each instruction"
    return evidence, "Give neighbouring work-items neighbouring addresses: change the layout, or transpose in LDS."


def register_spills(row: Row) -> Words:
    if requests := row["spill_request_count"]:
        evidence = f"Spilled registers cost {number(requests)} memory requests in each launch"
    else:
        evidence = f"Each work-item has {size(row['scratch_bytes'])} of scratch memory, for spills or stack arrays"
    evidence += f", beside {row['vgprs']} VGPRs" if row["vgprs"] else ""
    return evidence, "Allow more registers with __launch_bounds__, and index private arrays only by constants."


def divergence(row: Row) -> Words:
    evidence = f"Only {_pct(row['active_lane_pct'])} of the lanes are active in the average vector instruction"
    return evidence, "Group the work so that the lanes of a wave take the same branches and trip counts."


def low_cache_hit_rate(row: Row) -> Words:
    evidence = f"The hit rate is {_pct(row['l2_hit_pct'])} in L2" + _also(row, "l1_hit_pct", " and {} in L1")
    return evidence, "If it reads any data twice, tile the work to fit the cache. A pure stream misses by nature."


def atomic_contention(row: Row) -> Words:
    parts = [_also(row, "atomic_request_pct", "make up {} of L2 requests")]
    if (row["atomic_stall_load_pct"] or 0) >= 1:
        parts.append(_also(row, "atomic_stall_load_pct", "stall L1 for {} of the kernel's cycles"))
    evidence = f"Atomics {' and '.join(filter(None, parts))}"
    evidence += ", while no unit is busy" if row["bound"] == "latency" else ""
    return evidence, "Combine values within the wave or in LDS first, then issue one atomic for each workgroup."


def _is_short(row: Row) -> bool:
    return row["usual_ns"] is not None and row["usual_ns"] < SHORT_NS


def _pct(value: float) -> str:
    return "<1%" if 0 < value < 1 else f"{value:.0f}%"


def _also(row: Row, reading: str, template: str) -> str:
    return "" if row[reading] is None else template.format(_pct(row[reading]))


def _load(row: Row, unit: str) -> str:
    return f"{_UNIT_NAMES.get(unit, unit)} at {_pct(row[UNITS[unit].metric])} of peak"


def _busiest_of_side(row: Row, memory: bool) -> str:
    loads = {name: row[unit.metric] for name, unit in UNITS.items() if unit.memory == memory}
    known = {name: load for name, load in loads.items() if load is not None}
    if not known:
        return ""
    name = max(known, key=lambda name: round(known[name]))  # a tie goes to the named unit, which comes first
    return f", {_UNIT_NAMES.get(name, name)} at {_pct(known[name])}"
