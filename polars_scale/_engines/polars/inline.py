"""Inline formulas, whose statistics are aggregates, as free expressions."""

from collections.abc import Hashable, Mapping, Sequence
from enum import IntEnum

import polars as pl

from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.expressions import Translator, lowered
from polars_scale._engines.polars.free import free_expression
from polars_scale._engines.polars.scopes import StructScope, enclosed
from polars_scale._formula.aggregates import (
    AboveMinimum,
    Aggregate,
    Items,
    Native,
    Pick,
    Search,
    Solved,
    Steps,
)
from polars_scale._formula.nodes import Input, Known, Node, in_order


class _Length(IntEnum):
    """How many values a node has. It has as many as its longest operand."""

    CONSTANT = 0
    SCALAR = 1
    LIST = 2
    COLUMN = 3


def inline_expression(result: Node, inputs: Mapping[Hashable, pl.Expr]) -> pl.Expr:
    (result,) = lowered([result])
    nodes = list(in_order([result]))
    if not any(isinstance(node, Aggregate | Solved | Native) for node in nodes):
        return free_expression(result, inputs)
    keys = [*dict.fromkeys(node.key for node in nodes if isinstance(node, Input))]
    exprs, values = [inputs[key] for key in keys], [pl.element()]
    rows = exprs[0]
    if len(exprs) > 1:
        rows = pl.struct(expr.alias(str(i)) for i, expr in enumerate(exprs))
        values = [pl.element().struct.field(str(i)) for i in range(len(exprs))]
    scope = StructScope(values)
    translator = _Inline(scope, dict(zip(keys, scope.inputs, strict=True)), nodes)
    whole = enclosed(rows, scope.close(translator.translate([result])[0]))
    if all(map(unstable.is_scalar, exprs)):
        return whole.first()
    if unstable.is_field(exprs[0]):
        # Inside `struct.with_fields`, only this shows that the result keeps its length.
        return whole.gather(pl.int_range(exprs[0].len()))
    return whole


class _Inline(Translator):
    """Also translates aggregates, and names those that several nodes read."""

    def __init__(
        self, scope: StructScope, inputs: Mapping[Hashable, pl.Expr], nodes: Sequence[Node]
    ) -> None:
        super().__init__(scope, inputs, elementwise=False)
        self._rows = scope.inputs[0].len().cast(pl.Int64)
        self._lengths: dict[Node, _Length] = {}
        for node in nodes:
            self._lengths[node] = self._length(node)

    def _length(self, node: Node) -> _Length:
        if isinstance(node, Known):
            return _Length.CONSTANT
        if isinstance(node, Input):
            return _Length.COLUMN
        if isinstance(node, Native):
            return _Length.SCALAR if node.is_scalar else _Length.COLUMN
        if isinstance(node, Aggregate | Solved):
            return _Length.SCALAR
        if isinstance(node, Items | Steps):
            return _Length.LIST
        return max(self._lengths[arg] for arg in node.args)

    def is_worth_naming(self, node: Node) -> bool:
        if self._lengths[node] is _Length.COLUMN:
            return super().is_worth_naming(node)
        return self._lengths[node] is _Length.SCALAR and not isinstance(node.dtype, pl.List)

    def named(self, node: Node, expr: pl.Expr, stage: int) -> pl.Expr:
        length = self._lengths[node]
        if length is _Length.COLUMN:
            return super().named(node, expr, stage)
        if not isinstance(node, Solved):
            return super().named(node, expr, stage).first()
        # A struct's fields are as long as the column, so the list goes into its first row.
        first_only = pl.when(pl.int_range(self._rows) == 0).then(0)
        return super().named(node, expr.gather(first_only), stage).first()

    def expression(self, node: Node, args: list[pl.Expr]) -> pl.Expr:
        if isinstance(node, Aggregate):
            if node.reduction == "std":
                return args[0].std(node.ddof)
            found: pl.Expr = getattr(args[0], node.reduction)()
            return found.cast(node.dtype)
        if isinstance(node, Solved):
            values = (
                args[0]
                if len(args) == 1
                else pl.struct(a.alias(str(i)) for i, a in enumerate(args))
            )
            # As one list for each group, all the groups reach Python in a single call.
            return values.implode().map_batches(node.solve, node.dtype, is_elementwise=True).first()
        if isinstance(node, Native):
            return node.expression(args)
        if isinstance(node, Items):
            return args[0].explode(empty_as_null=False)
        if isinstance(node, Steps):
            return pl.int_range(1, node.end)
        if isinstance(node, Search):
            count = args[0].search_sorted(args[1], "right" if node.or_at else "left")
            # Only through `gather` does Polars see that the result is as long as the column.
            return count.cast(pl.UInt32).gather(pl.int_range(self._rows))
        if isinstance(node, Pick):
            return args[0].gather(args[1], null_on_oob=True)
        if isinstance(node, AboveMinimum):
            # This may wrap, but it is never negative, so read as unsigned it is exact.
            return (args[0] - args[1]).reinterpret(signed=False).cast(pl.Float64)
        return super().expression(node, args)
