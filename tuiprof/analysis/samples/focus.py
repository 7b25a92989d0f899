"""Narrows the samples of a selection."""

from __future__ import annotations

from dataclasses import dataclass

import polars as pl

from tuiprof.model.samples import FRAME_SEPARATOR, REASON_PREFIX


@dataclass(frozen=True)
class Focus:
    """Some of the selection's samples. Their shares stay shares of the whole selection."""

    line: str | None = None  # FILE:LINE, in any frame of an inline chain; the file may lack its folders
    opcode: str | None = None
    instruction_class: str | None = None
    stall: str | None = None

    def arguments(self) -> list[str]:
        flags = {"--line": self.line, "--opcode": self.opcode, "--class": self.instruction_class, "--stall": self.stall}
        return [word for flag, value in flags.items() if value for word in (flag, value)]

    def conditions(self) -> list[pl.Expr]:
        reason = (self.stall or "").upper().removeprefix(REASON_PREFIX)
        names = {"opcode": self.opcode, "class": self.instruction_class, "stall_reason": reason}
        conditions = [pl.col(field).str.to_lowercase() == name.lower() for field, name in names.items() if name]
        if self.line:
            frames = pl.concat_str(pl.lit(FRAME_SEPARATOR), "source", pl.lit(FRAME_SEPARATOR))
            spellings = [f"{before}{self.line}{FRAME_SEPARATOR}" for before in (FRAME_SEPARATOR, "/", "\\")]
            conditions.append(pl.any_horizontal(frames.str.contains(text, literal=True) for text in spellings))
        return conditions


EVERYTHING = Focus()
