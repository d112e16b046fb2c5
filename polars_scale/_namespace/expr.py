"""The expression that `.scale` methods return, and the namespaces that make it."""

from collections.abc import Callable, Iterable
from functools import wraps
from html import escape
from inspect import isfunction
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_scale._core.limits import MAX_STEPS
from polars_scale._engines.polars import unstable
from polars_scale._namespace import ScaleMethods, hooks
from polars_scale._namespace.base import Guide, guide_exprs
from polars_scale._plan.recipe import (
    Apply,
    Over,
    Recipe,
    Rename,
    Shared,
    as_exprs,
    last_step,
    recipe_of,
)
from polars_scale._transforms.base import AnyTransform

type Dtype = pl.DataType | type[pl.DataType]
type Selection = str | Dtype | Iterable[str] | Iterable[Dtype]


class ScaleExpr(pl.Expr):
    """A Polars expression that also remembers its source, steps and groups.

    `over`, `alias`, `name.prefix` and `name.suffix` return one again. Any other method
    is Polars' own, and `ps.fit` still finds the steps in its result.
    """

    _recipe: Recipe | None

    @property
    def scale(self) -> ExprScale:
        """The scaling methods."""
        return ExprScale(self)

    @property
    def name(self) -> ScaleNames:
        return ScaleNames(self)

    def alias(self, name: str) -> ScaleExpr:
        return built(Rename(self, alias=name))

    # The options are Polars' own, whose types it keeps private.
    def over(self, partition_by: Any = None, *more_exprs: Any, **options: Any) -> ScaleExpr:
        """Learn the statistics within each group of the keys. A selector leaves the keys out."""
        keys = tuple(as_exprs([] if partition_by is None else [partition_by, *more_exprs]))
        is_plain = options.keys() <= {"mapping_strategy"} and set(options.values()) <= {
            "group_to_rows"
        }
        if keys and is_plain:
            return built(Over(self, keys))
        order = options.get("order_by")
        left_out = (*keys, *as_exprs([] if order is None else [order]))
        is_ours = self._recipe or hooks.hides_selector(self)
        inner = hooks.within(self, hooks.Setting(left_out)) if is_ours else _plain(self)
        return wrap(inner.over(keys or None, **options))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if not name.startswith("_") and hasattr(ScaleMethods, name):
                raise AttributeError(f"each step needs its own .scale, as in .scale.{name}()")
            return super().__getattr__(name)

    def __str__(self) -> str:
        return _spelt(self)

    def __repr__(self) -> str:
        return f"<ScaleExpr [{self}]>"

    def _repr_html_(self) -> str:
        return escape(str(self))

    def __reduce__(self) -> tuple[Callable[..., ScaleExpr], tuple[object, ...]]:
        return (built, (self._recipe,)) if self._recipe else (wrap, (_plain(self),))


def _keeping_over(method: Callable[..., object]) -> Callable[..., object]:
    """Keep our `over` on a selector's result, as Polars' own would scale the keys too."""

    @wraps(method)
    def call(self: ScaleExpr, *args: object, **options: object) -> object:
        result = method(self, *args, **options)
        if isinstance(result, pl.Expr) and hooks.hides_selector(result):
            return wrap(result)
        return result

    return call


_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "neg", "abs")
for _name, _method in vars(pl.Expr).items():
    _is_public = not _name.startswith("_") or _name.strip("_") in _OPERATORS
    if _is_public and isfunction(_method) and _name not in vars(ScaleExpr):
        setattr(ScaleExpr, _name, _keeping_over(_method))


class ScaleNames(unstable.NameMethods):
    """`ScaleExpr.name`."""

    def __init__(self, expr: ScaleExpr) -> None:
        super().__init__(expr)
        self._owner = expr

    def prefix(self, prefix: str) -> ScaleExpr:
        return built(Rename(self._owner, prefix=prefix))

    def suffix(self, suffix: str) -> ScaleExpr:
        return built(Rename(self._owner, suffix=suffix))


class ExprScale(ScaleMethods[ScaleExpr, ScaleExpr]):
    """`Expr.scale`."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def _one(self, transform: AnyTransform, **guides: Guide) -> ScaleExpr:
        previous = last_step(self._expr)
        depth = previous.depth + 1 if previous else 1
        if depth > MAX_STEPS:
            raise ValueError(f"a chain may have {MAX_STEPS} steps; add a stage with Fitted.then")
        return built(Apply(transform, ((self._expr,),), guide_exprs(guides), depth, self._written))

    _many = _one

    def _previous(self) -> AnyTransform | None:
        previous = last_step(self._expr)
        return previous.transform if previous else None


def built(recipe: Recipe) -> ScaleExpr:
    """Return the expression that a recipe describes."""
    expr = unstable.recast(hooks.native(recipe), ScaleExpr)
    # Renaming or grouping a plain expression leaves it plain.
    is_ours = isinstance(recipe, Apply) or recipe_of(recipe.expr) is not None
    is_ours = is_ours or (isinstance(recipe, Over) and hooks.hides_selector(recipe.expr))
    expr._recipe = recipe if is_ours else None
    return expr


def _plain(expr: pl.Expr) -> pl.Expr:
    return unstable.recast(expr, pl.Expr)


def _spelt(expr: pl.Expr) -> str:
    recipe = recipe_of(expr)
    if recipe is None:
        return str(_plain(expr)).replace(".pipe_with_dtype()", ".scale.…")
    if isinstance(recipe, Apply):
        if recipe.transform.reads_across:
            return recipe.written
        return f"{_spelt(recipe.sides[0][0])}.scale.{recipe.written}"
    if isinstance(recipe, Over):
        return f"{_spelt(recipe.expr)}.over({', '.join(map(_spelt, recipe.keys))})"
    if isinstance(recipe, Shared):
        return f"ps.shared({_spelt(recipe.expr)})"
    method, text = (
        ("name.prefix", recipe.prefix) if recipe.prefix else ("name.suffix", recipe.suffix)
    )
    if recipe.alias is not None:
        method, text = "alias", recipe.alias
    return f"{_spelt(recipe.expr)}.{method}({text!r})"


def shared(expr: pl.Expr) -> ScaleExpr:
    """Make each step that learns pool all the columns of its selection, to give them one scale.

    It suits prices and their lags, whose differences separate scales would distort. It combines
    with `over`, before or after. Inline, each output reads all the columns, so for dozens of
    them `ps.fit_transform` is far quicker.

    Examples
    --------
    >>> frame = pl.DataFrame({"price": [10, 20], "lag": [0, 10]})
    >>> frame.select(ps.shared(pl.all().scale.minmax())).rows()
    [(0.5, 0.0), (1.0, 0.5)]
    """
    if not isinstance(expr, pl.Expr) or recipe_of(expr) is None or hooks.hides_steps(expr):
        raise TypeError(
            f"`expr` must be an unbroken chain of .scale steps, as in "
            f"ps.shared(pl.all().scale.zscore()), got {expr!r}; put other methods before the "
            "first step or outside ps.shared"
        )
    return built(Shared(expr))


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
    wrapped = unstable.recast(expr, ScaleExpr)
    wrapped._recipe = recipe_of(expr)
    return wrapped


def col(name: Selection, *more_names: str | Dtype) -> ScaleExpr:
    """Return `pl.col(...)`, with `.scale` visible to type checkers and editors.

    Examples
    --------
    >>> pl.DataFrame({"x": [1, 2, 3]}).select(ps.col("x").scale.zscore())["x"].to_list()
    [-1.0, 0.0, 1.0]
    """
    return wrap(pl.col(name, *more_names))
