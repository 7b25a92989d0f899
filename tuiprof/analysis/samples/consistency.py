"""Finds samples that the hardware could not have produced."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from tuiprof.analysis.study import Study
from tuiprof.catalog.instructions.tables import RuleGroup, gfx9_rules
from tuiprof.model.device import UNKNOWN_AMD
from tuiprof.model.samples import (
    ARBITER_FIELDS,
    DUAL_ISSUE_BIT,
    INSTRUCTION_TYPES,
    ISSUE_BIT,
    PIPES,
    STALL_BIT,
    STALL_REASONS,
)

_TYPE, _REASON, _ISSUED = pl.col("instruction_type"), pl.col("stall_reason"), pl.col("issued")


def checkable(study: Study, samples: pl.DataFrame) -> pl.DataFrame:
    """The stochastic samples of runs that neither the device nor the mnemonics show to be other than gfx9."""
    devices = study.devices_in_use
    runs = [
        run
        for run, archs in ((run, {d.arch for d in devices if d.run in (run, None)}) for run in samples["run"].unique())
        if not archs or any(arch == UNKNOWN_AMD or arch.startswith("gfx9") for arch in archs)
    ]
    return samples.filter(
        pl.col("run").is_in(pl.Series(runs, dtype=pl.String).implode()),
        ~pl.col("opcode").str.contains(gfx9_rules().foreign).any().over("run"),
        pl.col("method") == "stochastic",
        ~pl.col("uncorrelated"),
    )


def faults(samples: pl.DataFrame) -> pl.DataFrame:
    """Each sample once for each rule that it breaks, with the `fault` in words and whether it is `possible` still."""
    rules = gfx9_rules()
    groups = {opcode: rules.group_of(opcode) for opcode in samples["opcode"].drop_nulls().unique()}
    found = [_broken(samples, _arbiter_rules())]
    for group in rules.group:
        if opcodes := [opcode for opcode, its_group in groups.items() if its_group is group]:
            found.append(_broken(samples.filter(pl.col("opcode").is_in(opcodes)), _group_rules(group)))
    return pl.concat(found)


# When it is broken, the fault, and whether the vendor calls it rare rather than impossible.
Rule = tuple[pl.Expr, pl.Expr, bool]


def _broken(samples: pl.DataFrame, rules: Iterable[Rule]) -> pl.DataFrame:
    return pl.concat(samples.filter(when).with_columns(fault=fault, possible=rare) for when, fault, rare in rules)


def _group_rules(group: RuleGroup) -> Iterable[Rule]:
    subject, stalls = f"{group.name} instructions", (*gfx9_rules().any_stalls, *group.stalls)
    # Names that are not known at all are reported as such, not as contradictions.
    yield (
        _REASON.is_in([reason for reason in STALL_REASONS if reason not in stalls]),
        pl.format(f"{subject} stalled on {{}}, which they cannot wait for", _REASON),
        False,
    )
    if not group.types:
        yield _ISSUED, pl.lit(f"{subject} marked as issued, which they never are"), False
        return
    yield (
        _TYPE.is_in([name for name in INSTRUCTION_TYPES if name not in ("NONE", *group.types)]),
        pl.format(f"{subject} issued as {{}}, not {' or '.join(group.types)}", _TYPE),
        False,
    )
    if group.pipe:
        accepted = _is_set(ISSUE_BIT[group.pipe]) & ~_is_set(STALL_BIT[group.pipe])
        yield _ISSUED & ~accepted, pl.lit(f"{subject} issued although the {group.pipe} pipe accepted nothing"), False
    if group.refused:
        yield (
            (_REASON == "ARBITER_WIN_EX_STALL") & ~pl.all_horizontal(map(_is_named_set, group.refused)),
            pl.lit(f"{subject} stalled on ARBITER_WIN_EX_STALL without the arbiter's {' and '.join(group.refused)}"),
            False,
        )
    if group.beaten:
        yield (
            (_REASON == "ARBITER_NOT_WIN") & ~pl.any_horizontal(map(_is_named_set, group.beaten)),
            pl.lit(f"{subject} stalled on ARBITER_NOT_WIN without the arbiter's {' or '.join(group.beaten)}"),
            True,
        )


def _arbiter_rules() -> Iterable[Rule]:
    never_set = gfx9_rules().never_set
    for name in never_set:
        yield _is_named_set(name), pl.lit(f"the arbiter's {name} set, which gfx9 never does"), False
    for pipe in PIPES:
        if f"stall_{pipe}" not in never_set:
            refused_nothing = _is_set(STALL_BIT[pipe]) & ~_is_set(ISSUE_BIT[pipe])
            yield refused_nothing, pl.lit(f"the {pipe} pipe refusing an instruction that it was not given"), False
    accepted = _is_set(ISSUE_BIT["valu"]) & ~_is_set(STALL_BIT["valu"])
    yield _is_set(DUAL_ISSUE_BIT) & ~accepted, pl.lit("a dual issue although the valu pipe accepted nothing"), False


def _is_set(bit: int) -> pl.Expr:
    """Null where the arbiter's state was not recorded, so that no rule about it fires."""
    return pl.col("arbiter") & bit != 0


def _is_named_set(name: str) -> pl.Expr:
    return _is_set(ARBITER_FIELDS[f"arb_state_{name}"])
