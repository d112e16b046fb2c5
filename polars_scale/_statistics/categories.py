"""The distinct values of a column, and the distinct keys of groups."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_scale._core.arrays import Flags
from polars_scale._core.limits import check_column_count
from polars_scale._engines.polars.collect import collect
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import (
    Aggregator,
    Learning,
    Mergeable,
    Role,
    Rows,
    Shape,
    summary_of,
)


def distinct_rows(pile: list[pl.DataFrame]) -> pl.DataFrame:
    """Return the distinct rows of all the pieces, in order."""
    return pl.concat(pile).unique().sort(pl.all(), nulls_last=True)


class Distinct(Aggregator[list[pl.DataFrame]]):
    """The distinct rows of some columns, named by position, in pieces that may overlap."""

    def wants_raw(self, column: int) -> bool:
        return True

    def summarise(self, rows: Rows) -> list[pl.DataFrame]:
        found = collect(rows.frame.lazy().unique(), rows.height)
        # Kept as a Categorical, keys would be tied to the user's own categories.
        return [found.with_columns((cs.categorical() | cs.enum()).cast(pl.String))]

    def merge(self, first: list[pl.DataFrame], second: list[pl.DataFrame]) -> list[pl.DataFrame]:
        # Waiting until the new pieces outweigh the first keeps the total work linear.
        pile = first + second
        if sum(piece.height for piece in pile[1:]) < pile[0].height:
            return pile
        return [pl.concat(pile).unique()]


@dataclass(frozen=True)
class _FewDistinct(Distinct):
    """Stops as soon as there are more values than a one-hot may have columns."""

    name: str

    def summarise(self, rows: Rows) -> list[pl.DataFrame]:
        return self.within_limit(super().summarise(rows))

    def merge(self, first: list[pl.DataFrame], second: list[pl.DataFrame]) -> list[pl.DataFrame]:
        return self.within_limit(super().merge(first, second))

    def within_limit(self, pile: list[pl.DataFrame]) -> list[pl.DataFrame]:
        count = pile[0].drop_nulls().drop_nans().height
        check_column_count(count, f"onehot of column {self.name!r}", at_least=True)
        return pile


@dataclass(eq=False)
class Categories(Record):
    categories: pl.Series


@dataclass(frozen=True)
class SortedCategories(Mergeable[Categories]):
    """The sorted categories of all rows, each of which gets a column."""

    by_group = False

    @property
    def record(self) -> type[Categories]:
        return Categories

    def inline(self, x: Operand, guides: Mapping[Role, Operand]) -> Categories:
        name = x.field.name
        raise TypeError(
            f"onehot cannot learn the categories of column {name!r} ({x.dtype}) inline, as they "
            f"decide the output columns; pass `categories`, cast it to an Enum, or use "
            f"ps.fit(frame, pl.col({name!r}).scale.onehot())"
        )

    def learn(self, field: Field, shape: Shape) -> Learning[Categories]:
        return _of_pile(field, (yield from summary_of(_FewDistinct(field.name))))

    def known(self, stats: Categories) -> Flags:
        return np.ones(1, bool)

    def combine(self, field: Field, old: Categories, new: Categories) -> Categories:
        return _of_pile(field, [stats.categories.to_frame("0") for stats in (old, new)])

    def validate(self, stats: Categories) -> None:
        if stats.categories.has_nulls() or not stats.categories.is_unique().all():
            raise ValueError("'categories' are repeated or null")


def _of_pile(field: Field, pile: list[pl.DataFrame]) -> Categories:
    (found,) = _FewDistinct(field.name).within_limit([distinct_rows(pile).drop_nulls().drop_nans()])
    return Categories(found.to_series())
