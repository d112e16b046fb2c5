"""Choosing an inline expression at plan time, once its columns and their dtypes are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

from polars_scale._engines.polars.inline import inline_expression
from polars_scale._engines.polars.unstable import Typed, struct_inputs, with_dtypes
from polars_scale._formula.nodes import Input, Node
from polars_scale._formula.operand import Field
from polars_scale._plan.graph import Column, Origin, steps_behind
from polars_scale._plan.inline import inline_formulas
from polars_scale._plan.planner import Context, Planner, refuse_if_named
from polars_scale._plan.recipe import Apply, Recipe, Rename, recipe_of
from polars_scale._transforms.base import check_names

Named: TypeAlias = tuple[pl.Expr, Field]

_FAN_OUT = 32


@dataclass(frozen=True)
class Hook:
    """The callback at the top of every `.scale` expression, by which `ps.fit` finds its recipe."""

    recipe: Recipe
    build: Callable[[list[Typed]], pl.Expr]

    def __call__(self, found: list[Typed]) -> pl.Expr:
        return self.build(found)


def applied(recipe: Apply) -> pl.Expr:
    """Return the native expression of a step, and of the chain before it."""
    guides = list(recipe.guides.values())
    if recipe.transform.reads_across:
        roots = [expr for side in recipe.sides for expr in side]

        def of_all(found: list[Typed]) -> pl.Expr:
            return _compiled(recipe, roots, [_unpacked(*side) for side in found])

        return with_dtypes([pl.struct(root) for root in roots], Hook(recipe, of_all))
    root, chain = recipe.sides[0][0], [recipe]
    while isinstance(earlier := recipe_of(root), Rename | Apply):
        if isinstance(earlier, Apply) and earlier.transform.reads_across:
            break
        root = earlier.expr if isinstance(earlier, Rename) else earlier.sides[0][0]
        chain += [earlier] if isinstance(earlier, Apply) else []
    guides = [guide for step in chain for guide in step.guides.values()]

    def of_each(found: list[Typed]) -> pl.Expr:
        def build(columns: list[Named]) -> pl.Expr:
            return _compiled(recipe, [root, *guides], [[column] for column in columns])

        return _with_names(found, build)

    source = without(root, guides, "weights, target or fold") if guides else root
    return with_dtypes([source, *guides], Hook(recipe, of_each))


def _compiled(recipe: Apply, roots: Sequence[pl.Expr], found: Sequence[list[Named]]) -> pl.Expr:
    planner, exprs = Planner({}), dict[object, pl.Expr]()
    inputs: dict[Origin, Node] = {}
    for root, columns in zip(roots, found, strict=True):
        planner.bound[id(root)] = []
        for expr, field in columns:
            key = str(len(exprs))
            exprs[key], inputs[key] = expr, Input(key, field.dtype)
            planner.bound[id(root)].append(Column(field.name, field.dtype, key))
    outputs = planner.apply(recipe, Context())
    planner.raise_problems()
    check_names(column.name for column in outputs)
    nodes = inline_formulas(steps_behind(outputs, to_learn=True) + planner.waiting, inputs)
    return side_by_side([inline_expression(nodes[c.origin], exprs).alias(c.name) for c in outputs])


def without(source: pl.Expr, others: Sequence[pl.Expr], role: str) -> pl.Expr:
    """Leave out of a selector the columns that `others` select. Naming one is an error."""
    selections = [expr for expr in others if expr.meta.is_column_selection()]
    if not selections or not source.meta.is_column_selection(allow_aliasing=True):
        return source

    def keep(found: list[Typed]) -> pl.Expr:
        (column, _), *own = found
        taken = {field.name for side in own for _, field in _unpacked(*side)}
        if overlap := taken.intersection(column.meta.root_names()):
            refuse_if_named(source, overlap.pop(), role)
            return side_by_side([])
        return column

    return with_dtypes([source, *map(pl.struct, selections)], keep)


def for_each_column(expr: pl.Expr, build: Callable[[pl.Expr, Field], pl.Expr]) -> pl.Expr:
    return with_dtypes([expr], lambda found: _with_names(found, lambda named: build(*named[0])))


def _with_names(found: list[Typed], build: Callable[[list[Named]], pl.Expr]) -> pl.Expr:
    names = [expr.meta.output_name(raise_if_undetermined=False) for expr, _ in found]
    if None in names:
        # `pl.element()` and `pl.field()` tell their names only in a schema.
        structs = [pl.struct(expr) for expr, _ in found]
        return with_dtypes(structs, lambda again: build([_unpacked(*each)[0] for each in again]))
    return build(
        [(e, Field(str(name), dtype)) for (e, dtype), name in zip(found, names, strict=True)]
    )


def _unpacked(struct: pl.Expr, dtype: pl.DataType) -> list[Named]:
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
