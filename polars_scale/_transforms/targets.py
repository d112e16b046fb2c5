"""Transforms that give each category a number from its rows' targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.errors import Problem
from polars_scale._formula.by_category import ByCategory
from polars_scale._formula.functions import coalesce, require, where
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record
from polars_scale._statistics.base import Role
from polars_scale._statistics.category_cells import FOLDS
from polars_scale._statistics.category_counts import CategoryCounts, census_of, table_census
from polars_scale._statistics.census import Census, Sums, fold_number
from polars_scale._transforms.base import saved_as
from polars_scale._transforms.categories import OfCategories, missing_kept


def _check_given(name: str, guides: Mapping[Role, Field], *roles: Role) -> None:
    for role in roles:
        if role not in guides:
            raise TypeError(f"{name} needs a column as its `{role}`")


def _one_valued(name: str, step: str, rows: str) -> Problem:
    finding = f"is the target of {step}, but has only one value in {rows}"
    return Problem(name, finding, "learn from rows whose targets differ")


@saved_as("woe")
@dataclass(frozen=True)
class WeightOfEvidence(OfCategories):
    """The log of a category's share of the events over its share of the other rows."""

    def check_guides(self, guides: Mapping[Role, Field]) -> None:
        _check_given(self.name, guides, "target")
        super().check_guides(guides)

    def statistic(self, dtype: pl.DataType) -> CategoryCounts:
        return CategoryCounts("events")

    def parameters(self, stats: Record, overall: Record, field: Field) -> ByCategory:
        census = census_of(stats, field)
        return census.table(self._evidence(census))

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        census = table_census(stats, field)
        return {**super().report(stats, field), "woe": census.shown(self._evidence(census))}

    def formula(self, x: Operand, p: ByCategory) -> Node:
        return where(p.is_known, p.of(x))

    def _evidence(self, census: Census) -> Node:
        both, events, rest = census.sums(without=(None, 0, 1))
        half_a_row = 0.5 / both.rows_per_weight
        share_of_events = (events.weight + half_a_row) / events.all_weight
        share_of_rest = (rest.weight + half_a_row) / rest.all_weight
        return require(
            where(both.weight > 0, (share_of_events / share_of_rest).apply("log"), 0.0),
            bad=(both.all_weight > 0) & (events.all_weight.eq(0) | rest.all_weight.eq(0)),
            problem=_one_valued(census.target.name, self.name, "all the rows, or in a group"),
        )


@saved_as("target_encode")
@dataclass(frozen=True)
class TargetEncode(OfCategories):
    """A category's mean target in the other folds, drawn toward the mean of all their rows."""

    smoothing: float = 10.0

    def __post_init__(self) -> None:
        self._settle(smoothing=arguments.number("smoothing", self.smoothing))
        if self.smoothing < 0:
            raise ValueError(f"`smoothing` must be 0 or more, got {self.smoothing!r}")

    def check_guides(self, guides: Mapping[Role, Field]) -> None:
        _check_given(self.name, guides, "target", "fold")
        fold = guides["fold"]
        if not (fold.dtype.is_integer() or isinstance(fold.dtype, pl.Null)):
            remedy = "use a row number or an integer id"
            raise self.wrong_dtype(fold, "integers as its `fold`", remedy)
        super().check_guides(guides)

    def statistic(self, dtype: pl.DataType) -> CategoryCounts:
        return CategoryCounts("folds")

    def parameters(self, stats: Record, overall: Record, field: Field) -> ByCategory:
        census = census_of(stats, field)
        means = map(self._mean, census.sums(without=(None, *range(FOLDS))))
        problem = _one_valued(census.target.name, self.name, "the rows that it learns from")
        is_constant = census.target.is_constant
        return census.table(*(require(mean, bad=is_constant, problem=problem) for mean in means))

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        census = table_census(stats, field)
        means = census.shown(self._mean(census.sums()[0]))
        return {**super().report(stats, field), "means": means}

    def compute(self, xs: Sequence[Operand], p: ByCategory) -> list[Node]:
        if len(xs) == 1:
            return super().compute(xs, p)
        x, fold = xs
        mean = p.of(x, coalesce(fold_number(fold) + 1, 0))
        problem = Problem(
            fold.field.name,
            f"is the fold, but is the same modulo {FOLDS} on all the training rows, or on a "
            "group's, so there are no others to learn from",
            "use a row number or an id",
        )
        is_empty = mean.test("is_nan")
        checked = where(~is_empty, mean)
        checked = require(checked, bad=is_empty & x.is_present & p.is_known, problem=problem)
        return [missing_kept(x, checked)]

    def formula(self, x: Operand, p: ByCategory) -> Node:
        return missing_kept(x, p.of(x))

    def _mean(self, sums: Sums) -> Node:
        """Return (sum + smoothing × overall) / (count + smoothing), or NaN without any row."""
        overall, count = sums.all_total / sums.all_weight, sums.weight * sums.rows_per_weight
        # As a share of the way from one mean to the other, no smoothing can overflow.
        trust = count / (count + self.smoothing)
        blend = trust * (sums.total / sums.weight) + (1 - trust) * overall
        return where(sums.weight > 0, blend, overall)
