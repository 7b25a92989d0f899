import pytest

from tests.builders import make_study, open_study
from tests.loaded import CU_CYCLES, dispatch, loaded
from tuiprof.analysis.findings.diagnosis import findings
from tuiprof.model.selection import Selection

HEALTHY = dispatch()
FLAWS = {
    "lds-bank-conflicts": ({"lds": 20, "SQ_LDS_BANK_CONFLICT": CU_CYCLES / 10}, "50% of LDS cycles and 10% of"),
    "uncoalesced-access": ({"TCP_TOTAL_ACCESSES_sum": HEALTHY["TCP_TOTAL_CACHE_ACCESSES_sum"]}, "4.0×"),
    "register-spills": ({"scratch_bytes": 256, "vgprs": 128}, "256 B in scratch memory, beside 128 VGPRs"),
    "divergence": ({"vector": 40, "SQ_THREAD_CYCLES_VALU": 16 * CU_CYCLES * 0.4}, "Only 25% of the lanes"),
    "low-cache-hit-rate": ({"l2_hit": 5, "hbm": 30}, "5% in L2 and 50% in L1"),
    "atomic-contention": ({"TCC_ATOMIC_sum": HEALTHY["TCC_REQ_sum"] / 2}, "50% of L2 requests"),
    "low-occupancy": ({"vgprs": 256}, "At most 25% occupancy"),
}


def found(study):
    return {row["finding"]: row for row in findings(study, Selection()).to_dicts()}


@pytest.mark.parametrize("finding", FLAWS)
def test_a_flaw_comes_before_the_latency_that_it_causes(finding):
    changes, evidence = FLAWS[finding]
    study = loaded(dispatch(**changes))
    rows = found(study)
    assert list(rows) == [finding, "latency-bound"]
    assert evidence in rows[finding]["evidence"]
    assert rows[finding]["advice"] and rows[finding]["metric"] in study.scope.metrics


@pytest.mark.parametrize("finding", FLAWS)
def test_no_flaw_rests_on_a_suspect_dispatch(finding):
    assert not found(loaded(dispatch(**FLAWS[finding][0], GRBM_GUI_ACTIVE=0)))


@pytest.mark.parametrize(
    ("finding", "counter"),
    [
        ("lds-bank-conflicts", "SQ_LDS_BANK_CONFLICT"),
        ("uncoalesced-access", "TCP_TOTAL_ACCESSES_sum"),
        ("register-spills", "scratch_bytes"),
        ("divergence", "SQ_THREAD_CYCLES_VALU"),
        ("low-cache-hit-rate", "TCC_HIT_sum"),
        ("atomic-contention", "TCC_ATOMIC_sum"),
        ("low-occupancy", "vgprs"),
    ],
)
def test_no_flaw_rests_on_missing_data(finding, counter):
    assert finding not in found(loaded(dispatch(**FLAWS[finding][0]), without=[counter]))


@pytest.mark.parametrize(
    "harmless",
    [
        {"lds": 1, "SQ_LDS_BANK_CONFLICT": CU_CYCLES / 200},
        {"vector": 1, "SQ_THREAD_CYCLES_VALU": 16 * CU_CYCLES / 100},
        {"l2_hit": 5, "hbm": 1},
        {"vgprs": 256, "matrix": 90},
    ],
)
def test_a_flaw_that_costs_nothing_is_not_reported(harmless):
    assert [name for name in found(loaded(dispatch(**harmless))) if not name.endswith("-bound")] == []


def test_a_flaw_of_another_unit_comes_after_the_bound():
    changes = FLAWS["lds-bank-conflicts"][0]
    assert list(found(loaded(dispatch(**changes, matrix=90)))) == ["compute-bound", "lds-bank-conflicts"]


@pytest.mark.parametrize(
    ("launch", "evidence"),
    [
        ({"vgprs": 128, "agprs": 128}, "25% occupancy, limited by VGPRs: 256 for each work-item"),
        ({"lds_bytes": 65536}, "13% occupancy, limited by LDS: 64 KiB for each workgroup"),
        ({"workgroup_size": 16}, "25% occupancy, limited by workgroup size: 16 fills 25% of the lanes"),
        ({"workgroup_size": 640, "vgprs": 128}, "32% occupancy, limited by workgroup size: only whole workgroups"),
        ({"grid_size": 256 * 50}, "7% occupancy, limited by a small grid: 50 workgroups for 100 CUs"),
    ],
)
def test_low_occupancy_names_its_limiter_even_without_counters(launch, evidence):
    counters = [name for name in HEALTHY if name[0].isupper()]
    assert evidence in found(loaded(dispatch(**launch), without=counters))["low-occupancy"]["evidence"]


def test_scratch_beside_few_registers_is_not_put_down_to_spilling():
    assert "private array" in found(loaded(dispatch(scratch_bytes=48)))["register-spills"]["evidence"]


def test_the_longest_kernel_comes_first():
    study = loaded(dispatch("once"), dispatch("twice"), dispatch("twice"))
    assert findings(study, Selection())["kernel"].to_list() == ["twice", "once"]


def test_a_dominant_stall_is_a_finding():
    samples = {"kernel": "k", "instruction": "s_barrier", "issued": False, "stall_reason": "BARRIER_WAIT"}
    study = make_study({"kernel": ["k"]}, samples=[{**samples, "samples": 500, "method": "stochastic"}])
    assert "500 samples stall on BARRIER_WAIT" in found(study)["dominant-stall"]["evidence"]


def test_nvidia_kernels_are_described_in_nvidia_words_and_its_rules_are_credited():
    launch = {name: [HEALTHY[name]] for name in ("grid_size", "workgroup_size")}
    rule = {"dispatch_id": 0, "rule": "CPIStall", "text": "Warps stall. Try less.", "speedup_pct": 12.3}
    study = make_study({**launch, "vgprs": [255]}, arch="sm_90", advice=[{**rule, "credit": "Nsight Compute"}])
    ours, theirs = found(study).values()
    assert "limited by registers: 255 for each thread" in ours["evidence"]
    assert (theirs["evidence"], theirs["advice"]) == ("Estimated speedup 12%. Warps stall", "Try less.")
    assert (ours["credit"], theirs["credit"]) == ("tuiprof", "Nsight Compute")


@pytest.mark.parametrize(
    ("profile", "finding", "flawed"),
    [
        ("pair-bank-conflicts", "lds-bank-conflicts", "transpose_conflict"),
        ("pair-coalescing", "uncoalesced-access", "memcpy_uncoalesced"),
    ],
)
def test_only_the_flawed_twin_gets_the_finding(shared, profile, finding, flawed):
    table = findings(open_study(shared / "amd" / profile), Selection())
    assert table.filter(finding=finding)["short_name"].to_list() == [flawed]


def test_a_contiguous_stream_is_not_blamed_for_missing_the_cache():
    scattered = FLAWS["uncoalesced-access"][0]
    assert list(found(loaded(dispatch(l2_hit=5, hbm=80)))) == ["memory-bound"]
    assert "low-cache-hit-rate" in found(loaded(dispatch(l2_hit=5, hbm=80, **scattered)))
