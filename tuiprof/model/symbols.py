"""Kernel names: demangled in full, and shortened without making two look alike."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import pycxxfilt

SHORT_NAME_LIMIT = 48
UNNAMED = "(unnamed kernel)"

_ROOM_FOR_HINTS = 8
_DESCRIPTOR_SUFFIX = re.compile(r"(?: \[clone \.kd\]| \(\.kd\)|\.kd)$")
_BRACKET = re.compile(r"[<>(){}\[\]]")
_CLOSERS = dict(zip("<({[", ">)}]", strict=True))
_UNCLOSED = 4  # how far back a closing bracket looks for its own
_QUALIFIER = re.compile(r"\b\w+::")
_WORD = re.compile(r"(?:\b\w+::)*([\w#]+)")


def demangle(name: str) -> str:
    name = _DESCRIPTOR_SUFFIX.sub("", name.strip())
    if name.startswith("_Z"):  # the demangler would also turn a kernel called "f" into "float"
        try:
            name = pycxxfilt.demangle(name) or name
        except ValueError:
            return name
    return name or UNNAMED


def split_signature(name: str) -> tuple[str, str, str]:
    """The qualified function name without its return type, its template arguments and its parameters."""
    name = name.replace("(anonymous namespace)::", "")
    groups: list[tuple[int, int]] = []
    awaited: list[str] = []
    opened = 0
    for bracket in _BRACKET.finditer(name):
        if bracket[0] in _CLOSERS:
            opened = opened if awaited else bracket.start()
            awaited.append(_CLOSERS[bracket[0]])
        # Nsight Compute drops the opening bracket of some lambdas, and < and > are also operators.
        elif bracket[0] in awaited[-1 if bracket[0] == ">" else -_UNCLOSED :]:
            while awaited.pop() != bracket[0]:
                pass
            if not awaited:
                groups.append((opened, bracket.end()))
    if awaited:  # some profilers cut long names off
        groups.append((opened, len(name) + 1))
    end, inner = len(name.removesuffix(" const")), {"(": "", "<": ""}
    for opener in inner:
        if groups and groups[-1][1] >= end and name[groups[-1][0]] == opener and groups[-1][0]:
            end, close = groups.pop()
            inner[opener] = name[end + 1 : close - 1]
    function = name[:end]
    if end < len(name) and (inner["<"] or function.startswith("void ")):
        for start, close in reversed(groups):
            function = function[:start] + function[close:]
        function = function.strip().rpartition(" ")[2]
    return function.strip() or name, inner["<"], inner["("]


def short_names(names: Iterable[str], limit: int = SHORT_NAME_LIMIT) -> dict[str, str]:
    """A distinct short name for each full name."""
    alike: dict[str, list[str]] = defaultdict(list)
    for name in sorted(set(names)):
        alike[_plain(name, limit)].append(name)
    short: dict[str, str] = {}
    for plain, group in alike.items():
        hints = _telling_words(group) if len(group) > 1 else {}
        short |= {name: _with_hints(plain, hints.get(name, []), limit) for name in group}
    return number_repeats(short, limit + _ROOM_FOR_HINTS)


def elide(text: str, width: int) -> str:
    """Cuts the middle out, since names tend to differ at their ends."""
    if len(text) <= width:
        return text
    kept = max(width - 1, 0)
    head = kept - kept // 2
    # Widening an earlier cut nearby reads better than a second one.
    earlier = text.find("…", width // 3, len(text) - width // 4)
    if earlier >= 0:
        head = min(max(head, earlier + 1 - len(text) + kept), earlier)
    return text[:head].rstrip("…") + "…" + text[len(text) - kept + head :].lstrip("…")


def number_repeats(labels: dict[str, str], width: int) -> dict[str, str]:
    """Numbers the labels that several keys share."""
    sharing: dict[str, list[str]] = defaultdict(list)
    for key, label in labels.items():
        sharing[label].append(key)
    numbered, number = dict(labels), 0
    for label, keys in sharing.items():
        for key in keys if len(keys) > 1 else ():
            while numbered[key] in sharing:
                number += 1
                numbered[key] = f"{elide(label, width - len(str(number)) - 1)}#{number}"
    return numbered


def _plain(name: str, limit: int) -> str:
    function, template, _ = split_signature(name)
    function = function.rpartition("::")[2] or function
    if len(function) > limit:
        return function[: limit // 2] + "…"
    if not template:
        return function
    arguments = _QUALIFIER.sub("", template).replace(", ", ",").replace(" >", ">").strip()
    fitting = (form for form in (arguments, _outermost(arguments)) if len(function) + len(form) + 2 <= limit)
    return f"{function}<{next(fitting, '…')}>"


def _outermost(arguments: str) -> str:
    """`pair<…>,4` for `pair<int,int>,4`."""
    kept, depth = [], 0
    for piece in re.split("([<>])", arguments):
        depth -= piece == ">"
        kept.append("" if depth > 0 else "<…" if piece == "<" else piece)
        depth += piece == "<"
    return "".join(kept)


def _telling_words(names: list[str]) -> dict[str, list[str]]:
    """For each name, the words at which it parts from the others."""
    words = {name: _WORD.findall(name) for name in names}
    if len({tuple(found) for found in words.values()}) < len(names) or not any("<" in name for name in names):
        words = {name: re.findall(r"[^\W_]+|[*&]", name) for name in names}
    hints: dict[str, list[str]] = {name: [] for name in names}
    pending = [(names, 0)]
    while pending:
        group, position = pending.pop()
        branches: dict[str, list[str]] = defaultdict(list)
        for name in group:
            branches[words[name][position] if position < len(words[name]) else ""].append(name)
        for word, members in branches.items():
            if word and len(branches) > 1:
                for name in members:
                    hints[name].append(word)
            if word and len(members) > 1:
                pending.append((members, position + 1))
    # A word that no other name has says more than the numbers on the way to it.
    users = Counter(word for found in words.values() for word in set(found))
    for name, found in words.items():
        if own := next((word for word in found if users[word] == 1 and word[0].isalpha()), None):
            hints[name] = [own]
    return hints


def _with_hints(plain: str, hints: list[str], limit: int) -> str:
    if not hints:
        return elide(plain, limit)
    if plain.endswith("…") and hints[0].startswith(plain[:-1]):  # the hint is the function's own long name
        return elide(",".join(hints), limit)
    told = elide(",".join(hints), limit * 2 // 3)
    suffix = f"<{told}…>" if plain.endswith("<…>") else told if plain.endswith("…") else f"({told})"
    return elide(plain.removesuffix("<…>"), limit + _ROOM_FOR_HINTS - len(suffix)) + suffix
