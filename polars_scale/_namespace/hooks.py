"""Choosing an inline expression at plan time, once its columns and their dtypes are known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from polars_scale._core.limits import check_column_count
from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.chains import Chains, borrows_spread
from polars_scale._engines.polars.limits import within_edge_limit
from polars_scale._engines.polars.unstable import Typed, with_dtypes
from polars_scale._namespace.columns import (
    Named,
    as_long_as,
    for_each_column,
    side_by_side,
    unpacked,
    with_names,
    with_schema,
    without,
)
from polars_scale._plan.graph import Column
from polars_scale._plan.planner import Context, Planner
from polars_scale._plan.recipe import Apply, Recipe, Rename, Shared, recipe_of
from polars_scale._plan.shortcuts import has_shortcuts
from polars_scale._plan.trees import Lendable
from polars_scale._transforms.base import OneToOne, check_names

__all__ = ["Hook", "for_each_column", "native", "side_by_side"]

_WIDE = 200


@dataclass(frozen=True)
class Hook(Lendable):
    """The callback at the top of every `.scale` expression, by which `ps.fit` finds its recipe."""

    recipe: Recipe
    build: Callable[[list[Typed]], pl.Expr]

    def __call__(self, found: list[Typed]) -> pl.Expr:
        return self.build(found)


class Setting(NamedTuple):
    """What the calls around an expression say of its steps."""

    keys: tuple[pl.Expr, ...] = ()
    guides: tuple[pl.Expr, ...] = ()
    """Those of later steps, which a selector leaves out as it does the keys."""
    is_shared: bool = False
    groups_itself: bool = False
    """Whether each step applies the keys itself, to see all rows, as no `over` will follow."""


def native(recipe: Recipe, setting: Setting = Setting()) -> pl.Expr:  # noqa: B008
    """Return the Polars expression that a recipe describes."""
    if isinstance(recipe, Apply):
        return _applied(recipe, setting)
    if isinstance(recipe, Rename):
        inner = within(recipe.expr, setting)
        if recipe.alias is not None:
            return inner.alias(recipe.alias)
        return (
            inner.name.prefix(recipe.prefix) if recipe.prefix else inner.name.suffix(recipe.suffix)
        )
    if isinstance(recipe, Shared):
        inner = within(recipe.expr, setting._replace(is_shared=True))
    elif recipe_of(recipe.expr) is None and not hides_selector(recipe.expr):
        return within(recipe.expr, setting).over(recipe.keys)
    else:
        recipes = map(recipe_of, _behind(recipe.expr))
        steps = [each for each in recipes if isinstance(each, Apply)]
        borrows = any(borrows_spread(step.transform, step.guides) for step in steps)
        groups_itself = setting.groups_itself or borrows
        keys = (*setting.keys, *recipe.keys)
        inner = within(recipe.expr, setting._replace(keys=keys, groups_itself=groups_itself))
        inner = inner if groups_itself else inner.over(recipe.keys)
        inner = within_edge_limit(inner, recipe.keys, [step.transform for step in steps])
    return with_dtypes([inner], Hook(recipe, _only))


def within(expr: pl.Expr, setting: Setting) -> pl.Expr:
    """Return an expression as it is inside the calls that the setting stands for."""
    if not (setting.keys or setting.guides or setting.is_shared):
        return unstable.recast(expr, pl.Expr)
    if recipe := recipe_of(expr):
        return native(recipe, setting)
    kept = without(unstable.recast(expr, pl.Expr), setting.keys, setting.guides)
    return _by_keys(kept, setting) if not expr.meta.is_column_selection() else kept


def _by_keys(expr: pl.Expr, setting: Setting) -> pl.Expr:
    return expr.over(setting.keys) if setting.groups_itself else expr


def _only(found: list[Typed]) -> pl.Expr:
    return found[0][0]


def hides_steps(expr: pl.Expr) -> bool:
    """Tell whether a step lies under a plain method, where it cannot be built anew."""
    return any(unstable.has_hook(each) for each in _behind(expr) if recipe_of(each) is None)


def hides_selector(expr: pl.Expr) -> bool:
    """Tell whether plain methods follow steps on several columns."""
    return expr.meta.has_multiple_outputs() and unstable.has_hook(expr)


def _behind(expr: pl.Expr) -> Iterator[pl.Expr]:
    """Yield an expression and the inputs of all its steps."""
    pending = [expr]
    while pending:
        yield (latest := pending.pop())
        if isinstance(recipe := recipe_of(latest), Apply):
            pending += [each for side in recipe.sides for each in side]
        elif recipe:
            pending.append(recipe.expr)


def _applied(recipe: Apply, setting: Setting) -> pl.Expr:
    """Return the expression of a step, and of the chain before it."""
    chain, roots = _chain(recipe)
    guides = [guide for step in chain for guide in step.guides.values()]
    inner = setting._replace(guides=(*setting.guides, *guides))
    plain = Setting(setting.keys, groups_itself=True) if setting.groups_itself else Setting()
    keys = setting.keys if setting.groups_itself else ()
    sources = [within(root, inner) for root in roots]
    sources += [g if g.meta.is_column_selection() else within(g, plain) for g in guides]
    compiler = _Compiler(recipe, [*roots, *guides], keys, setting)
    is_each_apart = all(isinstance(step.transform, OneToOne) for step in chain)
    if is_each_apart and not (setting.is_shared or keys):
        if not (guides or setting.keys) and _selects_several(sources[0]):
            return with_dtypes([pl.struct(sources)], Hook(recipe, compiler.of_selection))
        return with_dtypes(sources, Hook(recipe, compiler.of_each))
    return with_dtypes([*map(pl.struct, (*sources, *keys))], Hook(recipe, compiler.of_all))


def _selects_several(source: pl.Expr) -> bool:
    return source.meta.is_column_selection() and source.meta.has_multiple_outputs()


def _chain(recipe: Apply) -> tuple[list[Apply], list[pl.Expr]]:
    """Return the steps that are planned together, from the last, and their inputs."""
    if recipe.transform.reads_across:
        return [recipe], [expr for side in recipe.sides for expr in side]
    root, chain = recipe.sides[0][0], [recipe]
    while isinstance(earlier := recipe_of(root), Rename | Apply):
        if isinstance(earlier, Apply) and earlier.transform.reads_across:
            break
        root = earlier.expr if isinstance(earlier, Rename) else earlier.sides[0][0]
        chain += [earlier] if isinstance(earlier, Apply) else []
    return chain, [root]


@dataclass(frozen=True)
class _Compiler:
    """Plans a recipe on the columns that Polars has found for its roots and keys."""

    recipe: Apply
    roots: Sequence[pl.Expr]
    keys: Sequence[pl.Expr]
    setting: Setting
    is_wide: bool = False

    def of_each(self, found: list[Typed]) -> pl.Expr:
        return with_names(found, lambda columns: self._of([[column] for column in columns]))

    def of_all(self, found: list[Typed]) -> pl.Expr:
        return self._of([unpacked(*side) for side in found])

    def of_selection(self, found: list[Typed]) -> pl.Expr:
        """Plan a lone linear step once for each run of alike columns, and others for each one."""
        selected, results = unpacked(*found[0]), []
        compiler = replace(self, is_wide=len(selected) >= _WIDE)
        is_lone = self.recipe.sides[0][0] is self.roots[0] and has_shortcuts(self.recipe.transform)
        for dtype, run in groupby(selected, lambda column: column[1].dtype):
            columns = list(run)
            if is_lone and not (dtype.is_nested() or dtype == pl.Null):
                selector = cs.by_name([field.name for _, field in columns]).as_expr()
                results.append(compiler._compiled([[(selector, columns[0][1])]], None).name.keep())
            else:
                results += [compiler._compiled([[column]], None) for column in columns]
        return side_by_side(results)

    def _of(self, found: list[list[Named]]) -> pl.Expr:
        exprs = [expr for side in found for expr, _ in side]
        return with_schema(exprs, lambda schema: self._compiled(found, schema))

    def _compiled(self, found: list[list[Named]], schema: pl.Schema | None) -> pl.Expr:
        planner = Planner({})
        chains = Chains(in_groups=bool(self.setting.keys), is_wide=self.is_wide)
        exprs: list[pl.Expr] = []
        for root, side in zip((*self.roots, *self.keys), found, strict=True):
            columns = planner.bound[id(root)] = []
            for expr, field in side:
                columns.append(Column(field.name, field.dtype, str(len(exprs))))
                chains.bind(columns[-1], expr, is_elementwise=unstable.is_elementwise(expr, schema))
                exprs.append(expr)
        context = planner.grouped(Context(is_shared=self.setting.is_shared), self.keys)
        outputs = planner.apply(self.recipe, context)
        planner.raise_problems()
        check_column_count(len(outputs) - len(exprs), "this expression", at_least=True)
        check_names(column.name for column in outputs)
        results = as_long_as(exprs, chains.expressions(outputs, planner.waiting))
        return side_by_side([e.alias(c.name) for e, c in zip(results, outputs, strict=True)])
