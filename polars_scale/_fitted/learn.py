"""From expressions to fitted steps."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.column import Field
from polars_scale._core.limits import check_column_count
from polars_scale._expr.expr import as_exprs, recipe_of
from polars_scale._expr.recipe import Apply, Recipe, Rename, Source, last_transform
from polars_scale._fit.graph import Column, Groups, Step
from polars_scale._fit.passes import Reader
from polars_scale._fit.schema import expand, raise_problems
from polars_scale._fit.tasks import Asking, about, ask, together
from polars_scale._stats.base import Statistic, Stats, take
from polars_scale._stats.categories import Categories, DistinctProbe
from polars_scale._transforms.base import Transform, check_names

_HOW_TO_WRITE = (
    "It takes a column or selector, then .scale steps, with .over(key columns), .alias, "
    ".name.prefix and .name.suffix among them, as in pl.col('x').scale.zscore().over('g'). "
    "Do other work in a with_columns before ps.fit or after transform, as in "
    "ps.fit(frame.with_columns(ratio=pl.col('a') / pl.col('b')), pl.col('ratio').scale.zscore())"
)


def recipes_of(exprs: Sequence[Any], named: Mapping[str, Any]) -> list[Recipe]:
    """Read arguments as `with_columns` takes them."""
    given = as_exprs(exprs) + [e.alias(name) for name, v in named.items() for e in as_exprs([v])]
    if not given:
        raise ValueError(f"there is no expression to fit. {_HOW_TO_WRITE}")
    recipes = [recipe_of(expr) for expr in given]
    for expr, recipe in zip(given, recipes, strict=True):
        if last_transform(recipe) is None:
            raise _refusal(expr)
    return recipes


def _refusal(expr: pl.Expr) -> TypeError:
    shown = str(expr).replace(".pipe_with_dtype()", ".scale.…")
    return TypeError(f"ps.fit cannot freeze {shown}. {_HOW_TO_WRITE}")


def check_outputs(names: Sequence[str], available: Collection[str]) -> None:
    check_names(names)
    added = [name for name in names if name not in available]
    check_column_count(len(added) - len(available), "these expressions", at_least=True)


def by_name(found: list[list[Column]]) -> dict[str, Column]:
    return {column.field.name: column for columns in found for column in columns}


@dataclass(frozen=True)
class _Flow:
    """A column, and what it would be if no step before it had groups."""

    column: Column
    pooled: Column

    def renamed(self, name: str) -> "_Flow":
        column = self.column.renamed(name)
        return _Flow(column, column if self.pooled is self.column else self.pooled.renamed(name))


class Learner:
    """Fits recipes. On creation it walks them without data, so that mistakes come first."""

    def __init__(
        self,
        recipes: list[Recipe],
        schema: Mapping[str, pl.DataType],
        earlier: Mapping[str, Column],
    ) -> None:
        self._recipes = recipes
        self._available = {n: Column(Field(n, d), n) for n, d in schema.items()} | dict(earlier)
        self._blank = pl.DataFrame(schema={n: c.field.dtype for n, c in self._available.items()})
        self._missing: list[str] = []
        self._mistyped: list[str] = []
        self._groups: dict[tuple[str, ...], Groups | None] = {}
        self._reader: Reader | None = None
        self._pool = False
        self.outputs_need_data = False
        try:
            next(self._outputs())
        except StopIteration as done:
            self.planned = by_name(done.value)

    def learn(self, reader: Reader, *, pool: bool) -> dict[str, Column]:
        """Return the fitted outputs. `pool` also learns from all groups together."""
        return by_name(self.learn_each(reader, pool=pool))

    def learn_each(self, reader: Reader, *, pool: bool) -> list[list[Column]]:
        """Return the fitted outputs of each recipe."""
        fitting = copy(self)
        fitting._reader, fitting._pool = reader, pool
        tasks = (learn_groups([self._available[name] for name in keys]) for keys in self._groups)
        fitting._groups = dict(zip(self._groups, reader.run(together(tasks)), strict=True))
        return reader.run(fitting._outputs())

    def _outputs(self) -> Asking[list[list[Column]]]:
        found = yield from together(self._walk(recipe, ()) for recipe in self._recipes)
        raise_problems(self._missing, self._mistyped)
        check_outputs(
            [flow.column.field.name for flows in found for flow in flows], self._available
        )
        return [[flow.column for flow in flows] for flows in found]

    def _walk(self, recipe: Recipe, keys: tuple[str, ...]) -> Asking[list[_Flow]]:
        if isinstance(recipe, Source):
            return self._select(recipe.expr, keys)
        if isinstance(recipe, Rename):
            flows = yield from self._walk(recipe.recipe, keys)
            return [flow.renamed(recipe(flow.column.field.name)) for flow in flows]
        return (yield from self._apply(recipe))

    def _select(self, expr: pl.Expr, keys: tuple[str, ...]) -> list[_Flow]:
        if not expr.meta.is_column_selection(allow_aliasing=True):
            raise _refusal(expr)
        names = self._expand(expr)
        if overlap := [source for source, _ in names if source in keys]:
            raise ValueError(
                f"the selection {expr} includes its own group key {overlap[0]!r}; leave that "
                f"out, as in pl.exclude({overlap[0]!r})"
            )
        columns = [self._available[source].renamed(name) for source, name in names]
        return [_Flow(column, column) for column in columns]

    def _expand(self, expr: pl.Expr) -> list[tuple[str, str]]:
        """Return the source and the name of each selected column, and note those missing."""
        names = expand(expr, self._blank)
        self._missing += [source for source, _ in names if source not in self._available]
        return [pair for pair in names if pair[0] in self._available]

    def _key_names(self, exprs: Sequence[pl.Expr]) -> tuple[str, ...]:
        names: dict[str, str] = {}
        for expr in exprs:
            if not expr.meta.is_column_selection():
                raise TypeError(f"ps.fit cannot freeze the group key {expr}. {_HOW_TO_WRITE}")
            names.update(self._expand(expr))
        for name in names:
            if not dtypes.is_label(dtype := self._available[name].field.dtype):
                self._mistyped.append(
                    f"group key {name!r} is {dtype}; cast it to String or a number"
                )
        return tuple(names)

    def _apply(self, recipe: Apply) -> Asking[list[_Flow]]:
        keys = self._key_names(recipe.keys)
        found = yield from together(
            together(self._walk(part, keys) for part in side) for side in recipe.sides
        )
        sides = [[flow for flows in side for flow in flows] for side in found]
        transform = recipe.transform.for_sides([len(side) for side in sides])
        flows = [
            flow for side in sides for flow in side if self._suits(transform, flow.column.field)
        ]
        if transform.reads_across:
            return (yield from self._step(transform, flows, keys)) if flows else []
        chains = yield from together(self._chain(transform, flow, keys) for flow in flows)
        return [flow for chain in chains for flow in chain]

    def _suits(self, transform: Transform, field: Field) -> bool:
        try:
            transform.check(field)
        except TypeError as error:
            self._mistyped.append(str(error))
            return False
        return True

    def _chain(
        self, transform: Transform, flow: _Flow, keys: tuple[str, ...]
    ) -> Asking[list[_Flow]]:
        flows = [flow]
        for part in transform.parts(flow.column.field.dtype):
            flows = yield from self._step(part, flows, keys)
        return flows

    def _step(
        self, transform: Transform, flows: list[_Flow], keys: tuple[str, ...]
    ) -> Asking[list[_Flow]]:
        step = Step(transform, tuple(flow.column for flow in flows), {})
        pooled = Step(transform, tuple(flow.pooled for flow in flows), {})
        statistic, by_group = (
            step.statistic,
            bool(keys) and not isinstance(step.statistic, Categories),
        )
        if statistic is not None and self._reader is None:
            if isinstance(statistic, Categories):
                self.outputs_need_data = True
                return []
            if by_group:
                self._groups[keys] = None
        elif statistic is not None and self._reader is not None:
            groups = self._groups[keys] if by_group else None
            tasks = [learn_stats(self._reader, statistic, step.inputs[0], groups)]
            if by_group and self._pool:
                tasks.append(learn_stats(self._reader, statistic, pooled.inputs[0], None))
            own, *shared = yield from together(tasks)
            step = replace(step, stats=own, groups=groups, pooled=shared[0] if shared else None)
            pooled = replace(pooled, stats=shared[0] if shared else own)
            _ = step.parameters  # raises here what would otherwise wait for `transform`
        pooled = pooled if keys and self._pool else step
        return [_Flow(*pair) for pair in zip(step.outputs, pooled.outputs, strict=True)]


def learn_groups(keys: Sequence[Column]) -> Asking[Groups]:
    table = yield from ask(DistinctProbe(), keys)
    return Groups(tuple(keys), table.sort(pl.all(), nulls_last=True))


def learn_stats(
    reader: Reader, statistic: Statistic, column: Column, groups: Groups | None
) -> Asking[Stats]:
    if groups is not None and groups.table.is_empty():
        return take(statistic.neutral(column.field), np.arange(0))
    return (yield from about(statistic.learn(column.field, reader.source(groups)), column, groups))
