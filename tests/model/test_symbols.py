import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuiprof.model.symbols import demangle, elide, short_names


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("_Z4axpyIdEvT_PKS0_PS0_.kd", "void axpy<double>(double, double const*, double*)"),
        ("copy(int*) [clone .kd]", "copy(int*)"),
        ("f", "f"),
        ("_Znot_mangled", "_Znot_mangled"),
        ("", "(unnamed kernel)"),
    ],
)
def test_demangling(written, name):
    assert demangle(written) == name


@pytest.mark.parametrize(
    "expected",
    [
        {"void ns::(anonymous namespace)::gemm<ns::half, 128>(float*)": "gemm<half,128>"},
        {"fill(int*)": "fill(int)", "fill(float*)": "fill(float)"},
        {"one::step(int)": "step(one)", "two::step(int)": "step(two)"},
        {"void sweep<a_long_vector_type<unsigned long long, 2u>, 256, 8u>()": "sweep<a_long_vector_type<…>,256,8u>"},
        {
            f"void map<4, {'Wrapper' * 7}<Add>>()": "map<Add…>",
            f"void map<8, {'Wrapper' * 7}<Multiply>>()": "map<Multiply…>",
        },
    ],
)
def test_short_names_keep_what_tells_kernels_apart(expected):
    assert short_names(expected) == expected


_PIECES = ["a", "b", "void ", "::", "<", ">", "(", ")", ", ", "1", "*", "#1", "…", "long_" * 12]


@given(st.sets(st.lists(st.sampled_from(_PIECES), min_size=1, max_size=12).map("".join), max_size=12))
def test_no_two_kernels_get_the_same_short_name(names):
    short = short_names(names)
    assert len(set(short.values())) == len(names)
    assert all(len(label) <= 56 for label in short.values())


def test_eliding_keeps_both_ends():
    assert elide("gemm_tile_128", 9) == "gemm…_128"


def test_eliding_widens_an_earlier_cut():
    assert elide("benchmark<vector_type<…>,256,512u>", 26) == "benchmark<vect…>,256,512u>"


@given(st.text("ab…", max_size=30), st.integers(1, 30))
def test_elided_text_fits(text, width):
    assert len(elide(text, width)) <= width
