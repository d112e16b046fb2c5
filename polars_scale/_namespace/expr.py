"""The expression that `.scale` methods return, and the namespaces that make it."""

from collections.abc import Iterable
from typing import Any

import polars as pl
from polars.expr.name import ExprNameNameSpace

from polars_scale._expr import inline
from polars_scale._expr.methods import ScaleMethods
from polars_scale._expr.recipe import Apply, Recipe, Rename, Source, grouped, last_transform
from polars_scale._transforms.base import Transform


class ScaleExpr(pl.Expr):
    """A Polars expression that also remembers its source, steps and groups.

    `over`, `alias`, `name.prefix` and `name.suffix` keep that memory. Any other method
    returns a plain expression, which `ps.fit` refuses.
    """

    _recipe: Recipe

    @property
    def scale(self) -> "ExprScale":
        """The scaling methods."""
        return ExprScale(self)

    @property
    def name(self) -> "ScaleNames":
        return ScaleNames(self)

    def alias(self, name: str) -> "ScaleExpr":
        return remembering(super().alias(name), Rename(recipe_of(self), alias=name))

    def over(self, partition_by: Any = None, *more_exprs: Any, **options: Any) -> "ScaleExpr":
        """Learn the statistics within each group of the keys."""
        keys = tuple(as_exprs([] if partition_by is None else [partition_by, *more_exprs]))
        windowed = super().over(keys or None, **options)
        if options.keys() - {"mapping_strategy"} or set(options.values()) - {"group_to_rows"}:
            return remembering(windowed, Source(windowed))
        return remembering(windowed, grouped(recipe_of(self), keys))

    def __reduce__(self) -> tuple[Any, ...]:
        return remembering, (pl.Expr._from_pyexpr(self._pyexpr), recipe_of(self))


class ScaleNames(ExprNameNameSpace):
    def __init__(self, expr: ScaleExpr) -> None:
        super().__init__(expr)
        self._recipe = recipe_of(expr)

    def prefix(self, prefix: str) -> ScaleExpr:
        return remembering(super().prefix(prefix), Rename(self._recipe, prefix=prefix))

    def suffix(self, suffix: str) -> ScaleExpr:
        return remembering(super().suffix(suffix), Rename(self._recipe, suffix=suffix))


class ExprScale(ScaleMethods[ScaleExpr, ScaleExpr]):
    """`Expr.scale`."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def _one(self, transform: Transform) -> ScaleExpr:
        recipe = Apply(transform, ((recipe_of(self._expr),),))
        return remembering(inline.on_each(transform, self._expr), recipe)

    _many = _one

    def _previous(self) -> Transform | None:
        return last_transform(recipe_of(self._expr))


class SeriesScale(ScaleMethods[pl.Series, pl.DataFrame]):
    """`Series.scale`. Methods with several outputs return a DataFrame."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series

    def _one(self, transform: Transform) -> pl.Series:
        return self._many(transform).to_series()

    def _many(self, transform: Transform) -> pl.DataFrame:
        return self._series.to_frame().select(inline.on_each(transform, pl.all()))

    def _previous(self) -> None:
        return None


def remembering(expr: pl.Expr, recipe: Recipe) -> ScaleExpr:
    result = ScaleExpr.__new__(ScaleExpr)
    result._pyexpr, result._recipe = expr._pyexpr, recipe
    return result


def recipe_of(expr: pl.Expr) -> Recipe:
    return vars(expr).get("_recipe") or Source(pl.Expr._from_pyexpr(expr._pyexpr))


def as_exprs(items: Iterable[Any]) -> list[pl.Expr]:
    """Flatten expressions, column names and lists of them, as Polars reads its arguments."""
    exprs = []
    for item in items:
        if isinstance(item, str):
            exprs.append(pl.col(item))
        elif isinstance(item, pl.Expr):
            exprs.append(item)
        elif isinstance(item, Iterable) and not isinstance(item, pl.Series | pl.DataFrame | dict):
            exprs.extend(as_exprs(item))
        else:
            exprs.append(pl.lit(item))
    return exprs


def wrap(expr: pl.Expr) -> ScaleExpr:
    """Return the same expression, with `.scale` visible to type checkers and editors.

    Examples
    --------
    >>> frame = pl.DataFrame({"x": [-1, 3]})
    >>> frame.select(ps.wrap(pl.col("x").abs()).scale.minmax())["x"].to_list()
    [0.0, 1.0]
    """
    if not isinstance(expr, pl.Expr):
        raise TypeError(f"`expr` must be a Polars expression, got {expr!r}")
    return remembering(expr, recipe_of(expr))


def col(name: Any, *more_names: Any) -> ScaleExpr:
    """Return `pl.col(...)`, with `.scale` visible to type checkers and editors.

    Examples
    --------
    >>> pl.DataFrame({"x": [1, 2, 3]}).select(ps.col("x").scale.zscore())["x"].to_list()
    [-1.0, 0.0, 1.0]
    """
    return wrap(pl.col(name, *more_names))
