"""Finding out at plan time which columns an expression selects, and giving several back."""

from collections.abc import Callable, Sequence

import polars as pl
import polars.selectors as cs

from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.scopes import named
from polars_scale._engines.polars.unstable import Typed, struct_inputs, with_dtypes
from polars_scale._formula.operand import Field
from polars_scale._plan.planner import refuse_if_named

type Named = tuple[pl.Expr, Field]

_FAN_OUT = 32


def without(source: pl.Expr, keys: Sequence[pl.Expr], guides: Sequence[pl.Expr]) -> pl.Expr:
    """Leave out of a selector the columns that are keys or guides. Naming one is an error."""
    roles = [("group key", key) for key in keys] + [
        ("weights, target, fold or `by`", g) for g in guides
    ]
    roles = [(role, expr) for role, expr in roles if expr.meta.is_column_selection()]
    is_selection = source.meta.is_column_selection(allow_aliasing=True)
    if not roles or not (is_selection or source.meta.has_multiple_outputs()):
        return source

    def keep(found: list[Typed]) -> pl.Expr:
        (column, _), *others = found
        names = column.meta.root_names()
        if not is_selection:
            # Under `name.keep`, the name is undetermined here, and will be that of the first root.
            own = column.meta.output_name(raise_if_undetermined=False)
            names = names[:1] if own is None else [name for name in names if name == own]
        for (role, _), side in zip(roles, others, strict=True):
            for name in {field.name for _, field in unpacked(*side)}.intersection(names):
                if is_selection:
                    refuse_if_named(source, name, role)
                return side_by_side([])
        return column

    return with_dtypes([source, *(pl.struct(expr) for _, expr in roles)], keep)


def for_each_column(expr: pl.Expr, build: Callable[[pl.Expr, Field], pl.Expr]) -> pl.Expr:
    return with_dtypes([expr], lambda found: with_names(found, lambda named: build(*named[0])))


def with_names(found: list[Typed], build: Callable[[list[Named]], pl.Expr]) -> pl.Expr:
    names = [expr.meta.output_name(raise_if_undetermined=False) for expr, _ in found]
    if None in names:
        # `pl.element()` and `pl.field()` tell their names only in a schema.
        structs = [pl.struct(expr) for expr, _ in found]
        return with_dtypes(structs, lambda again: build([unpacked(*each)[0] for each in again]))
    return build(
        [(e, Field(str(name), dtype)) for (e, dtype), name in zip(found, names, strict=True)]
    )


def with_schema(exprs: Sequence[pl.Expr], build: Callable[[pl.Schema | None], pl.Expr]) -> pl.Expr:
    """Find the dtypes of the columns behind expressions that may prove elementwise with those."""
    doubtful = [expr for expr in exprs if not unstable.is_elementwise(expr)]
    names = [*dict.fromkeys(name for expr in doubtful for name in expr.meta.root_names())]
    if not names:
        return build(None)

    def with_columns(found: list[Typed]) -> pl.Expr:
        return build(pl.Schema(zip(names, (dtype for _, dtype in found), strict=True)))

    return with_dtypes([named(name) for name in names], with_columns)


def unpacked(struct: pl.Expr, dtype: pl.DataType) -> list[Named]:
    """Return the columns that `pl.struct` was given."""
    assert isinstance(dtype, pl.Struct)
    fields = [Field(name, inner) for name, inner in pl.Schema(dtype.to_schema()).items()]
    return list(zip(struct_inputs(struct), fields, strict=True)) if fields else []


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


def as_long_as(inputs: list[pl.Expr], results: list[pl.Expr]) -> list[pl.Expr]:
    """Show Polars that the results are scalars, or as long as a struct, if their inputs are."""
    if inputs and all(map(unstable.is_scalar, inputs)):
        return [result.first() for result in results]
    if inputs and unstable.is_field(inputs[0]):
        rows = pl.int_range(inputs[0].len())
        return [r if unstable.is_elementwise(r) else r.gather(rows) for r in results]
    return results
