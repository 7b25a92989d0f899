import pytest

from tests.sampled import at, gemm, sampled
from tests.traced import LOAD, write_trace
from tuiprof.analysis.samples.hotspots import hotspots
from tuiprof.analysis.samples.listing import folded
from tuiprof.analysis.samples.registers import readers, writers
from tuiprof.catalog.instructions.opcodes import matrix_cycles
from tuiprof.catalog.instructions.operands import operands_of
from tuiprof.model.selection import Selection

ALL, ADD = Selection(), "v_add_f32 v0, v0, v0"


def program(*code):
    """A pair is a branch and the index of its target."""
    texts = [one if isinstance(one, str) else f"{one[0]} {(one[1] - n - 1) % 2**16}" for n, one in enumerate(code)]
    return sampled(*(at(4 * n, text, 10) for n, text in enumerate(texts)), at(4 * len(code), "s_endpgm"))


@pytest.mark.parametrize(
    ("code", "gutter"),
    [
        ([ADD, ADD, ("s_cbranch_scc1", 1), ("s_cbranch_scc0", 0)], ["┌", "│┌", "│└", "└"]),
        ([ADD, ("s_cbranch_vccnz", 0), ADD, ("s_branch", 0)], ["┌", "│", "│", "└"]),
        ([("s_branch", 2), ADD, ADD, ("s_cbranch_scc1", 1)], [None, "┌", "│", "└"]),
        ([ADD, ADD, ("s_cbranch_scc1", 0), ("s_cbranch_scc1", 1)], ["┌", "│┌", "││", "└└"]),
        ([("s_cbranch_execz", 3), ADD, "s_endpgm", ("s_branch", 1)], [None] * 4),
    ],
    ids=["nested", "two branches back", "entered in the middle", "overlapping", "a rare block"],
)
def test_loops_are_found_from_backward_branches(code, gutter):
    assert hotspots(program(*code), ALL, "address")["loops"].to_list()[:-1] == gutter


def test_a_loop_includes_its_inner_loops_and_samples_count_no_iterations():
    table = hotspots(program(ADD, ADD, ("s_cbranch_scc1", 1), ("s_cbranch_scc0", 0)), ALL, "loop")
    assert table.select("address", "depth", "pct", "own_pct").rows() == [(0, 1, 100, 50), (4, 2, 50, 50)]
    assert table.select("iterations_per_wave", "mix").row(0) == (None, "2 vector, 2 branch")
    assert "thread trace" in table["reason"][0]


def test_a_traced_loop_has_iterations_cycles_and_matrix_needs(tmp_path, rows):
    (loop,) = rows("hotspots", write_trace(tmp_path, rounds=3), "--by", "loop")
    assert (loop["address"], loop["iterations_per_wave"], loop["cycles_per_iteration"]) == (LOAD, 10, 524)
    assert (loop["matrix_instructions"], loop["matrix_cycles"], loop["waves_per_simd"]) == (1, 16, 1)
    assert loop["matrix_pipe_pct"] == pytest.approx(1600 / 524)
    assert loop["source"] == "/b/k.hip:2"


def test_the_listing_labels_targets_and_gives_cycles_for_each_hit(tmp_path, run, rows):
    folder = write_trace(tmp_path)
    text = " ".join(run("hotspots", folder, "--by", "address").stdout.split())
    assert "┌L1: global_load_dword" in text and "└ s_cbranch_scc1 ↑L1" in text
    assert rows("hotspots", folder, "--by", "address")[3]["cycles_per_hit"] == 450


def test_cold_code_folds_without_losing_samples():
    study = sampled(*(at(4 * n, ADD, {0: 5000, 15: 1}.get(n, 0) + 1000 * (n > 34)) for n in range(40)))
    table = folded(study, hotspots(study, ALL, "address"))
    assert table.filter(table["folded"].is_not_null()).select("address", "folded", "samples").rows() == [(16, 28, 1)]
    assert (table.height, table["pct"].sum()) == (13, pytest.approx(100))


@pytest.mark.parametrize(
    ("text", "written", "read"),
    [
        ("global_load_dwordx2 v[4:5], v[0:1], off", "v4 v5", "v0 v1"),
        ("global_store_dword v[0:1], v2, off", "", "v0 v1 v2"),
        ("buffer_load_dword v1, s[0:1], 0 offen lds", "", "v1 s0 s1"),
        ("global_atomic_add v0, v1, v2, off glc", "v0", "v1 v2"),
        ("v_fmac_f32_e32 v0, v1, s2", "v0", "v0 v1 s2"),
        ("v_add_co_u32_e32 v0, vcc, s0, v1", "v0 vcc", "s0 v1"),
        ("s_cmp_eq_u32 s0, 0", "scc", "s0"),
        ("s_cbranch_vccnz 12", "", "vcc"),
        ("v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v2, s3", "v0 v2", "v1 s3"),
        ("@!P0 LDG.E.64 R4, [R2.64]", "R4 R5", "P0 R2 R3"),
        ("ISETP.GE.AND P0, PT, R0, UR4, PT", "P0", "R0 UR4"),
        ("STG.E [R2.64], R7", "", "R2 R3 R7"),
    ],
)
def test_operands(text, written, read):
    assert operands_of(text) == (set(written.split()), set(read.split()))


def test_registers_lead_round_the_loop():
    study = program(
        "v_mov_b32 v9, 0", "v_mul_f32 v1, v2, v9", "v_mov_b32 v2, v3", ("s_cbranch_scc1", 1), "v_mov_b32 v5, v1"
    )
    table = hotspots(study, ALL, "address")
    assert [use.instruction.address for use in writers(study, table.row(1, named=True))] == [8, 0]
    assert [use.instruction.address for use in readers(study, table.row(2, named=True))] == [4]
    assert not readers(gemm(), hotspots(gemm(), ALL, "address").row(0, named=True))


@pytest.mark.parametrize(
    ("text", "generation", "cycles"),
    [
        ("v_mfma_f32_32x32x8_f16", "gfx9", 32),
        ("v_mfma_f32_32x32x8f16", "gfx9", 64),
        ("v_mfma_f32_16x16x4_f32", "gfx9", 32),
        ("v_mfma_f32_16x16x4_4b_f16", "gfx9", 32),
        ("v_smfmac_f32_16x16x32_f16", "gfx9", 16),
        ("v_mfma_f64_4x4x4_4b_f64", "gfx9", 16),
        ("v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3] cbsz:4 blgp:4", "gfx9", 16),
        ("v_mfma_f32_16x16x128_f8f6f4 a[0:3]", "gfx9", 32),
        ("v_wmma_f32_16x16x16_f16", "gfx10", 32),
        ("v_wmma_f32_16x16x16_f16", "gfx12", 16),
        ("HMMA.16816.F32", "gfx9", None),
    ],
)
def test_matrix_cycles(text, generation, cycles):
    assert matrix_cycles(text, generation) == cycles
