"""The operations and bytes of one call of a GEMM, convolution or attention, counted as PyTorch's flop counter does."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from tuiprof.model.arguments import Arguments

GEMM, CONVOLUTION, ATTENTION = "GEMM", "convolution", "attention"
_TYPES = {
    "half": "float16", "float": "float32", "double": "float64", "char": "int8", "signed char": "int8", "byte": "uint8",
    "unsigned char": "uint8", "short": "int16", "short int": "int16", "int": "int32", "long": "int64",
    "long int": "int64",
}  # fmt: skip
_NO_TENSOR = re.compile(r"|Scalar|\w*List|None|Device|String")
_MOST = 2**62

Shapes = Sequence[Any]


class Work(NamedTuple):
    flops: int
    elements: int  # at the least, with each tensor moved once
    row_lengths: tuple[int, ...] = ()  # of a GEMM: those that can leave its rows unaligned
    is_causal: bool = False  # then a mask saves about half of the `flops`


class Counted(NamedTuple):
    kind: str
    work: Callable[[Shapes, Sequence[str]], Work]


def type_name(recorded: str) -> str:
    """As in `torch.bfloat16`."""
    name = recorded.removeprefix("c10::").lower()
    return _TYPES.get(name, name)


def type_of(arguments: Arguments) -> str | None:
    """That of the first tensor."""
    return next((type_name(one) for one in arguments.types or () if not _NO_TENSOR.fullmatch(one)), None)


def element_bytes(type: str | None) -> float | None:
    bits = re.match(r"[a-z]+(\d+)", type or "")
    return int(bits[1]) / 8 if bits else 1 if type == "bool" else None


def work_of(operator: str, arguments: Arguments) -> Work | None:
    """None for other operators, and where the arguments were not recorded or are not the usual ones."""
    with suppress(KeyError, IndexError, TypeError, ValueError, ArithmeticError):
        work = COUNTED[operator].work(arguments.shapes or (), arguments.values or ())
        return work if isinstance(work.flops, int) and 0 < work.flops < _MOST and work.elements < _MOST else None
    return None


def _gemm(shapes: Shapes, _: Sequence[str], first: int) -> Work:
    (*batch, m, k), (*_batch, inner, n) = shapes[first : first + 2]
    if k != inner:
        raise ValueError
    count, bias = math.prod(batch), math.prod(shapes[0]) if first else 0
    return Work(2 * count * m * n * k, count * (m * k + k * n + m * n) + bias, (k, n))


def _linear(shapes: Shapes, values: Sequence[str]) -> Work:
    """The weight is [N, K]."""
    (*rows, k), weight = shapes[:2]
    return _gemm([[math.prod(rows), k], weight[::-1]], values, 0)


def _convolution(shapes: Shapes, values: Sequence[str]) -> Work:
    (batch, _, *sides), (filters, depth, *window) = shapes[:2]
    stride, padding, dilation, extra = (_each(values[at], len(sides)) for at in (3, 4, 5, 7))
    steps = zip(sides, window, stride, padding, dilation, extra, strict=True)
    if transposed := values[6] == "True":
        out = [(side - 1) * by - 2 * pad + gap * (size - 1) + more + 1 for side, size, by, pad, gap, more in steps]
    else:
        out = [(side + 2 * pad - gap * (size - 1) - 1) // by + 1 for side, size, by, pad, gap, _ in steps]
    weights, channels = math.prod(shapes[1]), depth * int(values[8]) if transposed else filters
    moved = math.prod(shapes[0]) + weights + batch * channels * math.prod(out)
    return Work(2 * batch * weights * math.prod(sides if transposed else out), moved)


def _convolution_backward(shapes: Shapes, values: Sequence[str]) -> Work:
    gradient, input, weight = shapes[:3]
    of_input, of_weight, _ = (word.strip("[] ") == "True" for word in values[10].split(","))
    positions = math.prod((input if values[7] == "True" else gradient)[2:])
    moved = math.prod(gradient) + (1 + of_input) * math.prod(input) + (1 + of_weight) * math.prod(weight)
    return Work(2 * input[0] * math.prod(weight) * positions * (of_input + of_weight), moved)


def _attention(shapes: Shapes, values: Sequence[str], backward: bool, causal_at: int) -> Work:
    tensors = shapes[backward : backward + 3]
    (batch, heads, queries, width), (_b, _h, keys, _w), (*_rest, value_width) = tensors
    moved = sum(map(math.prod, tensors)) + batch * heads * queries * value_width
    widths = 3 * width + 2 * value_width if backward else width + value_width
    return Work(
        2 * batch * heads * queries * keys * widths,
        moved * (1 + backward),
        is_causal="True" in values[causal_at : causal_at + 1],
    )


def _each(recorded: str, sides: int) -> list[int]:
    values = list(map(int, json.loads(recorded)))
    return values * sides if len(values) == 1 else values


COUNTED = {
    **dict.fromkeys(
        ("aten::mm", "aten::bmm", "aten::_scaled_mm", "aten::_int_mm"), Counted(GEMM, partial(_gemm, first=0))
    ),
    **dict.fromkeys(
        ("aten::addmm", "aten::baddbmm", "aten::_addmm_activation"), Counted(GEMM, partial(_gemm, first=1))
    ),
    "vllm::rocm_unquantized_gemm": Counted(GEMM, _linear),
    "aten::convolution": Counted(CONVOLUTION, _convolution),
    "aten::convolution_backward": Counted(CONVOLUTION, _convolution_backward),
    **{
        f"aten::_scaled_dot_product_{backend}_attention{suffix}": Counted(
            ATTENTION, partial(_attention, backward=bool(suffix), causal_at=causal_at)
        )
        for backend, places in {"flash": (4, 11), "efficient": (6, 11), "cudnn": (6, 14)}.items()
        for suffix, causal_at in zip(("", "_backward"), places, strict=True)
    },
}
