"""Formulas that work row by row, each as one expression for use anywhere in a user's query."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy

import polars as pl

from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.expressions import Translator, lowered
from polars_scale._engines.polars.matching import needs_gather
from polars_scale._engines.polars.scopes import (
    FlatScope,
    Scope,
    StageScope,
    StructScope,
    enclosed,
    packed,
)
from polars_scale._formula.aggregates import Native
from polars_scale._formula.nodes import Input, Known, Lookup, Match, Node, Require, in_order

# The most nodes of a formula that is written out in full for each of several outputs.
_MOST_WRITTEN_OUT = 60


def free_expression(
    result: Node,
    inputs: Mapping[Hashable, pl.Expr],
    *,
    elementwise: bool | None = None,
    is_shared: bool = False,
) -> pl.Expr:
    """Return the formula over these expressions, elementwise wherever that can be.

    `elementwise` tells whether the inputs are, if the caller knows. `is_shared` says that several
    outputs will mention the result.
    """
    if isinstance(result, Input):
        return inputs[result.key]
    (result,) = lowered([result])
    nodes = list(in_order([result]))
    keys = [*dict.fromkeys(node.key for node in nodes if isinstance(node, Input))]
    exprs = [inputs[key] for key in keys]
    if elementwise is None:
        elementwise = all(map(unstable.is_elementwise, exprs))
    can_stream, repeats = not _has_large_table(nodes), _repeats_any(nodes)

    def translated(scope: Scope, values: list[pl.Expr]) -> pl.Expr:
        named = dict(zip(keys, values, strict=True))
        return Translator(scope, named, elementwise=can_stream).translate([result])[0]

    def over(values: list[pl.Expr]) -> pl.Expr:
        are_columns = all(value.meta.is_column() for value in values)
        if is_shared and are_columns and _written_size(nodes) <= _MOST_WRITTEN_OUT:
            # Polars computes once what the outputs have in common, but not inside a struct.
            return translated(FlatScope(), values)
        if not repeats or are_columns:
            flat = translated(trial := StageScope(), values)
            if not trial.names:
                return flat
        scope = StructScope(values)
        return scope.close(translated(scope, scope.inputs))

    if can_stream and (elementwise or not repeats):
        return over(exprs)
    rows, values = packed(exprs)
    return enclosed(rows, over(values))


def free_expressions(
    results: Sequence[Node], inputs: Mapping[Hashable, pl.Expr], *, elementwise: bool | None = None
) -> list[pl.Expr]:
    """Do the same for several formulas, translating once a node that they all start from."""
    if (trunk := _trunk(results)) is not None:
        start = Input(trunk, trunk.dtype)
        if elementwise is None:
            elementwise = all(map(unstable.is_elementwise, inputs.values()))
        shared = free_expression(trunk, inputs, elementwise=elementwise, is_shared=True)
        inputs = {**inputs, trunk: shared}
        if _has_large_table(list(in_order([trunk]))):
            elementwise = False
        results = [_cut(result, trunk, start) for result in results]
    return [free_expression(result, inputs, elementwise=elementwise) for result in results]


def _written_size(nodes: Sequence[Node]) -> int:
    """Count the nodes of a formula, given in order, if each mention repeats its operands."""
    sizes: dict[Node, int] = {}
    for node in nodes:
        sizes[node] = 1 + sum(sizes[arg] for arg in node.args)
    return sizes[nodes[-1]]


def _has_large_table(nodes: Sequence[Node]) -> bool:
    return any(needs_gather(len(n.table)) for n in nodes if isinstance(n, Lookup | Match))


def _repeats_any(nodes: Sequence[Node]) -> bool:
    """Tell whether any value is needed twice, and so needs a name."""
    read = [arg for node in nodes for arg in node.args if not isinstance(arg, Known)]
    return len(set(read)) < len(read) or any(isinstance(n, Match | Native | Require) for n in nodes)


def _trunk(results: Sequence[Node]) -> Node | None:
    """Return the node that the formulas begin to share, going back from the first and last."""
    if len(results) < 2:
        return None
    first, node = set(in_order(results[:1])), results[-1]
    while node not in first and len(operands := _operands(node)) == 1:
        (node,) = operands
    return node if node in first and node.args else None


def _operands(node: Node) -> set[Node]:
    return {arg for arg in node.args if not isinstance(arg, Known)}


def _cut(node: Node, trunk: Node, start: Node) -> Node:
    """Put `start` in place of the trunk, if the node depends on nothing else."""
    if node is trunk:
        return start
    if len(_operands(node)) != 1:
        return node
    (operand,) = _operands(node)
    renewed, below = copy(node), _cut(operand, trunk, start)
    renewed.args = tuple(below if arg is operand else arg for arg in node.args)
    return renewed
