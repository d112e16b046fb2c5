"""Formulas whose statistics are aggregates, as expressions that mention each input once."""

import math
from collections.abc import Hashable, Mapping, Sequence
from enum import IntEnum

import polars as pl

from polars_scale._engines.polars.expressions import Translator, lowered
from polars_scale._engines.polars.free import free_expression
from polars_scale._engines.polars.scopes import RowScope, enclosed, packed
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

# Planning time grows with the square of a scope's stages, so a short scalar is written out again.
_MOST_REPEATED = 8


class _Length(IntEnum):
    """How many values a node has. It has as many as its longest operand."""

    CONSTANT = 0
    SCALAR = 1
    LIST = 2
    COLUMN = 3


def inline_expression(
    result: Node, inputs: Mapping[Hashable, pl.Expr], *, is_eager: bool = False
) -> pl.Expr:
    """Return a formula that is right in a select, in a group and under any other expression.

    A stream needs it enclosed in a list, where each operation copies its result. An eager
    query does not.
    """
    (result,) = lowered([result], skips_branches=is_eager)
    nodes = list(in_order([result]))
    if not any(isinstance(node, Aggregate | Solved | Native) for node in nodes):
        return free_expression(result, inputs)
    read = {node.key for node in nodes if isinstance(node, Input)}
    # The inputs keep their order, as `name.keep` takes the first column that it finds.
    columns = {key: column for key, column in inputs.items() if key in read}
    if not is_eager:
        rows, values = packed(list(columns.values()))
        return enclosed(rows, list_body(result, dict(zip(columns, values, strict=True))))
    scope = RowScope()
    if len(columns) > 1 or not all(column.meta.is_column() for column in columns.values()):
        columns = {key: scope.given(column) for key, column in columns.items()}
    return _in_scope(scope, result, columns)


def list_body(result: Node, inputs: Mapping[Hashable, pl.Expr]) -> pl.Expr:
    """Return a lowered formula for `list.eval`, in which each list has its own statistics."""
    return _in_scope(RowScope(), result, inputs)


def _in_scope(scope: RowScope, result: Node, inputs: Mapping[Hashable, pl.Expr]) -> pl.Expr:
    return scope.close(_Enclosed(scope, inputs, result).translate([result])[0])


def aggregated(node: Aggregate, values: pl.Expr) -> pl.Expr:
    if node.reduction == "std":
        return values.std(node.ddof)
    if node.reduction == "first":
        return values.first(ignore_nulls=True)
    found: pl.Expr = getattr(values, node.reduction)()
    return found.cast(node.dtype) if node.reduction in ("count", "sum") else found


def above_minimum(values: pl.Expr, least: pl.Expr) -> pl.Expr:
    # This may wrap, but it is never negative, so read as unsigned it is exact.
    return (values - least).reinterpret(signed=False).cast(pl.Float64)


class PerGroup(Native):
    """A formula over `operands`, as the inputs 0, 1, …, whose statistics are by the keys."""

    __slots__ = ("count", "result")

    def __init__(self, result: Node, operands: Sequence[Node], keys: Sequence[Node]) -> None:
        self.result, self.count = result, len(operands)
        self.args, self.dtype = (*operands, *keys), result.dtype

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        rows, values = packed(args)
        body = inline_expression(self.result, dict(enumerate(values[: self.count])))
        return enclosed(rows, body.over(values[self.count :]))


class _Enclosed(Translator):
    """Also translates the nodes that see all the rows."""

    def __init__(self, scope: RowScope, inputs: Mapping[Hashable, pl.Expr], result: Node) -> None:
        super().__init__(scope, inputs, elementwise=False)
        self._sizes: dict[Node, float] = {}
        """How many nodes a mention repeats. One that reads all the rows is never repeated."""
        self._lengths: dict[Node, _Length] = {}
        for node in in_order([result]):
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
        return max([self._lengths[arg] for arg in node.args])

    def is_worth_naming(self, node: Node) -> bool:
        if self._lengths[node] is _Length.CONSTANT or isinstance(node, Items):
            return False
        if self._lengths[node] is _Length.COLUMN:
            return super().is_worth_naming(node)
        return self._sizes[node] > _MOST_REPEATED

    def named(self, node: Node, expr: pl.Expr, stage: int) -> pl.Expr:
        self._sizes[node] = 1
        if self._lengths[node] is _Length.SCALAR:
            return super().named(node, expr, stage)
        return super().named(node, expr.implode(), stage).explode(empty_as_null=False)

    def expression(self, node: Node, args: list[pl.Expr]) -> pl.Expr:
        expr = self._expression(node, args)
        reduces = isinstance(node, Aggregate | Solved | Native)
        self._sizes[node] = math.inf if reduces else 1 + sum([self._sizes[a] for a in node.args])
        if reduces and self._lengths[node] is _Length.SCALAR and not isinstance(node, Solved):
            # Otherwise Polars would combine it with the scope's fields one group at a time.
            return expr.implode().list.first()
        return expr

    def _expression(self, node: Node, args: list[pl.Expr]) -> pl.Expr:
        if isinstance(node, Aggregate):
            return aggregated(node, args[0])
        if isinstance(node, Solved):
            # As one list for each group, all the groups reach Python in a single call.
            lists = packed(args)[0].implode()
            return lists.map_batches(node.solve, node.dtype, is_elementwise=True)
        if isinstance(node, Items):
            return args[0].explode(empty_as_null=False)
        if isinstance(node, Steps):
            return pl.int_range(1, node.end)
        if isinstance(node, Search):
            return args[0].search_sorted(args[1], "right" if node.or_at else "left").cast(pl.UInt32)
        if isinstance(node, Pick):
            return args[0].gather(args[1], null_on_oob=True)
        if isinstance(node, AboveMinimum):
            return above_minimum(*args)
        return super().expression(node, args)
