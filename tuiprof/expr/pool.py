"""Pools a formula over dispatches: a ratio is the sum of its numerators over the sum of its denominators."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import polars as pl

from tuiprof.expr.compile import OPERATIONS, finite, to_polars
from tuiprof.expr.tree import Apply, Named, Node, children, inputs


@lru_cache(maxsize=8192)
def is_ratio(node: Node) -> bool:
    """Whether it divides by something measured. Alternatives are averaged whole, as they differ by dispatch."""
    if isinstance(node, Apply):
        if node.operation in ("if", "first"):
            return False
        if node.operation == "/" and any(found.origin != "spec" for found in inputs(node.operands[1])):
            return True
    return any(map(is_ratio, children(node)))


def pooled(node: Node, mean_of: Callable[[Node], pl.Expr]) -> pl.Expr:
    """The formula over the means of its terms. Means keep the ratio of sums, and leave counts per dispatch."""

    def pool(part: Node) -> pl.Expr:
        if not inputs(part):
            return to_polars(part)
        if isinstance(part, Named) and is_ratio(part):
            return pool(part.body)
        if isinstance(part, Apply) and is_ratio(part):
            return OPERATIONS[part.operation](*map(pool, part.operands))
        return mean_of(part)

    return finite(pool(node).cast(pl.Float64))
