"""The only reader of expressions. With a schema it gives a checked graph, without data."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.limits import check_column_count
from polars_scale._plan.graph import (
    NO_GUIDES,
    Column,
    Groups,
    Guides,
    Origin,
    Pool,
    Step,
    inputs_behind,
    statistic_of,
)
from polars_scale._plan.recipe import Apply, Over, Rename, Shared, recipe_of
from polars_scale._plan.rowwise import RowWisePlanner
from polars_scale._plan.schema import expand, raise_problems
from polars_scale._statistics.base import Role
from polars_scale._transforms.arrays import Item, Pack
from polars_scale._transforms.base import AnyTransform, OneToOne, check_names


class Context(NamedTuple):
    """What the calls around an expression say of its steps."""

    keys: tuple[Column, ...] = ()
    is_shared: bool = False
    guides: tuple[Column, ...] = ()
    """Those of later steps, which a selector leaves out as it does the keys."""


class Planner:
    """Turns expressions into steps. Planning again after learning reuses the same steps.

    `earlier` has the outputs of earlier stages. With `unseen_global`, each grouped step gets
    a twin without groups. `is_blank` tells which input columns are known to have no value.
    Any `frame` with the schema saves making an empty one, which is slow for many columns.
    """

    def __init__(
        self,
        schema: Mapping[str, pl.DataType],
        earlier: Mapping[str, Column] | None = None,
        *,
        unseen_global: bool = False,
        is_blank: Callable[[str], bool] = lambda _: False,
        frame: pl.LazyFrame | None = None,
    ) -> None:
        self.available = {name: Column(name, dtype, name) for name, dtype in schema.items()}
        self.earlier = earlier or {}
        self.available.update(self.earlier)
        self.bound: dict[int, list[Column]] = {}
        """Columns that stand for expressions, by the identity of those."""
        self.waiting: list[Step] = []
        """The steps of the latest plan whose outputs are not known until they have learned."""
        self._unseen_global, self._is_blank = unseen_global, is_blank
        self._steps: dict[Hashable, Step] = {}
        self._transforms: dict[Hashable, AnyTransform] = {}
        self._groups: dict[Hashable, Groups] = {}
        self._pools: dict[Hashable, Pool] = {}
        self._empty = None if earlier else frame
        self._twins: dict[Origin, Column] = {}
        self._missing: list[str] = []
        self._mistyped: list[str] = []

    @property
    def steps(self) -> list[Step]:
        """All that were made, each after those that it reads."""
        return list(self._steps.values())

    def plan(self, exprs: Sequence[pl.Expr]) -> dict[str, Column]:
        """Return the outputs by name, less those of `waiting` steps, or raise every problem."""
        self.waiting = []
        columns = [column for expr in exprs for column in self.columns(expr, Context())]
        self.raise_problems()
        names = [column.name for column in columns]
        check_names(names)
        added = len(set(names).difference(self.available))
        check_column_count(added - len(self.available), "these expressions", at_least=True)
        return dict(zip(names, columns, strict=True))

    @property
    def has_problems(self) -> bool:
        return bool(self._missing or self._mistyped)

    def raise_problems(self) -> None:
        raise_problems(self._missing, self._mistyped)

    def columns(self, expr: pl.Expr, context: Context) -> list[Column]:
        if id(expr) in self.bound:
            return self.bound[id(expr)]
        recipe = recipe_of(expr)
        if isinstance(recipe, Apply):
            return self.apply(recipe, context)
        if isinstance(recipe, Rename):
            return [c.renamed(recipe(c.name)) for c in self.columns(recipe.expr, context)]
        if isinstance(recipe, Over):
            return self.columns(recipe.expr, self.grouped(context, recipe.keys))
        if isinstance(recipe, Shared):
            return self.columns(recipe.expr, context._replace(is_shared=True))
        if expr.meta.is_column_selection(allow_aliasing=True):
            return self.selected(expr, context)
        return RowWisePlanner(self).columns(expr, context)

    def grouped(self, context: Context, exprs: Iterable[pl.Expr]) -> Context:
        keys = [key for expr in exprs for key in self.columns(expr, Context())]
        for key in keys:
            if not dtypes.is_label(key.dtype):
                self._mistyped.append(
                    f"group key {key.name!r} is {key.dtype}; cast it to String or a number"
                )
        # A constant key separates no rows.
        distinct = {key.origin: key for key in (*keys, *context.keys) if inputs_behind([key])}
        return context._replace(keys=tuple(distinct.values()))

    def selected(self, expr: pl.Expr, context: Context) -> list[Column]:
        """Return the columns of a selection. A selector leaves out keys and guides."""
        available, columns = self.available, []
        own = {column.origin for column in context.keys + context.guides}
        for source, name in expand(expr, self._blank):
            if (column := available.get(source)) is None:
                self._missing.append(source)
            elif not own or column.origin not in own:
                columns.append(column if name == source else column.renamed(name))
            else:
                is_key = any(key.origin == column.origin for key in context.keys)
                refuse_if_named(
                    expr, source, "group key" if is_key else "weights, target, fold or `by`"
                )
        return columns

    def _blank(self) -> pl.LazyFrame:
        if self._empty is None:
            self._empty = pl.LazyFrame(schema={n: c.dtype for n, c in self.available.items()})
        return self._empty

    def apply(self, recipe: Apply, context: Context) -> list[Column]:
        # Only an inline expression has bound columns, and a window step can run only inline.
        if not self.bound and recipe.transform.is_window:
            raise TypeError(
                f"ps.fit cannot freeze {recipe.transform.name}, whose statistics move with each "
                "row. Apply it in a with_columns before ps.fit, and give new rows enough of their "
                "history"
            )
        guides, waiting = dict[Role, Column](), len(self.waiting)
        for role, expr in recipe.guides.items():
            found = self.columns(expr, Context())
            if len(found) > 1 or not (found or self.has_problems):
                raise ValueError(f"`{role}` must be one column, but {expr} gives {len(found)}")
            guides.update(zip([role], found, strict=False))
        inner = context._replace(guides=(*context.guides, *guides.values())) if guides else context
        sides = [[c for expr in side for c in self.columns(expr, inner)] for side in recipe.sides]
        transform = recipe.transform.for_sides([len(side) for side in sides])
        if transform.reads_across and (len(self.waiting) > waiting or not any(sides)):
            return []
        return self.step(
            transform, [c for side in sides for c in side], context, guides or NO_GUIDES
        )

    def step(
        self,
        transform: AnyTransform,
        columns: Sequence[Column],
        context: Context,
        guides: Guides = NO_GUIDES,
    ) -> list[Column]:
        """Apply a transform to each column or, if it reads across, to all of them at once."""
        transform = self._same(transform)
        if transform.takes_arrays and any(type(column.dtype) is pl.Array for column in columns):
            return self._with_arrays(transform, columns, context, guides)
        try:
            transform.check_guides({role: column.field for role, column in guides.items()})
        except TypeError as error:
            self._mistyped.append(str(error))
        columns = self._suitable(transform, columns)
        if transform.reads_across:
            if self.has_problems:
                return []
            return list(self._one(transform, tuple(columns), context, guides, None).outputs)
        if context.is_shared and columns and transform.statistic(columns[0].dtype):
            columns = self._on_one_axis(columns)
        # Alike columns go through the parts side by side, as a shared step needs them all.
        runs: list[tuple[tuple[AnyTransform, ...], list[Column]]] = []
        dtype = None
        for column in columns:
            if not runs or (column.dtype is not dtype and column.dtype != dtype):
                dtype = column.dtype
                parts = transform.parts(dtype)
                if not runs or parts != runs[-1][0]:
                    runs.append((parts, []))
            runs[-1][1].append(column)
        outputs = []
        for parts, found in runs:
            for part in parts:
                found = self._each(
                    part if part is transform else self._same(part), found, context, guides
                )
            outputs += found
        return outputs

    def _with_arrays(
        self, transform: AnyTransform, columns: Sequence[Column], context: Context, guides: Guides
    ) -> list[Column]:
        """Apply a transform with each position of an Array as a column."""
        for column in columns:
            if type(column.dtype) is pl.Array and not dtypes.is_vector(column.dtype):
                self._mistyped.append(_problem(transform, column) or "")
                return []
        positions = [self._positions(column) for column in columns]
        if transform.reads_across and all(type(column.dtype) is pl.Array for column in columns):
            # Each array is a row of its own.
            found = [
                c for items, _ in positions for c in self.step(transform, items, context, guides)
            ]
        else:
            found = self.step(
                transform, [c for items, _ in positions for c in items], context, guides
            )
        if self.has_problems:
            return []
        results, outputs = iter(found), list[Column]()
        for items, array in positions:
            made = list(islice(results, len(items)))
            outputs += made if array is None else self.step(Pack(), [*made, array], Context())
        return outputs

    def _positions(self, column: Column) -> tuple[Sequence[Column], Column | None]:
        """Return an Array's positions and the Array that they first came from, or else itself."""
        if (step := column.step) is not None and isinstance(step.transform, Pack):
            return step.inputs[:-1], step.inputs[-1].renamed(column.name)
        if not (width := dtypes.width(column.dtype)):
            return [column], None
        check_column_count(width, f"the Array {column.name!r}")
        items = (
            self._one(self._same(Item(i)), (column,), Context(), NO_GUIDES, None)
            for i in range(width)
        )
        return [item.outputs[0] for item in items], column

    def _same(self, transform: AnyTransform) -> AnyTransform:
        """Return one object for equal transforms, so that identity tells alike steps."""
        # By the text too, as 1 equals 1.0 but names another column.
        return self._transforms.setdefault((transform, repr(transform)), transform)

    def _suitable(self, transform: AnyTransform, columns: Iterable[Column]) -> list[Column]:
        suitable, passed = [], None
        for column in columns:
            if column.dtype is passed or column.dtype == passed:
                suitable.append(column)
            elif (problem := _problem(transform, column)) is None:
                suitable.append(column)
                passed = column.dtype
            elif self._can_be_null(transform, column):
                suitable.append(column._replace(dtype=pl.Null()))
            else:
                self._mistyped.append(problem)
        return suitable

    def _can_be_null(self, transform: AnyTransform, column: Column) -> bool:
        """Tell whether a column has no value, and so is missing whatever its dtype."""
        is_blank = isinstance(column.origin, str) and self._is_blank(column.origin)
        return is_blank and _problem(transform, column._replace(dtype=pl.Null())) is None

    def _on_one_axis(self, columns: list[Column]) -> list[Column]:
        """Give the columns of a shared step one dtype, for their statistics to be in."""
        first = columns[0]
        if all(column.dtype == first.dtype for column in columns):
            return columns
        for column in columns:
            if dtypes.family(column.dtype) != dtypes.family(first.dtype):
                raise TypeError(
                    f"columns {first.name!r} ({first.dtype}) and {column.name!r} ({column.dtype}) "
                    "cannot share a scale; cast them to one dtype"
                )
        if dtypes.is_number(first.dtype):
            are_integers = all(column.dtype.is_signed_integer() for column in columns)
            dtype: pl.DataType = dtypes.INT64 if are_integers else dtypes.FLOAT64
        else:
            dtype = (
                dtypes.STRING
                if dtypes.is_text(first.dtype)
                else min((c.dtype for c in columns), key=dtypes.tick)
            )
        return [column._replace(dtype=dtype) for column in columns]

    def _each(
        self, transform: AnyTransform, columns: list[Column], context: Context, guides: Guides
    ) -> list[Column]:
        is_simple = isinstance(transform, OneToOne) and not (
            transform.learns_outputs or transform.adapts
        )
        if context.keys or context.is_shared or guides or not is_simple:
            pool = self._pool(columns) if context.is_shared else None
            steps = (self._one(transform, (column,), context, guides, pool) for column in columns)
            return [output for step in steps for output in step.outputs]
        # The same as above, without the calls that would dominate a frame of many columns.
        assert isinstance(transform, OneToOne)
        outputs, dtype, known, identity = list[Column](), None, self._steps, id(transform)
        for column in columns:
            if dtype is None or (column.dtype is not dtype and column.dtype != dtype):
                dtype = column.dtype
                statistic, made = transform.statistic(dtype), transform.output_dtype(dtype)
            key = identity, column.name, column.origin
            if (step := known.get(key)) is None:
                step = known[key] = Step(transform, (column,), statistic)
                step.outputs = [Column(column.name, made, (step, 0))]
            outputs += step.outputs
        return outputs

    def _pool(self, columns: Sequence[Column]) -> Pool:
        key = tuple((column.name, column.origin) for column in columns)
        return self._pools.setdefault(key, Pool(tuple(columns)))

    def _one(
        self,
        transform: AnyTransform,
        inputs: tuple[Column, ...],
        context: Context,
        guides: Guides,
        pool: Pool | None,
    ) -> Step:
        if transform.adapts and (earlier := inputs[0].step) is not None:
            transform = self._same(transform.after(earlier.transform))
        statistic = statistic_of(transform, inputs, guides)
        groups = None
        if statistic and statistic.by_group and context.keys:
            origins = tuple(key.origin for key in context.keys)
            groups = self._groups.setdefault(origins, Groups(context.keys))
        guides, pool = (guides, pool) if statistic else (NO_GUIDES, None)
        read = (
            tuple((c.name, c.origin) for c in inputs),
            tuple((r, c.origin) for r, c in guides.items()),
        )
        step = self._steps.get((id(transform), read, groups, pool))
        if step is None:
            step = Step(transform, inputs, statistic)
            step.groups, step.guides, step.pool = groups, guides, pool
            self._steps[id(transform), read, groups, pool] = step
        if not step.outputs:
            if statistic and transform.learns_outputs and step.learned is None:
                self.waiting.append(step)
            else:
                step.name_outputs()
        if self._unseen_global and context.keys:
            self._add_twin(step)
        return step

    def _add_twin(self, step: Step) -> None:
        def twins(columns: Iterable[Column]) -> tuple[Column, ...]:
            return tuple(c._replace(origin=self._twins.get(c.origin, c).origin) for c in columns)

        pool = step.pool and self._pool(twins(step.pool.columns))
        twin = self._one(step.transform, twins(step.inputs), Context(), step.guides, pool)
        step.ungrouped = twin if step.groups else None
        self._twins.update(zip((c.origin for c in step.outputs), twin.outputs, strict=False))


def _problem(transform: AnyTransform, column: Column) -> str | None:
    try:
        transform.check(column.field)
    except TypeError as error:
        return str(error)
    return None


def refuse_if_named(selection: pl.Expr, name: str, role: str) -> None:
    """Raise if a selection names a column that a selector would merely leave out."""
    try:
        named = [source for source, _ in expand(selection, pl.LazyFrame)]
    except pl.exceptions.PolarsError:
        # A selection by position has no columns to choose from here.
        named = [name]
    if name in named:
        raise ValueError(
            f"the selection {selection} names its own {role} {name!r}; leave that out, "
            f"as in pl.exclude({name!r})"
        )
