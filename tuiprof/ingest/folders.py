"""The folders of passes and ranks, and paths that belong together."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

PASS = re.compile(r"(?:^|[-_.])((?:pmc|pass)_?\d+)$")
RANK = re.compile(r"[-_.]?(?<![a-z])rank[-_.]?(\d{1,9})(?!\d)", re.I)


def rank_of_folder(folder: str) -> str | None:
    found = RANK.fullmatch(folder)
    return found[1] if found else folder if folder.isascii() and folder.isdecimal() else None


def gathered(paths: Sequence[Path]) -> list[tuple[Path, tuple[str, ...]]]:
    """`out/pmc_*` and `job/*` are parts of one run. They become their parent, with the names to look at in it."""
    folders = {path for path in paths if path.is_dir()}
    parts: dict[tuple[Path, bool], list[str]] = {}
    for path in dict.fromkeys(paths):
        if path not in folders or not (PASS.fullmatch(path.name) or rank_of_folder(path.name)):
            parts[path, False] = []
        elif path.parent not in folders:
            parts.setdefault((path.parent, True), []).append(path.name)
    return [(path / names[0], ()) if len(names) == 1 else (path, tuple(names)) for (path, _), names in parts.items()]
