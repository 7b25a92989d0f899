import pytest

from tests.training import MS, Trace
from tuiprof.analysis.operators.work import work_of
from tuiprof.model.arguments import Arguments

IMAGES, FILTERS, HEADS = [2, 3, 8, 8], [4, 3, 3, 3], [2, 4, 16, 8]


def convolving(stride, transposed=False):
    return ["", "", "", f"[{stride}, {stride}]", "[1, 1]", "[1, 1]", str(transposed), "[0, 0]", "1"]


@pytest.mark.parametrize(
    ("operator", "shapes", "values", "flops"),
    [
        ("aten::mm", [[2, 3], [3, 5], [2, 5]], None, 60),
        ("aten::baddbmm", [[5], [7, 2, 3], [7, 3, 5]], None, 420),
        ("vllm::rocm_unquantized_gemm", [[2, 3], [5, 3]], None, 60),
        ("aten::convolution", [IMAGES, FILTERS], convolving(2), 2 * 2 * 108 * 16),
        ("aten::convolution", [IMAGES, [3, 4, 3, 3]], convolving(2, True), 2 * 2 * 108 * 64),
        (
            "aten::convolution_backward",
            [[2, 4, 4, 4], IMAGES, FILTERS],
            ["", *convolving(2), "[False, True, True]"],
            6912,
        ),
        ("aten::_scaled_dot_product_flash_attention", [HEADS] * 3, None, 2 * 8 * 256 * 16),
        ("aten::_scaled_dot_product_flash_attention_backward", [HEADS] * 4, None, 2 * 8 * 256 * 40),
        ("aten::convolution", [IMAGES, FILTERS], None, None),
        ("aten::mm", [[2, 3], [4, 5]], None, None),
        ("aten::mm", [["2", 3], [3, 5]], None, None),
        ("aten::add", [[2, 3], [2, 3]], None, None),
    ],
)
def test_operations_are_counted_only_where_the_arguments_tell(operator, shapes, values, flops):
    work = work_of(operator, Arguments(shapes, values=values))
    assert (work and work.flops) == flops


@pytest.fixture
def model(tmp_path):
    trace = Trace()
    trace.add("python_function", "nn.Module: Block_0", 0, 3 * MS)
    trace.add("python_function", "model.py(12): forward", 1000, 2 * MS)
    trace.add("python_function", "nn.Module: Linear_4", 2000, MS)
    trace.add("python_function", "torch/nn/modules/linear.py(1): forward", 3000, MS - 2000)
    trace.operator("aten::linear", 9000, [[4096, 4096], [4096, 4096]], 60_000)
    trace.operator("aten::mm", 10_000, [[4096, 4096], [4096, 4096]], 50_000, **{"Sequence number": 5})
    trace.launch("Memset (Device)", 11_000, 20_000, 50_000, "gpu_memset")
    trace.launch("gemm", 20_000, 70_000, 200_000)
    trace.operator("aten::bmm", 100_000, [[8, 3137, 4096], [8, 4096, 3137]])
    trace.launch("gemm_align1", 101_000, 270_000, 10 * MS)
    trace.operator("autograd::engine::evaluate_function: MmBackward0", 4 * MS, [], thread=2, **{"Sequence number": 5})
    trace.launch("backward", 4 * MS + 1000, 270_000 + 10 * MS, 100_000, thread=2)
    graph = trace.launch("replayed", 5 * MS, 370_000 + 10 * MS, 1000, call="cudaGraphLaunch")
    trace.add("kernel", "replayed", 371_000 + 10 * MS, 1000, 7, device=0, stream=7, correlation=graph)
    return trace.write(tmp_path / "trace.json")


def test_an_operator_counts_its_copies_but_is_rated_by_its_kernels(rows, model):
    (mm,) = (row for row in rows("operators", model) if row["operator"] == "aten::mm")
    assert (mm["calls"], mm["total_ns"], mm["flops"], mm["dtype"]) == (1, 250_000, 2 * 4096**3, "bfloat16")
    assert mm["tflops"] == pytest.approx(2 * 4096**3 / 200_000 / 1000)
    assert mm["pct_of_peak"] == pytest.approx(100 * mm["tflops"] / 989)


def test_a_graphs_kernels_are_grouped_under_its_launch(rows, model):
    assert [(row["calls"], row["dispatches"]) for row in rows("operators", model, "--search", "Graph")] == [(1, 2)]
    assert rows("kernels", model, "--by", "operator", "--kernel", "replayed")[0]["operator"] == "cudaGraphLaunch"


@pytest.mark.parametrize(("by", "name"), [("module", "Block > Linear"), ("line", "model.py(12): forward")])
def test_the_backward_pass_counts_for_the_code_of_its_forward_operator(rows, model, by, name):
    assert [(row[by], row["dispatches"]) for row in rows("operators", model, "--by", by)] == [(name, 3), (None, 2)]


def test_a_shape_far_below_the_peak_is_a_finding(rows, model):
    (slow,) = (row for row in rows("findings", model) if row["finding"] == "slow-shape")
    assert slow["kernel"] == "gemm_align1"
    assert slow["advice"].startswith("Pad its width of 3,137 to 3,152")


def test_grouping_by_module_needs_stacks(run, tmp_path):
    trace = Trace()
    trace.launch("k", 0, 9000, 1000)
    result = run("operators", trace.write(tmp_path / "trace.json"), "--by", "module")
    assert result.exit_code == 2 and "with_stack=True" in result.stderr


def test_stacks_within_old_operators_give_modules_and_lines(rows, tmp_path):
    trace = Trace()
    stack = "torch/nn/functional.py(9): linear;model.py(12): forward;train.py(3): main;"
    trace.operator(
        "aten::mm", 0, [], **{"Call stack": stack, "Module Hierarchy": "TOP(Net)::forward.fc(Linear)::forward"}
    )
    trace.launch("k", 2000, 9000, 1000)
    path = trace.write(tmp_path / "trace.json")
    assert [rows("operators", path, "--by", by)[0][by] for by in ("module", "line")] == [
        "Net > Linear",
        "model.py(12): forward",
    ]


def test_the_masked_half_of_causal_attention_is_no_part_of_its_share_of_peak(rows, tmp_path):
    trace = Trace()
    values = ["", "", "", "0.", "True"]
    trace.operator("aten::_scaled_dot_product_flash_attention", 0, [[8, 8, 4096, 128]] * 3 + [[], []], values=values)
    trace.launch("k", 2000, 9000, MS)
    (row,) = rows("operators", trace.write(tmp_path / "trace.json"))
    assert row["pct_of_peak"] == pytest.approx(50 * row["tflops"] / 989)
