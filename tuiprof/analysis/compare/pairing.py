"""Decides which kernel of the baseline became which kernel of the new profile."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from tuiprof.model.errors import TuiprofError, suggestion
from tuiprof.model.symbols import split_signature

# A baseline kernel and its successor. Either may be None, which keeps the other out of any pair.
Match = tuple[str | None, str | None]
CERTAIN = ("name", "hand", "operator name")
_MOST_NAME_TRIALS = 10**6

_CLONE = re.compile(r"\s*\[clone [^\]]*\]|\.(?:kd|intern\.\w+|llvm\.\d+)$")
_NAMESPACE = re.compile(r"\b\w+::")
_VENDOR = re.compile(r"(?<![A-Za-z])(?:cuda|hip|rocm|nv|amd|CUDA|HIP)(?![a-z])")
_LIBRARY = re.compile(r"\b(?:nccl|rccl)")
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+")
_FILLER = re.compile(r"v\d+|kernel")


class Source(NamedTuple):
    """The launches of one kernel by one operator."""

    kernel: str
    operator: str | None


@dataclass(frozen=True)
class Pair:
    """One side is empty for a kernel that was added or removed."""

    base: tuple[Source, ...]
    new: tuple[Source, ...]
    paired_by: str | None = None
    operator: str | None = None  # set where the pair stands for an operator's kernels

    @property
    def guessed(self) -> bool:
        return self.paired_by is not None and self.paired_by not in CERTAIN


def kernels_of(sources: Iterable[Source]) -> list[str]:
    return list(dict.fromkeys(source.kernel for source in sources))


def pair_up(base: Sequence[Source], new: Sequence[Source], matches: Sequence[Match], by_operator: bool) -> list[Pair]:
    """The surest evidence goes first, and each step sees only what the earlier ones left."""
    pool = _Pool(base, new)
    pool.pair_kernels(matches, "hand")
    if by_operator:
        pool.pair_operators("operator name", one_sided=True)
    pool.pair_alike(str, "name")
    pool.pair_alike(undecorated, "bare name")
    pool.pair_alike(untuned, "template")
    pool.pair_operators("operator")
    pool.pair_alike(function_name, "function")
    pool.pair_kernels(_similar(kernels_of(pool.base), kernels_of(pool.new)), "similar name")
    if len(kernels_of(base)) == len(kernels_of(new)) == 1:
        pool.pair_alike(lambda name: "", "only kernel")
    pool.pair_kernels([(name, None) for name in kernels_of(pool.base)], None)
    pool.pair_kernels([(None, name) for name in kernels_of(pool.new)], None)
    return pool.pairs


class _Pool:
    def __init__(self, base: Sequence[Source], new: Sequence[Source]) -> None:
        self.base, self.new = list(base), list(new)
        self.pairs: list[Pair] = []

    def pair_kernels(self, matches: Iterable[Match], how: str | None) -> None:
        old, now = (_grouped(sources, attrgetter("kernel")) for sources in (self.base, self.new))
        sides = [(old.pop(before, ()), now.pop(after, ())) for before, after in matches]
        self._take([Pair(before, after, how if before and after else None) for before, after in sides])

    def pair_alike(self, form: Callable[[str], str], how: str) -> None:
        """Only where a form of the name leaves no choice."""
        old, now = (_unique_by(form, kernels_of(sources)) for sources in (self.base, self.new))
        self.pair_kernels([(name, now[key]) for key, name in old.items() if key in now], how)

    def pair_operators(self, how: str, one_sided: bool = False) -> None:
        old, now = (_grouped(sources, attrgetter("operator")) for sources in (self.base, self.new))
        sides = [(old.get(name, ()), now.get(name, ()), name) for name in old | now if name]
        pairs = [Pair(before, after, how if before and after else None, name) for before, after, name in sides]
        self._take([pair for pair in pairs if pair.paired_by or one_sided])

    def _take(self, pairs: Sequence[Pair]) -> None:
        self.pairs += [pair for pair in pairs if pair.base or pair.new]
        old, now = {one for pair in pairs for one in pair.base}, {one for pair in pairs for one in pair.new}
        self.base, self.new = [one for one in self.base if one not in old], [one for one in self.new if one not in now]


def _grouped(sources: Iterable[Source], key: Callable[[Source], str | None]) -> dict[str | None, tuple[Source, ...]]:
    groups = defaultdict(list)
    for source in sources:
        groups[key(source)].append(source)
    return {name: tuple(members) for name, members in groups.items()}


def _unique_by(form: Callable[[str], str], kernels: Sequence[str]) -> dict[str, str]:
    forms = list(map(form, kernels))
    counts = Counter(forms)
    return {key: name for key, name in zip(forms, kernels, strict=True) if counts[key] == 1}


def _similar(base: Sequence[str], new: Sequence[str]) -> list[Match]:
    """Names of which one only adds words to the other, such as `gemm` and `gemm_tiled`, where there is no rival."""
    if len(base) * len(new) > _MOST_NAME_TRIALS:
        return []
    old, now = ({name: words for name in side if (words := name_words(name))} for side in (base, new))
    alike = [(a, b) for a in old for b in now if old[a] <= now[b] or now[b] <= old[a]]
    suitors, courted = Counter(a for a, _ in alike), Counter(b for _, b in alike)
    return [(a, b) for a, b in alike if suitors[a] == courted[b] == 1]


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


def name_words(name: str) -> frozenset[str]:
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
