"""A fitted formula as one expression, for use anywhere in a user's query."""

from collections.abc import Hashable, Mapping

import polars as pl

from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.expressions import Translator, lowered
from polars_scale._engines.polars.matching import needs_gather
from polars_scale._engines.polars.scopes import StructScope, enclosed
from polars_scale._formula.nodes import Input, Lookup, Match, Node, in_order


def free_expression(result: Node, inputs: Mapping[Hashable, pl.Expr]) -> pl.Expr:
    """Return the formula over these expressions, elementwise wherever that can be."""
    (result,) = lowered([result])
    nodes = list(in_order([result]))
    keys = [*dict.fromkeys(node.key for node in nodes if isinstance(node, Input))]
    exprs = [inputs[key] for key in keys]
    tables = (len(node.table) for node in nodes if isinstance(node, Lookup | Match))
    is_elementwise = not any(map(needs_gather, tables)) and all(map(_is_elementwise, exprs))

    def over(values: list[pl.Expr]) -> pl.Expr:
        scope = StructScope(values)
        named = dict(zip(keys, scope.inputs, strict=True))
        return scope.close(
            Translator(scope, named, elementwise=is_elementwise).translate([result])[0]
        )

    if is_elementwise:
        return over(exprs)
    rows = pl.struct(expr.alias(str(i)) for i, expr in enumerate(exprs))
    whole = enclosed(rows, over([pl.element().struct.field(str(i)) for i in range(len(exprs))]))
    return whole.first() if all(map(unstable.is_scalar, exprs)) else whole


def _is_elementwise(expr: pl.Expr) -> bool:
    return expr.meta.is_column() or unstable.is_elementwise(expr)
