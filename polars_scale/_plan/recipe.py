"""What an expression remembers of how it was built, for `ps.fit` to read."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import polars as pl

from polars_scale._transforms.base import Transform


@dataclass(frozen=True, eq=False)
class Source:
    """Any plain expression. `ps.fit` takes it if it only selects and renames columns."""

    expr: pl.Expr


@dataclass(frozen=True, eq=False)
class Apply:
    transform: Transform
    sides: tuple[tuple["Recipe", ...], ...]
    """The inputs. Only `ps.interact` has two sides."""
    keys: tuple[pl.Expr, ...] = ()


@dataclass(frozen=True, eq=False)
class Rename:
    recipe: "Recipe"
    alias: str | None = None
    prefix: str = ""
    suffix: str = ""

    def __call__(self, name: str) -> str:
        return self.prefix + name + self.suffix if self.alias is None else self.alias


Recipe: TypeAlias = Source | Apply | Rename


def grouped(recipe: Recipe, keys: tuple[pl.Expr, ...]) -> Recipe:
    """Add group keys to every step so far, as `over` does."""
    if isinstance(recipe, Rename):
        return replace(recipe, recipe=grouped(recipe.recipe, keys))
    if isinstance(recipe, Apply):
        sides = tuple(tuple(grouped(part, keys) for part in side) for side in recipe.sides)
        return Apply(recipe.transform, sides, recipe.keys + keys)
    return recipe


def last_transform(recipe: Recipe) -> Transform | None:
    if isinstance(recipe, Rename):
        return last_transform(recipe.recipe)
    return recipe.transform if isinstance(recipe, Apply) else None
