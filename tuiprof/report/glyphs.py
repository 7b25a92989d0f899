"""Stand-ins for terminals that show only ASCII. Each takes the same one cell."""

from __future__ import annotations

import re
import unicodedata

from rich.cells import cell_len

_STAND_INS = {
    "█▉▊▋▌▐▀■": "#", "▍▎▏": "|", "▁▂": "_", "▃▄": "o", "▅▆": "O", "▇": "8", "░·…": ".", "▒": "+", "▓": "%",
    "─━╌┄–—−▔╸╺": "-", "═": "=", "│┃║┆╎": "|", "›▶▸►→⏎≥": ">", "‹◀◂◄←≤": "<", "▼▾↓⊘": "v", "▲▴↑": "^",
    "µ": "u", "×✕✗": "x", "●◆•★": "*", "○◇": "o", "≈": "~", "╱": "/", "╲": "\\", "²": "2", "✓": "+",
}  # fmt: skip
_TABLE = str.maketrans({glyph: ascii for glyphs, ascii in _STAND_INS.items() for glyph in glyphs})


def to_ascii(text: str) -> str:
    return text if text.isascii() else re.sub(r"[^\x00-\x7f]", _other, text.translate(_TABLE))


def _other(match: re.Match[str]) -> str:
    kind = unicodedata.name(match[0], "").partition(" ")[0]
    if match[0] == "\u2800":
        return " "
    return {"BOX": "+", "BRAILLE": ".", "QUADRANT": "."}.get(kind, "?") * cell_len(match[0])
