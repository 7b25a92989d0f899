"""Infers which earlier memory instructions a wait is for. Samples do not record it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from tuiprof.analysis.samples.attribution import BRANCH_TARGET
from tuiprof.analysis.samples.tally import program
from tuiprof.analysis.study import Study
from tuiprof.catalog.instructions.tables import wait_counters

_REACH = 4000  # instructions either side of the wait
_FIELDS = ("site", "address", "instruction", "opcode", "source", "complete")
_SCOREBOARDS = {"LONG_SCOREBOARD": r"LD[GL]?$|TEX|TLD|SULD|ATOMG?$", "SHORT_SCOREBOARD": r"LDS|MUFU|SHFL|ATOMS|S2R|LDC"}
_REGISTER = re.compile(r"\bR(\d{1,3})(\.64)?")
_SCALAR_MEMORY = pl.col("opcode").str.contains("load|store|atomic|time")

WAITS = pl.col("opcode").str.starts_with("s_wait") | pl.col("top_stall").is_in(list(_SCOREBOARDS))


class Instruction(NamedTuple):
    site: int
    address: int
    text: str
    opcode: str
    source: str | None
    complete: bool  # false if only sampled instructions are known, so that the true one may be missing
    branch_target: int | None


def is_wait(row: Mapping[str, Any]) -> bool:
    return bool(_limits(row["instruction"] or "")) or row["top_stall"] in _SCOREBOARDS


def awaited(study: Study, row: Mapping[str, Any]) -> list[Instruction]:
    """For a row of the instruction table, likeliest first. Without addresses there is no order to go by."""
    if row["address"] is None or not is_wait(row):
        return []
    known, site = program(study), row["site"]
    near = known.slice(max(site - 1 - _REACH, 0), 2 * _REACH)  # sites count from 1
    near = near.filter(pl.col("listing") == known["listing"][site - 1], pl.col("opcode").is_not_null())
    limits, producers = _limits(row["instruction"]), _SCOREBOARDS.get(row["top_stall"], "")
    if limits:
        near = near.filter(pl.col("class").is_in(["memory", "lds", "wait", "branch", "other"]) | _SCALAR_MEMORY)
    code = [Instruction(*fields) for fields in near.select(*_FIELDS, BRANCH_TARGET).rows()]
    for path in _paths_back(code, site):
        if limits:
            found = [one for counter, limit in limits.items() for one in _outstanding(path, counter, limit)]
        else:
            found = _writers(path, row["instruction"], producers)
        if found:
            return list(dict.fromkeys(found))
    return []


def _limits(text: str) -> dict[str, int]:
    """How many operations of each counter may still be in flight after this instruction."""
    if not text.startswith("s_wait"):
        return {}
    limits = {name: int(limit) for name, limit in re.findall(r"(\w+cnt)\((\d{1,4})\)", text)}
    if match := re.match(r"s_wait(?:cnt)?_(\w+cnt)\s+(?:null,\s*)?(0x[0-9a-f]{1,4}|0|[1-9]\d{0,4})\b", text):
        first, _, second = match[1].partition("_")
        value = int(match[2], 0)
        limits = {first: value >> 8, second: value & 0xFF} if second else {first: value}
    return {name: limit for name, limit in limits.items() if name in wait_counters()}


def _paths_back(code: Sequence[Instruction], site: int) -> Iterable[list[Instruction]]:
    """The instructions that ran before, latest first: round the innermost loop if there is one, then straight up."""
    before = [one for one in reversed(code) if one.site < site]
    after = [one for one in code if one.site >= site]
    for position, one in enumerate(after):
        if (head := one.branch_target) is not None and head <= after[0].address:
            yield [*(earlier for earlier in before if earlier.address >= head), *reversed(after[: position + 1])]
            break
    yield before


def _outstanding(path: Iterable[Instruction], counter: str, limit: int) -> list[Instruction]:
    """Operations finish in order, so the wait is for those before the latest `limit` that no other wait covered."""
    counted = re.compile(wait_counters()[counter])
    operations: list[Instruction] = []
    in_flight = _REACH
    for one in path:
        if len(operations) >= in_flight:
            break
        if counted.match(one.opcode):
            operations.append(one)
        elif (earlier := _limits(one.text).get(counter)) is not None:
            in_flight = min(in_flight, len(operations) + earlier)
    return operations[limit:]


def _writers(path: Iterable[Instruction], text: str, producers: str) -> list[Instruction]:
    """In SASS the consumer stalls, so look for the slow instructions that last wrote its registers."""
    operands = text if re.search(r"\b(ST[GSL]?|REDG?)\b", text) else text.partition(",")[2]
    wanted = {int(first) + step for first, pair in _REGISTER.findall(operands) for step in range(2 if pair else 1)}
    found = []
    for one in path:
        if not wanted:
            break
        if match := re.match(r"\s*(?:@\S+\s+)?(\S+)\s+(?:P\w+,\s*)?R(\d{1,3})\b", one.text):
            width = 4 if re.search(r"\.(128|4)\b", match[1]) else 2 if re.search(r"\.(64|2|WIDE)\b", match[1]) else 1
            written = set(range(int(match[2]), int(match[2]) + width))
            if written & wanted and re.match(producers, one.opcode):
                found.append(one)
            wanted -= written
    return found
