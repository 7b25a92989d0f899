"""The one exception for failures that a user can fix, and the one warning for results that need care."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class TuiprofError(Exception):
    """Names the operation, the file and line, the cause, and what to do."""

    def __init__(
        self, operation: str, cause: str, advice: str, path: Path | str | None = None, line: int | None = None
    ) -> None:
        super().__init__(operation, cause, advice, path, line)
        self.operation, self.cause, self.advice, self.path, self.line = operation, cause, advice, path, line

    def __str__(self) -> str:
        place = f" {self.path}" if self.path else ""
        if self.line:
            place += f", line {self.line}"
        return f"Cannot {self.operation}{place}: {self.cause.rstrip('.')}. {self.advice}".rstrip()


class TuiprofWarning(UserWarning):
    """What to know before trusting a table, such as that a file was cut off."""


def require_choice(word: str, choices: Collection[str], kind: str, operation: str) -> None:
    if word not in choices:
        advice = suggestion(word, choices, f"Choose from {', '.join(choices)}.")
        raise TuiprofError(operation, f"unknown {kind} '{word}'", advice)


def suggestion(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """Advice that names the choices closest to a mistyped word."""
    by_case = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_case, n=3, cutoff=0.7)
    close = close or sorted((choice for choice in by_case if word.casefold() in choice), key=len)[:3]
    return f"Did you mean {' or '.join(by_case[choice] for choice in close)}?" if close else otherwise


@contextmanager
def os_errors(operation: str, path: Path, advice: str = "Check the path and its permissions.") -> Iterator[None]:
    """Reports what the operating system refused as a TuiprofError."""
    try:
        yield
    except OSError as error:
        raise TuiprofError(operation, (error.strerror or str(error)).lower(), advice, path) from error
