"""Transforms as ordinary expressions, whose statistics are aggregations."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_scale._core.column import Field, Operand
from polars_scale._core.numbers import is_expr
from polars_scale._core.point import Point
from polars_scale._core.scope import StructScope
from polars_scale._expr.dtype_hook import Named, for_all_columns, for_each_column, side_by_side
from polars_scale._stats.base import Stats
from polars_scale._transforms.base import Transform, check_names, finish, freeze


def on_each(transform: Transform, expr: pl.Expr) -> pl.Expr:
    def build(column: pl.Expr, field: Field) -> pl.Expr:
        transform.check(field)
        columns = [(column, field)]
        for part in transform.parts(field.dtype):
            columns = _apply(part, columns)
        return side_by_side([expr for expr, _ in columns])

    return for_each_column(expr, build)


def across(transform: Transform, sides: Sequence[Sequence[pl.Expr]]) -> pl.Expr:
    def build(found: list[list[Named]]) -> pl.Expr:
        columns = [column for side in found for column in side]
        for _, field in columns:
            transform.check(field)
        if not columns:
            return side_by_side([])
        sized = transform.for_sides([len(side) for side in found])
        return side_by_side([expr for expr, _ in _apply(sized, columns)])

    return for_all_columns(sides, build)


def _apply(transform: Transform, columns: list[Named]) -> list[Named]:
    exprs, fields = zip(*columns, strict=True)
    scope = StructScope(exprs, bind=transform.rereads_inputs)
    xs = [Operand(field, raw, scope) for field, raw in zip(fields, scope.inputs, strict=True)]
    statistic = transform.statistic(fields[0])
    stats = statistic.inline(xs[0]) if statistic else {}
    outputs = transform.outputs(fields, stats)
    check_names(output.name for output in outputs)
    if transform.shares_parameters:
        parameters = _shared_parameters(transform, stats, xs[0])
    else:
        parameters = transform.parameters(stats, fields[0])
    results = transform.compute(xs, freeze(parameters))
    return [
        (scope.close(finish(result, output.dtype)).alias(output.name), output)
        for result, output in zip(results, outputs, strict=True)
    ]


def _shared_parameters(transform: Transform, stats: Stats, x: Operand) -> dict[str, Any]:
    """Compute each statistic once, and the parameters from those, before any row needs them."""
    learned = _exprs_of(stats)
    parameters = transform.parameters(_replaced(stats, {n: pl.field(n) for n in learned}), x.field)
    derived = _exprs_of(parameters)
    scalars = pl.struct(**learned).struct.with_fields(**derived)
    # Beside the column, as Polars fails to bind a scalar in a `group_by` with no groups.
    scalars = x.let(pl.struct(rows=x.raw, scalars=scalars)).struct.field("scalars")
    return _replaced(parameters, {name: scalars.struct.field(name) for name in derived})


def _exprs_of(values: dict[str, Any]) -> dict[str, Any]:
    flat = dict(values)
    for name, value in values.items():
        if isinstance(value, Point):
            flat[name], flat[f"{name}.rest"] = value.base, value.rest
    return {name: value for name, value in flat.items() if is_expr(value)}


def _replaced(values: dict[str, Any], exprs: dict[str, pl.Expr]) -> dict[str, Any]:
    def replaced(name: str, value: Any) -> Any:
        if not isinstance(value, Point):
            return exprs.get(name, value)
        return Point(
            exprs.get(name, value.base), exprs.get(f"{name}.rest", value.rest), value.whole
        )

    return {name: replaced(name, value) for name, value in values.items()}
