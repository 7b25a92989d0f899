"""Ever looser forms of a kernel's name, by which it is recognised in another build."""

from __future__ import annotations

import re
from collections.abc import Mapping

from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.symbols import split_signature

_CLONE = re.compile(r"\s*\[clone [^\]]*\]|\.(?:kd|intern\.\w+|llvm\.\d+)$")
_NAMESPACE = re.compile(r"\b\w+::")
_VENDOR = re.compile(r"(?<![A-Za-z])(?:cuda|hip|rocm|nv|amd|CUDA|HIP)(?![a-z])")
_LIBRARY = re.compile(r"\b(?:nccl|rccl)")
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+")
_FILLER = re.compile(r"v\d+|kernel")


def undecorated(name: str) -> str:
    """Without return type, parameters, namespaces and the vendor's prefixes."""
    function, template, _ = split_signature(_CLONE.sub("", name))
    text = _LIBRARY.sub("ccl", _VENDOR.sub("", _NAMESPACE.sub("", f"{function}<{template}>")))
    return re.sub(r"[\s_]", "", text)


def untuned(name: str) -> str:
    """Also without the numbers among its template arguments, which are often tile and vector sizes."""
    return re.sub(r"(?<=[<,])-?\d+[ul]*(?=[,>])|#\d+", "", undecorated(name))


def function_name(name: str) -> str:
    return undecorated(name).partition("<")[0]


def words(name: str) -> frozenset[str]:
    function = _NAMESPACE.sub("", split_signature(_CLONE.sub("", name))[0])
    return frozenset(word for word in map(str.lower, _WORD.findall(function)) if not _FILLER.fullmatch(word))


def find_kernel(text: str, short_names: Mapping[str, str], where: str) -> str:
    """The one kernel that has this full or short name, or else whose name contains the text."""
    found = [name for name, short in short_names.items() if text in (name, short)]
    found = found or [name for name in short_names if text == split_signature(name)[0]]
    found = found or [name for name, short in short_names.items() if text.casefold() in f"{name}\n{short}".casefold()]
    if len(found) == 1:
        return found[0]
    if found:
        advice = f"Name one, such as {' or '.join(short_names[name] for name in found[:3])}."
        raise TuiprofError("pair kernels", f"'{text}' fits {len(found)} kernels of {where}", advice)
    advice = suggestion(text, short_names.values(), "`tuiprof kernels` lists the names.")
    raise TuiprofError("pair kernels", f"{where} has no kernel '{text}'", advice)
