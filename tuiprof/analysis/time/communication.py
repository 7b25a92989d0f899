"""Tells the kernels that move data between GPUs from those that compute."""

from __future__ import annotations

import re

import polars as pl

from tuiprof.analysis.study import Study

# RCCL keeps NCCL's names. vLLM, SGLang and AITER bring all-reduce kernels of their own.
_COLLECTIVE = re.compile(r"(?<![a-z])(nccl|rccl|msccl|nvshmem|rocshmem|cross_device_reduce|quickreduce)", re.IGNORECASE)


def is_communication(study: Study) -> pl.Expr:
    """For a `kernel` column. Only the function's own name counts, not the types that it takes."""
    names = [name for name in study.short_names if _COLLECTIVE.search(_function(name))]
    return pl.col("kernel").is_in(pl.Series(names, dtype=pl.String).implode()).fill_null(False)


def _function(kernel: str) -> str:
    return re.split(r"[<(]", kernel.replace("(anonymous namespace)", ""), maxsplit=1)[0]
