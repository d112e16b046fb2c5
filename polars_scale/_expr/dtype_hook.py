"""Choosing an expression at plan time, once the dtypes are known.

This is the only use of `pipe_with_dtype`, which Polars marks as unstable. The callback
runs while planning and leaves nothing of Python in the plan.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

from polars_scale._core.column import Field

Typed: TypeAlias = tuple[pl.Expr, pl.DataType]
Named: TypeAlias = tuple[pl.Expr, Field]

_FAN_OUT = 32


def with_dtypes(exprs: Sequence[pl.Expr], build: Callable[[list[Typed]], pl.Expr]) -> pl.Expr:
    return pl.pipe_with_dtype(exprs, build)


def for_each_column(expr: pl.Expr, build: Callable[[pl.Expr, Field], pl.Expr]) -> pl.Expr:
    def name_and_build(found: list[Typed]) -> pl.Expr:
        ((column, dtype),) = found
        name = column.meta.output_name(raise_if_undetermined=False)
        if name is None:  # pl.element() and pl.field() tell their names only in a schema
            return for_all_columns([[column]], lambda sides: build(*sides[0][0]))
        return build(column, Field(name, dtype))

    return with_dtypes([expr], name_and_build)


def for_all_columns(
    sides: Sequence[Sequence[pl.Expr]], build: Callable[[list[list[Named]]], pl.Expr]
) -> pl.Expr:
    """Call `build` once, with all the columns that each side's expressions expand to."""

    def unpack(struct: pl.Expr, dtype: pl.DataType) -> list[Named]:
        assert isinstance(dtype, pl.Struct)
        fields = [Field(name, inner) for name, inner in pl.Schema(dtype.to_schema()).items()]
        return list(zip(reversed(struct.meta.pop()), fields, strict=True)) if fields else []

    structs = [pl.struct(side) for side in sides]
    return with_dtypes(structs, lambda found: build([unpack(*side) for side in found]))


def side_by_side(exprs: Sequence[pl.Expr]) -> pl.Expr:
    """Return one expression that expands to all of these.

    Unnesting a struct of them would copy every expression into every column's plan. So
    this unnests small structs of placeholders, and swaps each for its expression.
    """
    if len(exprs) <= 1:
        return exprs[0] if exprs else cs.empty().as_expr()
    size = -(-len(exprs) // _FAN_OUT)
    starts = range(0, len(exprs), size)
    placeholders = pl.struct(pl.lit(0).alias(str(start)) for start in starts).struct.unnest()

    def swap(_: pl.Expr, placeholder: Field) -> pl.Expr:
        start = int(placeholder.name)
        return side_by_side(exprs[start : start + size])

    return for_each_column(placeholders, swap)
