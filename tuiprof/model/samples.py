"""The vocabulary of PC samples: instruction types, stall reasons and the packed arbiter state."""

from __future__ import annotations

TYPE_PREFIX = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_TYPE_"
REASON_PREFIX = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_"
FRAME_SEPARATOR = " -> "  # between the inlined frames of a source, leaf first

# Both are in the order of their codes. A code beyond them is kept as text, such as UNKNOWN_17.
INSTRUCTION_TYPES = (
    "NONE", "VALU", "MATRIX", "SCALAR", "TEX", "LDS", "LDS_DIRECT", "FLAT", "EXPORT", "MESSAGE", "BARRIER",
    "BRANCH_NOT_TAKEN", "BRANCH_TAKEN", "JUMP", "OTHER", "NO_INST", "DUAL_VALU",
)  # fmt: skip
STALL_REASONS = (
    "NONE", "NO_INSTRUCTION_AVAILABLE", "ALU_DEPENDENCY", "WAITCNT", "INTERNAL_INSTRUCTION", "BARRIER_WAIT",
    "ARBITER_NOT_WIN", "ARBITER_WIN_EX_STALL", "OTHER_WAIT", "SLEEP_WAIT",
)  # fmt: skip

# Masks for the `arbiter` column. A pipe's issue bit says that it was given an instruction in the sampled cycle,
# from any wave, and its stall bit that it refused one.
PIPES = ("valu", "matrix", "lds", "lds_direct", "scalar", "vmem_tex", "flat", "exp", "misc", "brmsg")
ISSUE_BIT = {pipe: 1 << place for place, pipe in enumerate(PIPES)}
STALL_BIT = {pipe: bit << len(PIPES) for pipe, bit in ISSUE_BIT.items()}
DUAL_ISSUE_BIT = 1 << 2 * len(PIPES)

# The same masks under the profiler's own field names.
ARBITER_FIELDS = {
    **{f"arb_state_issue_{pipe}": bit for pipe, bit in ISSUE_BIT.items()},
    **{f"arb_state_stall_{pipe}": bit for pipe, bit in STALL_BIT.items()},
    "dual_issue_valu": DUAL_ISSUE_BIT,
}
