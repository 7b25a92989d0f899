import shlex

import pytest

from tuiprof.catalog.collecting import collecting_command
from tuiprof.catalog.counters import as_metric, meant_by
from tuiprof.expr.tree import NOT_COLLECTED, Missing
from tuiprof.model.profile import Counter


@pytest.mark.parametrize(
    ("counter", "unit", "count"),
    [
        (Counter("SQ_WAVES@pass_2"), "", True),
        (Counter("TA_BUSY_avr"), "", False),
        (Counter("VALUBusy"), "%", False),
        (Counter("LdsBankConflict"), "", False),
        (Counter("FETCH_SIZE"), "KiB", True),
        (Counter("dram__bytes.sum", unit="bytes"), "bytes", True),
        (Counter("gpu__time_duration.sum", unit="ns"), "ns", False),
    ],
)
def test_only_counts_of_events_can_be_normalised(counter, unit, count):
    assert (as_metric(counter).unit, as_metric(counter).count) == (unit, count)


def collecting(arch, *counters, kernel=""):
    return collecting_command(arch, [Missing(name=name, reason=NOT_COLLECTED) for name in counters], kernel)


def test_counters_that_fit_one_pass_go_on_the_command_line():
    command = collecting("gfx90a", "SQ_INST_LEVEL_VMEM_ACCUM", "SQ_INSTS_VMEM@SQ_INST_LEVEL_VMEM")
    assert command.startswith("rocprofv3 --pmc VmemLatency SQ_INSTS_VMEM --")


def test_counters_are_split_into_passes_by_block():
    words = shlex.split(collecting("gfx942", "TA_A", "TA_B", "TA_C", "SQ_A"))
    assert words[:4] == ["printf", "pmc: %s\\n", "TA_A TA_B SQ_A", "TA_C"]


def test_each_vendor_has_its_own_profiler():
    assert collecting("sm_90", "sm__a.sum", "sm__b.sum").startswith("ncu --metrics sm__a.sum,sm__b.sum ")
    assert collecting_command("gfx942").startswith("rocprof-compute profile")


def test_a_real_counter_is_not_taken_for_a_slip_of_another():
    collected = ("SQ_INSTS_VALU", "SQ_BUSY_CYCLES", "TCC_EA_RDREQ_sum", "TCC_HIT[1]")
    real = ("SQ_INSTS_SALU", "SQC_BUSY_CYCLES", "TCC_EA0_RDREQ_sum", "TCC_HIT[10]")
    assert [meant_by(name, collected) for name in real] == [None] * 4
    assert meant_by("SQ_INST_VALU", collected) == "SQ_INSTS_VALU"


def test_a_pass_has_at_most_four_l2_counters():
    words = shlex.split(collecting("gfx942", *(f"TCC_{name}_sum" for name in "ABCDE"), kernel="gemm<1>"))
    assert [len(one.split()) for one in words[2:4]] == [4, 1]
    assert words[words.index("--kernel-include-regex") + 1] == "gemm<1>"


def test_a_counter_that_rocprofv3_lacks_is_left_to_rocprof_compute():
    assert collecting("gfx942", "SQ_INST_LEVEL_SMEM_ACCUM").startswith("rocprof-compute profile")


@pytest.mark.parametrize(("arch", "spelling"), [("gfx90a", "TCC_EA_RDREQ_sum"), ("gfx942", "TCC_EA0_RDREQ_sum")])
def test_fabric_counters_are_spelled_for_the_gpu(arch, spelling):
    assert collecting(arch, "TCC_EA_RDREQ_sum", "TCC_EA0_RDREQ_sum").startswith(f"rocprofv3 --pmc {spelling} --")
