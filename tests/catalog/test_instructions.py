import pytest

from tuiprof.catalog.instructions.opcodes import class_of, matrix_of
from tuiprof.catalog.instructions.tables import gfx9_rules, stalls
from tuiprof.model.samples import INSTRUCTION_TYPES, STALL_REASONS


def test_classes_go_by_the_longest_prefix_or_the_bare_sass_mnemonic():
    expected = {
        "v_mfma_f32_4x4x1f32": "matrix",
        "v_add_f32_e32": "vector",
        "s_load_dword": "scalar",
        "ds_read_b32": "lds",
        "scratch_load_dword": "memory",
        "s_cbranch_execz": "branch",
        "s_barrier_wait": "barrier",
        "s_wait_loadcnt": "wait",
        "LDS.U.128": "lds",
        "zq_future": "unknown",
    }
    assert {opcode: class_of(opcode) for opcode in expected} == expected


@pytest.mark.parametrize(
    ("opcode", "matrix"),
    [
        ("v_mfma_f32_32x32x8f16", ("32x32x8", "f16", "f32")),
        ("v_mfma_f32_16x16x16bf16_1k", ("16x16x16", "bf16", "f32")),
        ("v_mfma_f32_4x4x4_16b_f16", ("4x4x4", "f16", "f32")),
        ("v_mfma_f32_16x16x32_fp8_bf8", ("16x16x32", "fp8/bf8", "f32")),
        ("v_mfma_scale_f32_16x16x128_f8f6f4", ("16x16x128", "f8f6f4", "f32")),
        ("v_wmma_i32_16x16x16_iu8", ("16x16x16", "iu8", "i32")),
        ("HMMA.1688.F32.TF32", ("16x8x8", "tf32", "f32")),
        ("HMMA.16816.F16", ("16x8x16", "f16", "f16")),
        ("IMMA.16832.S8.S8", ("16x8x32", "s8", "i32")),
        ("HGMMA.64x128x16.F32.BF16", ("64x128x16", "bf16", "f32")),
        ("v_add_f32", (None, None, None)),
    ],
)
def test_matrix_shapes(opcode, matrix):
    assert matrix_of(opcode) == matrix


def test_every_reason_is_explained_briefly():
    assert set(STALL_REASONS) <= set(stalls())
    assert [name for name, one in stalls().items() if len(name + one.meaning) > 64 or len(one.label) > 10] == []


def test_the_rules_name_only_real_types_and_reasons():
    for group in gfx9_rules().group:
        assert set(group.types) <= set(INSTRUCTION_TYPES)
        assert set(group.stalls) <= set(STALL_REASONS)
