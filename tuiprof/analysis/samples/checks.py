"""Warnings about the samples themselves."""

from __future__ import annotations

import polars as pl

from tuiprof.analysis.samples.attribution import MNEMONIC, has_samples, named_samples
from tuiprof.analysis.samples.consistency import checkable, faults
from tuiprof.analysis.study import Study
from tuiprof.catalog.instructions.opcodes import UNKNOWN_CLASS, class_of
from tuiprof.catalog.instructions.tables import stalls
from tuiprof.model.profile import Diagnostic, Severity
from tuiprof.model.samples import INSTRUCTION_TYPES, REASON_PREFIX, TYPE_PREFIX
from tuiprof.model.units import counted, percent

# Below this share of the samples, what is merely rare or unattributed changes no conclusion.
NOTABLE_PCT = 5
_EXAMPLES = 3
_STATE = ("run", "method", "uncorrelated", "nameless", "issued", "instruction_type", "stall_reason", "arbiter")


def sample_diagnostics(study: Study) -> list[Diagnostic]:
    """`sample-inconsistent`, `unknown-opcode` and `unattributed-samples`, for the whole profile."""
    if not has_samples(study):
        return []
    return study.remember("sample diagnostics", lambda: _diagnose(study))


def _diagnose(study: Study) -> list[Diagnostic]:
    nameless = pl.col("kernel").is_null()
    samples = (
        named_samples(study)
        .with_columns(nameless=nameless, uncorrelated=nameless & pl.col("dispatch_id").is_null())
        .group_by(*_STATE, "instruction")
        .agg(pl.col("samples").sum())
        .with_columns(
            pl.col("instruction_type").str.strip_prefix(TYPE_PREFIX),
            pl.col("stall_reason").str.strip_prefix(REASON_PREFIX),
        )
        .group_by(*_STATE, opcode=MNEMONIC)
        .agg(pl.col("samples").sum())
        .collect()
    )
    return [*_inconsistent(study, samples), *_unknown(samples), *_unattributed(study, samples)]


def _inconsistent(study: Study, samples: pl.DataFrame) -> list[Diagnostic]:
    checked = checkable(study, samples)
    kinds = faults(checked).filter(pl.col("samples") > 0).partition_by("fault")
    found = []
    for kind in sorted(kinds, key=lambda kind: (-_count(kind), kind["fault"][0])):
        rare = kind["possible"][0] and 100 * _count(kind) < NOTABLE_PCT * _count(checked)
        verdict = "This is rare, but can happen" if rare else "Check that the code matches the samples"
        message = f"{_rate(kind, checked)} show {kind['fault'][0]}"
        message += f": {examples}" if (examples := _examples(kind, "opcode")) else ""
        found.append(_diagnostic("sample-inconsistent", "info" if rare else "warning", f"{message}. {verdict}.", kind))
    return found


def _unknown(samples: pl.DataFrame) -> list[Diagnostic]:
    opcodes = [name for name in samples["opcode"].drop_nulls().unique() if class_of(name) == UNKNOWN_CLASS]
    strange = {
        "opcode": pl.col("opcode").is_in(pl.Series(opcodes, dtype=pl.String).implode()),
        "instruction_type": ~pl.col("instruction_type").is_in(INSTRUCTION_TYPES),
        "stall_reason": ~pl.col("stall_reason").is_in(list(stalls())),
    }
    affected = samples.filter(pl.any_horizontal(strange.values()))
    if affected.is_empty():
        return []
    named = {field.replace("_", " "): _examples(samples.filter(test), field) for field, test in strange.items()}
    what = "; ".join(f"{label} {examples}" for label, examples in named.items() if examples)
    subject = _rate(affected, samples) if _count(affected) else "Some listed instructions"
    message = f"{subject} have a name that tuiprof cannot classify: {what}. They are counted and shown as recorded."
    # SASS is undocumented and has no prefixes to go by, so a new mnemonic there is no sign of a fault.
    notable = _count(affected.filter(pl.col("method") != "warp-sampling"))
    return [_diagnostic("unknown-opcode", "warning" if notable else "info", message, affected)]


def _unattributed(study: Study, samples: pl.DataFrame) -> list[Diagnostic]:
    traced = pl.col("run").is_in(study.columns(["run"])["run"].unique().implode())
    nameless = pl.col("nameless")
    causes = (
        (nameless & ~traced, False, "have no kernel name, since there is no kernel trace. Add --kernel-trace for one"),
        (nameless & traced, True, "match no dispatch of the kernel trace. They have rows without a kernel"),
        (
            pl.col("opcode").is_null(),
            True,
            "have no decoded instruction, as in the runtime's own copy kernels. They have rows of their own",
        ),
    )
    found = []
    for test, unexpected, cause in causes:
        if _count(affected := samples.filter(test)):
            notable = unexpected and 100 * _count(affected) >= NOTABLE_PCT * _count(samples)
            message = f"{_rate(affected, samples)} {cause}."
            found.append(_diagnostic("unattributed-samples", "warning" if notable else "info", message, affected))
    return found


def _diagnostic(rule: str, severity: Severity, message: str, affected: pl.DataFrame) -> Diagnostic:
    return Diagnostic(rule, severity, message, run=affected["run"][0] if affected["run"].n_unique() == 1 else None)


def _count(samples: pl.DataFrame) -> int:
    return int(samples["samples"].sum())


def _rate(part: pl.DataFrame, whole: pl.DataFrame) -> str:
    return f"{_count(part):,} of {counted(_count(whole), 'sample')} ({percent(100 * _count(part) / _count(whole))})"


def _examples(samples: pl.DataFrame, field: str) -> str:
    totals = samples.drop_nulls(field).group_by(field).agg(pl.col("samples").sum()).sort(-pl.col("samples"), field)
    more = f" and {totals.height - _EXAMPLES:,} more" if totals.height > _EXAMPLES else ""
    return ", ".join(totals[field].head(_EXAMPLES).str.head(60)) + more
