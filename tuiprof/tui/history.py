"""The filters that the user has typed."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from tuiprof.model.files import atomically, settings_folder

KEPT = 100


def _path() -> Path:
    return settings_folder() / "filter-history.txt"


def filters() -> list[str]:
    """Oldest first."""
    with suppress(OSError):
        return _path().read_text("utf-8", "replace").splitlines()
    return []


def add(text: str) -> None:
    kept = [*(earlier for earlier in filters() if earlier != text), text][-KEPT:]
    with suppress(OSError):
        _path().parent.mkdir(0o700, parents=True, exist_ok=True)
        with atomically(_path()) as scratch:
            scratch.write_text("\n".join(filter(None, kept)), "utf-8")
