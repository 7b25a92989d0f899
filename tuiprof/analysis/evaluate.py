"""Evaluates formulas over dispatches: one value each, or pooled."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from tuiprof.expr.compile import finite, to_polars, value
from tuiprof.expr.pool import pooled
from tuiprof.expr.reasons import REASON_COLUMNS, reason
from tuiprof.expr.tree import Named, Node, blocked_reason, blockers, inputs
from tuiprof.model.progress import checkpoint

# Formulas go through Polars a batch at a time, which bounds memory and lets the work be cancelled.
_BATCH = 48
SUMMARY_SCHEMA = {
    "id": pl.String,
    **dict.fromkeys(("value", "mean", "min", "max"), pl.Float64),
    **dict.fromkeys(("valid", "excluded"), pl.Int64),
    "reason": pl.String,
}


def needed(formulas: Iterable[Node]) -> list[str]:
    """The columns that the functions here read."""
    names = (found.name for node in formulas if not blockers(node) for found in inputs(node))
    return list(dict.fromkeys((*REASON_COLUMNS, *names)))


def per_dispatch(formulas: Mapping[str, Node]) -> list[pl.Expr]:
    return [(pl.lit(None, pl.Float64) if blockers(node) else value(node)).alias(id) for id, node in formulas.items()]


def pool(dispatches: pl.DataFrame, formulas: Mapping[str, Node], by: Sequence[str] = ()) -> pl.DataFrame:
    """A row for each group, in order of first appearance, and a column for each formula."""
    nodes = _distinct(formulas.values())
    groups = _aggregate(dispatches, nodes, by, statistics=False)
    slots = {node: pl.col(f"value#{slot}") for slot, node in enumerate(nodes)}
    values = (slots.get(_bare(node), pl.lit(None, pl.Float64)).alias(id) for id, node in formulas.items())
    return groups.with_columns(values).select(pl.selectors.by_name(*by, *formulas))


def summarise(dispatches: pl.DataFrame, formulas: Mapping[str, Node]) -> pl.DataFrame:
    """A row of `SUMMARY_SCHEMA` for each formula. `reason` is the commonest one among those left out."""
    nodes = _distinct(formulas.values())
    slots = {node: slot for slot, node in enumerate(nodes)}
    totals = _aggregate(dispatches, nodes, (), statistics=True).row(0, named=True)
    count = dispatches.height
    incomplete = {slot: node for node, slot in slots.items() if totals[f"valid#{slot}"] < count}
    reasons = _commonest_reasons(dispatches, incomplete)
    rows = []
    for id, node in formulas.items():
        slot = slots.get(_bare(node), -1)
        figures = [totals.get(f"{name}#{slot}") for name in ("value", "mean", "min", "max")]
        valid = totals.get(f"valid#{slot}", 0)
        why = blocked_reason(node) or reasons.get(slot)
        if figures[0] is None and why is None:
            why = "the pooled value is undefined" if count else "no dispatches selected"
        rows.append((id, *figures, valid, count - valid, why))
    return pl.DataFrame(rows, SUMMARY_SCHEMA, orient="row")


def _bare(node: Node) -> Node:
    """Metrics that only rename another are computed once."""
    return _bare(node.body) if isinstance(node, Named) else node


def _distinct(formulas: Iterable[Node]) -> list[Node]:
    return list(dict.fromkeys(_bare(node) for node in formulas if not blockers(node)))


def _aggregate(dispatches: pl.DataFrame, nodes: list[Node], by: Sequence[str], statistics: bool) -> pl.DataFrame:
    result = _reduce(dispatches.select(*by, REASON_COLUMNS[0]), by, [pl.len()])
    for start in range(0, len(nodes), _BATCH):
        checkpoint("Computing metrics", start, len(nodes))
        batch = dict(enumerate(nodes[start : start + _BATCH], start))
        result = result.hstack(_aggregate_batch(dispatches, batch, by, statistics).get_columns())
    return result


def _aggregate_batch(
    dispatches: pl.DataFrame, nodes: Mapping[int, Node], by: Sequence[str], statistics: bool
) -> pl.DataFrame:
    rows = dispatches.select(pl.selectors.by_name(*by, *[name for name in needed(nodes.values()) if name not in by]))
    rows = rows.with_columns(value(node).alias(f"#{slot}") for slot, node in nodes.items())
    means: dict[tuple[Node, int], pl.Expr] = {}
    results = []
    for slot, node in nodes.items():
        # Terms are shared between the formulas that leave no dispatch out.
        gaps = slot if rows[f"#{slot}"].has_nulls() else -1

        def mean_of(term: Node, gaps: int = gaps) -> pl.Expr:
            if (term, gaps) not in means:
                values = (
                    to_polars(term) if gaps < 0 else pl.when(pl.col(f"#{gaps}").is_not_null()).then(to_polars(term))
                )
                means[term, gaps] = values.cast(pl.Float64).alias(f"term#{len(means)}")
            return pl.col(means[term, gaps].meta.output_name())

        results.append(pooled(node, mean_of).alias(f"value#{slot}"))
    rows = rows.with_columns(means.values())
    aggregates = [pl.len(), pl.selectors.starts_with("term#").mean()]
    if statistics:
        values = pl.selectors.by_name([f"#{slot}" for slot in nodes]).as_expr()
        figures = {"mean": values.mean(), "min": values.min(), "max": values.max(), "valid": values.count()}
        aggregates += [figure.name.prefix(name) for name, figure in figures.items()]
    totals = _reduce(rows, by, aggregates).with_columns(results)
    if statistics:  # summing can overflow, and can round a mean to just outside its own range
        totals = totals.with_columns(
            finite(pl.col(f"mean#{slot}")).clip(f"min#{slot}", f"max#{slot}") for slot in nodes
        )
    return totals.drop("len", *by, pl.selectors.starts_with("term#"))


def _reduce(rows: pl.DataFrame, by: Sequence[str], aggregates: list[pl.Expr]) -> pl.DataFrame:
    return rows.group_by(by, maintain_order=True).agg(aggregates) if by else rows.select(aggregates)


def _commonest_reasons(dispatches: pl.DataFrame, nodes: Mapping[int, Node]) -> dict[int, str]:
    reasons = {}
    for slot, node in nodes.items():
        left_out = dispatches.select(pl.selectors.by_name(*needed([node]))).filter(value(node).is_null())
        reasons[slot] = left_out.select(reason(node).mode().min()).item()
    return reasons
