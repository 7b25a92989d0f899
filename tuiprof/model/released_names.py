"""The short names that the first release printed. Users' scripts hold them, so these results must never change."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from tuiprof.model.short_names import compact, outermost
from tuiprof.model.symbols import BRACKET, Spans, split_signature

_LIMIT, _ROOM_FOR_HINTS = 48, 8
_WORD = re.compile(r"(?:\b\w+::)*([\w#]+)")


def could_be_released(name: str) -> bool:
    """A brief function name alone has stayed the same, so it needs no search, which is slow."""
    return len(name) <= _LIMIT + _ROOM_FOR_HINTS and not re.fullmatch(r"\w{0,23}", name)


def released_names(names: Iterable[str], limit: int = _LIMIT) -> dict[str, str]:
    alike: dict[str, list[str]] = defaultdict(list)
    for name in sorted(set(names)):
        alike[_plain(name, limit)].append(name)
    short: dict[str, str] = {}
    for plain, group in alike.items():
        hints = _telling_words(group) if len(group) > 1 else {}
        short |= {name: _with_hints(plain, hints.get(name, []), limit) for name in group}
    return _number_repeats(short, limit + _ROOM_FOR_HINTS)


def _elide(text: str, width: int) -> str:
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


def _number_repeats(labels: dict[str, str], width: int) -> dict[str, str]:
    """Numbers the labels that several keys share."""
    sharing: dict[str, list[str]] = defaultdict(list)
    for key, label in labels.items():
        sharing[label].append(key)
    numbered, number = dict(labels), 0
    for label, keys in sharing.items():
        for key in keys if len(keys) > 1 else ():
            while numbered[key] in sharing:
                number += 1
                numbered[key] = f"{_elide(label, width - len(str(number)) - 1)}#{number}"
    return numbered


def _groups(name: str) -> Spans:
    groups: Spans = []
    depth = opened = 0
    for bracket in BRACKET.finditer(name):
        if bracket[0] in "<({[":
            opened, depth = (opened if depth else bracket.start()), depth + 1
        elif depth:
            depth -= 1
            if not depth:
                groups.append((opened, bracket.end()))
    return [*groups, (opened, len(name) + 1)] if depth else groups


def _plain(name: str, limit: int) -> str:
    function, template, _ = split_signature(name, _groups)
    function = function.rpartition("::")[2] or function
    if len(function) > limit:
        return function[: limit // 2] + "…"
    if not template:
        return function
    arguments = compact(template)
    fitting = (form for form in (arguments, outermost(arguments)) if len(function) + len(form) + 2 <= limit)
    return f"{function}<{next(fitting, '…')}>"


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
        return _elide(plain, limit)
    if plain.endswith("…") and hints[0].startswith(plain[:-1]):  # the hint is the function's own long name
        return _elide(",".join(hints), limit)
    told = _elide(",".join(hints), limit * 2 // 3)
    suffix = f"<{told}…>" if plain.endswith("<…>") else told if plain.endswith("…") else f"({told})"
    return _elide(plain.removesuffix("<…>"), limit + _ROOM_FOR_HINTS - len(suffix)) + suffix
