"""What a `.scale` expression remembers of how it was built, for the planner to read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from polars_scale._statistics.base import Role
from polars_scale._transforms.base import AnyTransform


@dataclass(eq=False)
class Apply:
    transform: AnyTransform
    sides: tuple[tuple[pl.Expr, ...], ...]
    """The inputs. Only `ps.interact` has two sides."""
    guides: Mapping[Role, pl.Expr] = field(default_factory=dict)
    depth: int = 1
    """Its place in its chain."""
    written: str = ""
    """The call as the user wrote it, without the input."""


@dataclass(frozen=True, eq=False)
class Rename:
    expr: pl.Expr
    alias: str | None = None
    prefix: str = ""
    suffix: str = ""

    def __call__(self, name: str) -> str:
        return self.prefix + name + self.suffix if self.alias is None else self.alias


@dataclass(frozen=True, eq=False)
class Over:
    """Gives group keys to every step so far."""

    expr: pl.Expr
    keys: tuple[pl.Expr, ...]


@dataclass(frozen=True, eq=False)
class Shared:
    """Makes every step so far learn from all its columns together."""

    expr: pl.Expr


# `isinstance` takes a plain union, but not a type statement.
Recipe = Apply | Rename | Over | Shared


def recipe_of(expr: pl.Expr) -> Recipe | None:
    recipe: Recipe | None = vars(expr).get("_recipe")
    return recipe


def last_step(expr: pl.Expr) -> Apply | None:
    while isinstance(recipe := recipe_of(expr), Rename | Over | Shared):
        expr = recipe.expr
    return recipe


def as_exprs(items: Iterable[object]) -> list[pl.Expr]:
    """Flatten expressions, column names and lists of them, as Polars reads its arguments."""
    exprs = []
    for item in items:
        if isinstance(item, pl.Expr):
            exprs.append(item)
        elif isinstance(item, str):
            exprs.append(pl.col(item))
        elif isinstance(item, Iterable) and not isinstance(item, pl.Series | pl.DataFrame | dict):
            exprs.extend(as_exprs(item))
        else:
            exprs.append(pl.lit(item))
    return exprs
