"""Which columns of a frame in memory share a stack, and a fit that has such stacks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import polars as pl

from polars_scale._expr.recipe import Apply, Recipe, Rename, Source
from polars_scale._fit.graph import Column, Step
from polars_scale._fit.learn import Learner, by_name, check_outputs
from polars_scale._fit.parts import Parts
from polars_scale._fit.passes import Reader
from polars_scale._fit.queries import Queries
from polars_scale._fit.query import Query
from polars_scale._fit.schema import expand
from polars_scale._fit.stack import MANY_VALUES, Member, Stack
from polars_scale._stats.base import stack as stack_stats
from polars_scale._transforms.base import Mapping as OneToOne
from polars_scale._transforms.base import Transform
from polars_scale._transforms.linear import Winsorize

T = TypeVar("T")

# Past these heights, looking up each value's statistics costs more than a stack saves.
MOST_ROWS_TO_FIT, MOST_ROWS_TO_APPLY = 20_000, 2_000
# A stack of few values finds them row by row, which stops paying sooner.
MOST_ROWS_TO_LOOK_UP = 250
LEAST_COLUMNS_TO_FIT, LEAST_COLUMNS_TO_APPLY = 2, 12
# Bounds the copy, and the memory that one output column keeps alive.
MOST_VALUES = 4_000_000


def suits(rows: int, outputs: int) -> bool:
    """Tell whether stacks would apply a finished fit quicker."""
    most = MOST_ROWS_TO_APPLY if rows * outputs >= MANY_VALUES else MOST_ROWS_TO_LOOK_UP
    return outputs >= LEAST_COLUMNS_TO_APPLY and 0 < rows <= most


def unless_refused(run: Callable[..., T], *arguments: object) -> T | None:
    """Give None on bad input, for work by column to report: a stack cannot name the column."""
    try:
        return run(*arguments)
    except (pl.exceptions.PolarsError, TypeError, ValueError):
        return None


@dataclass(frozen=True)
class StackedQuery:
    stacks: list[Stack]
    rest: Query
    outputs: list[str]

    @classmethod
    def of(
        cls, outputs: Mapping[str, Column], schema: Mapping[str, pl.DataType], unseen: str
    ) -> "StackedQuery | None":
        """Stack the alike outputs of a finished fit, if there are enough."""
        alike: dict[Any, list[tuple[Member, list[Step]]]] = defaultdict(list)
        for name, column in outputs.items():
            if steps := _plain_steps(column):
                first = steps[0].inputs[0]
                source = str(first.origin)
                kinds = tuple((step.transform, step.is_small) for step in steps)
                member = source, first.field.name, name
                alike[first.field.dtype, schema[source], kinds].append((member, steps))
        stacks = []
        for (fitted_dtype, dtype, _), found in alike.items():
            for share in _shares(found, MOST_ROWS_TO_APPLY, LEAST_COLUMNS_TO_APPLY):
                members, chains = zip(*share, strict=True)
                chain = tuple(
                    (steps[0].transform, stack_stats(*(step.stats for step in steps)))
                    for steps in zip(*chains, strict=True)
                )
                stacks.append(Stack(members, fitted_dtype, dtype, chain, unseen))
        if not stacks:
            return None
        stacked = {name for stack in stacks for _, _, name in stack.members}
        rest = {name: column for name, column in outputs.items() if name not in stacked}
        return cls(stacks, Queries(rest, unseen).build_forward(schema, set()), list(outputs))

    def with_columns(self, frame: pl.DataFrame) -> pl.DataFrame:
        made: dict[str, pl.Series] = {}
        given = _columns_of(frame)
        for stack in self.stacks:
            made |= stack.scatter(stack.apply(stack.gather(given)))
        return _assembled(frame, given, self.rest, made, self.outputs)


@dataclass
class StackedLearner:
    """Fits recipes on a short frame, in stacks where they are alike."""

    frame: pl.DataFrame
    recipes: list[Recipe]
    _stacks: list[tuple[Stack, tuple[Transform, ...]]] = field(default_factory=list)
    _names: list[list[str] | None] = field(default_factory=list)
    """The outputs of each recipe, if it is stacked."""

    @classmethod
    def of(cls, frame: object, recipes: list[Recipe]) -> "StackedLearner | None":
        """Return a learner if stacks would be quicker."""
        if not isinstance(frame, pl.DataFrame) or not 0 < frame.height <= MOST_ROWS_TO_FIT:
            return None
        learner = cls(frame, recipes)
        unless_refused(learner._sort)
        return learner if learner._stacks else None

    def fit(self, pool: bool) -> dict[str, Column]:
        columns, names = self._fit_rest(pool=pool)
        given = _columns_of(self.frame)
        for stack, transforms in self._stacks:
            columns |= stack.learn(transforms, stack.gather(given))[0].split()
        return {name: columns[name] for name in names}

    def fit_transform(self) -> pl.DataFrame:
        columns, names = self._fit_rest(pool=False)
        made: dict[str, pl.Series] = {}
        given = _columns_of(self.frame)
        for stack, transforms in self._stacks:
            fitted, pending, values = stack.learn(transforms, stack.gather(given))
            if transforms[-1].searches:
                columns |= fitted.split()
            else:
                made |= stack.scatter(pending.apply(values))
        rest = Queries(columns, "raise").build_forward(self.frame.schema if columns else {}, set())
        return _assembled(self.frame, given, rest, made, names)

    def _sort(self) -> None:
        dtypes = dict(zip(self.frame.columns, self.frame.dtypes, strict=True))
        alike: dict[tuple[Transform, ...], dict[pl.DataType, list[Member]]] = {}
        for recipe in self.recipes:
            found = _plain_recipe(recipe)
            if found is None:
                self._names.append(None)
                continue
            selection, transforms, renames = found
            by_dtype, outputs = alike.setdefault(transforms, defaultdict(list)), []
            for source, name in expand(selection, self.frame):
                if source not in dtypes:
                    return
                output = name
                for rename in renames:
                    output = rename(output)
                by_dtype[dtypes[source]].append((source, name, output))
                outputs.append(output)
            self._names.append(outputs)
        stacks = [
            (Stack(share, dtype, dtype), transforms)
            for transforms, by_dtype in alike.items()
            for dtype, members in by_dtype.items()
            for share in _shares(members, self.frame.height, 1)
        ]
        for stack, transforms in stacks:
            transforms[0].check(stack.output.field)
        if sum(len(stack.members) for stack, _ in stacks) >= LEAST_COLUMNS_TO_FIT * len(stacks):
            self._stacks = stacks

    def _fit_rest(self, *, pool: bool) -> tuple[dict[str, Column], list[str]]:
        """Fit the recipes that are in no stack. Also return the names of all outputs, in order."""
        rest = [r for r, names in zip(self.recipes, self._names, strict=True) if names is None]
        found: list[list[Column]] = []
        if rest:
            parts = Parts(self.frame)
            found = Learner(rest, parts.schema, {}).learn_each(Reader(parts), pool=pool)
        others = ([column.field.name for column in columns] for columns in found)
        names = [name for own in self._names for name in (next(others) if own is None else own)]
        check_outputs(names, set(self.frame.columns))
        return by_name(found), names


def _plain_recipe(recipe: Recipe) -> tuple[pl.Expr, tuple[Transform, ...], list[Rename]] | None:
    """Take apart a selection, then one-to-one steps without groups, then new names."""
    renames: list[Rename] = []
    while isinstance(recipe, Rename):
        renames.insert(0, recipe)
        recipe = recipe.recipe
    transforms: tuple[Transform, ...] = ()
    while isinstance(recipe, Apply):
        transform = recipe.transform
        # A stack can learn lists but not search them, so only a last step may have one.
        if (
            recipe.keys
            or not isinstance(transform, OneToOne)
            or (transforms and transform.searches)
        ):
            return None
        transforms, recipe = (transform, *transforms), recipe.sides[0][0]
    if isinstance(recipe, Source) and recipe.expr.meta.is_column_selection(allow_aliasing=True):
        return recipe.expr, transforms, renames
    return None


def _plain_steps(column: Column) -> list[Step]:
    """Return the steps from an input to this column, if a stack can take them all."""
    steps: list[Step] = []
    while (step := column.step) is not None:
        if step.groups or not isinstance(step.transform, OneToOne) or step.transform.searches:
            return []
        if isinstance(step.transform, Winsorize):  # Polars clips far quicker to a literal
            return []
        steps.insert(0, step)
        column = step.inputs[0]
    return steps


def _shares(columns: list[T], height: int, least: int) -> Iterator[list[T]]:
    width = max(MOST_VALUES // height, 1)
    shares = (columns[start : start + width] for start in range(0, len(columns), width))
    return (share for share in shares if len(share) >= least)


def _columns_of(frame: pl.DataFrame) -> dict[str, pl.Series]:
    return dict(zip(frame.columns, frame.get_columns(), strict=True))


def _assembled(
    frame: pl.DataFrame,
    given: dict[str, pl.Series],
    rest: Query,
    made: dict[str, pl.Series],
    outputs: list[str],
) -> pl.DataFrame:
    """Do as `with_columns` would, given some of the outputs and a query for the rest."""
    found = (_columns_of(rest.with_columns(frame)) if rest.exprs else given) | made
    return pl.DataFrame([found[name] for name in dict.fromkeys([*given, *outputs])])
