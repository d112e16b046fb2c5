"""The distinct values of a column, and the distinct keys of groups."""

import dataclasses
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


def _as_strings(labels: pl.DataFrame) -> pl.DataFrame:
    # Kept as a Categorical, they would be tied to the user's own categories.
    return labels.with_columns((cs.categorical() | cs.enum()).cast(pl.String))


class Distinct(Aggregator[list[pl.DataFrame]]):
    """The distinct rows of some columns, named by position, in pieces that may overlap."""

    def wants_raw(self, column: int) -> bool:
        return True

    def summarise(self, rows: Rows) -> list[pl.DataFrame]:
        return [_as_strings(collect(rows.frame.lazy().unique(), rows.height))]

    def merge(self, first: list[pl.DataFrame], second: list[pl.DataFrame]) -> list[pl.DataFrame]:
        # Waiting until the new pieces outweigh the first keeps the total work linear.
        pile = first + second
        if sum(piece.height for piece in pile[1:]) < pile[0].height:
            return pile
        return [pl.concat(pile).unique()]


@dataclass(frozen=True)
class _FewCategories(Aggregator[pl.DataFrame]):
    """The rows of each value. It stops once there are more than a one-hot may have columns."""

    name: str

    def wants_raw(self, column: int) -> bool:
        return True

    def summarise(self, rows: Rows) -> pl.DataFrame:
        query = rows.frame.lazy().group_by("0").agg(rows=pl.len().cast(pl.Int64))
        return self._within_limit(_as_strings(collect(query, rows.height)).drop_nulls().drop_nans())

    def merge(self, first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
        return self._within_limit(pl.concat([first, second]).group_by("0").sum())

    def _within_limit(self, counts: pl.DataFrame) -> pl.DataFrame:
        check_column_count(counts.height, f"onehot of column {self.name!r}", at_least=True)
        return counts


@dataclass(eq=False)
class Categories(Record):
    categories: pl.Series
    counts: pl.DataFrame = dataclasses.field(default_factory=pl.DataFrame)
    """The `rows` of each category. It is empty where they are unknown, as in format 1."""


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
        return _in_order((yield from summary_of(_FewCategories(field.name))))

    def known(self, stats: Categories) -> Flags:
        return np.ones(1, bool)

    def combine(self, field: Field, old: Categories, new: Categories) -> Categories:
        is_counted = old.counts.height == len(old.categories)
        first, second = (
            stats.categories.to_frame("0").with_columns(
                rows=stats.counts.get_column("rows")
                if is_counted and stats.counts.width
                else pl.lit(0, pl.Int64)
            )
            for stats in (old, new)
        )
        both = _in_order(_FewCategories(field.name).merge(first, second))
        return both if is_counted else Categories(both.categories)

    def validate(self, stats: Categories) -> None:
        if stats.categories.has_nulls() or not stats.categories.is_unique().all():
            raise ValueError("'categories' are repeated or null")
        if counts := stats.counts.get_columns():
            is_sound = stats.counts.schema == {"rows": pl.Int64} and not counts[0].has_nulls()
            if not (is_sound and len(counts[0]) == len(stats.categories) and (counts[0] > 0).all()):
                raise ValueError("'counts' does not give the rows of each category")


def _in_order(counts: pl.DataFrame) -> Categories:
    counts = counts.sort("0")
    return Categories(counts["0"], counts.select("rows"))
