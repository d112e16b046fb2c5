"""Exact, linearly interpolated quantiles."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polars_scale._core.arrays import Array, Flags, Integers, enumerate_ragged
from polars_scale._core.errors import StatisticError
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import known
from polars_scale._formula.operand import Field
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Count, Learning, Statistic, check_ascending
from polars_scale._statistics.extent import widest
from polars_scale._statistics.ordered import OrderStatistic
from polars_scale._statistics.ranks import Sample, values_at
from polars_scale._statistics.values import Values


@dataclass(eq=False)
class Counted(Record):
    count: Count


@dataclass(eq=False)
class Median(Counted):
    median: ExactValue


@dataclass(eq=False)
class Bounds(Counted):
    lower: ExactValue
    upper: ExactValue


@dataclass(eq=False)
class FiveNumbers(Counted):
    min: ExactValue
    lower: ExactValue
    median: ExactValue
    upper: ExactValue
    max: ExactValue


@dataclass(eq=False)
class Edges(Counted):
    min: ExactValue
    max: ExactValue
    edges: KnownBreakpoints


@dataclass(eq=False)
class Knots(Counted):
    knots: KnownBreakpoints


class Levels(NamedTuple):
    """Levels as exact fractions, so that a quantile that is a value comes out as it."""

    numerator: Array
    denominator: Array

    def ranks(self, count: Integers) -> tuple[Array, Array, Array]:
        """Return the ranks on each side, and the numerator of the way between them."""
        scaled = (count.clip(1) - 1) * self.numerator
        lower, part = scaled // self.denominator, scaled % self.denominator
        return lower, lower + (part > 0), part


class QuantileStatistic[Found: Counted](OrderStatistic[Found]):
    """Finds the two values around each level, and goes the right way between them."""

    @abstractmethod
    def levels_for(self, counts: Integers) -> tuple[Integers, Levels]:
        """Return how many quantiles each group has, and all their levels in a row."""

    @abstractmethod
    def named(self, count: Count, quantiles: KnownBreakpoints) -> Found: ...

    def extremes_among(self, sizes: Integers) -> Flags:
        """Tell which levels stand for the range. With weights, 0 and 1 may lie within that."""
        owner, step = enumerate_ragged(sizes)
        return (step == 0) | (step == sizes[owner] - 1)

    def weighted(self) -> Statistic[Found]:
        # That module builds on this one.
        from polars_scale._statistics.weighted_quantiles import WeightedQuantiles

        return WeightedQuantiles(self)

    def of_values(self, field: Field, values: Values) -> Found:
        owner, ranks = self._ranks(values.counts)
        return self._interpolate(field, values.counts, values.at(owner, ranks))

    def stream(self, field: Field, sample: Sample) -> Learning[Found]:
        counts = np.array([sample.count])
        _, ranks = self._ranks(counts)
        return self._interpolate(field, counts, (yield from values_at(sample, ranks)))

    def _ranks(self, counts: Integers) -> tuple[Integers, Integers]:
        sizes, levels = self.levels_for(counts)
        owner, _ = enumerate_ragged(sizes)
        lower, upper, _ = levels.ranks(counts[owner])
        return np.tile(owner, 2), np.concatenate([lower, upper]).astype(np.int64)

    def _interpolate(self, field: Field, counts: Integers, found: Array) -> Found:
        sizes, levels = self.levels_for(counts)
        _, _, part = levels.ranks(np.repeat(counts, sizes))
        lower, upper = ExactValue.of(found[: len(part)]), ExactValue.of(found[len(part) :])
        try:
            points = field.between(lower, upper, known(part), known(levels.denominator))
        except StatisticError as error:
            error.entry = int(enumerate_ragged(sizes)[0][error.entry])
            raise
        return self.named(Count(known(counts)), KnownBreakpoints.of_sizes(points, sizes))


@dataclass(frozen=True)
class Quantiles[Found: Counted](QuantileStatistic[Found]):
    """A few quantiles, which are the record's fields after `count`."""

    kind: type[Found]
    levels: tuple[float, ...]

    @property
    def record(self) -> type[Found]:
        return self.kind

    @property
    def rank_count(self) -> int:
        return 2 * len(self.levels)

    def extremes_among(self, sizes: Integers) -> Flags:
        return super().extremes_among(sizes) & (self.kind is FiveNumbers)

    def overall(self, stats: Found) -> Found:
        if not isinstance(stats, FiveNumbers):
            return stats
        low, high = widest(self.known(stats), stats.min, stats.max)
        return replace(stats, min=low, max=high)

    def validate(self, stats: Found) -> None:
        if isinstance(stats, Bounds | FiveNumbers):
            check_ascending(lower=stats.lower, upper=stats.upper)
        if isinstance(stats, FiveNumbers):
            check_ascending(min=stats.min, max=stats.max)

    @cached_property
    def _ratios(self) -> Array:
        fractions = (Fraction(repr(level)).limit_denominator(10**17) for level in self.levels)
        ratios = np.array([fraction.as_integer_ratio() for fraction in fractions]).T
        # Times a count, a long numerator would pass 64 bits.
        return ratios if ratios.max() < 2**20 else ratios.astype(object)

    def levels_for(self, counts: Integers) -> tuple[Integers, Levels]:
        return np.full(len(counts), len(self.levels)), Levels(*np.tile(self._ratios, len(counts)))

    def named(self, count: Count, quantiles: KnownBreakpoints) -> Found:
        step = len(self.levels)
        return self.kind(count, *(quantiles.points[i::step] for i in range(step)))


@dataclass(frozen=True)
class EdgeStatistic(Statistic[Edges]):
    """The extremes, and the inner edges of so many bins."""

    bins: int

    @property
    def record(self) -> type[Edges]:
        return Edges

    def list_sizes(self, counts: Integers) -> Integers:
        return np.full(len(counts), self.bins - 1)

    def validate(self, stats: Edges) -> None:
        check_ascending(min=stats.min, max=stats.max)
        _check_lists("edges", stats.edges, self.list_sizes(stats.count.array))


@dataclass(frozen=True)
class QuantileEdges(EdgeStatistic, QuantileStatistic[Edges]):
    """The edges of bins of equal count."""

    @property
    def rank_count(self) -> int:
        return 2 * (self.bins + 1)

    def levels_for(self, counts: Integers) -> tuple[Integers, Levels]:
        sizes = np.full(len(counts), self.bins + 1)
        _, step = enumerate_ragged(sizes)
        return sizes, Levels(step, np.full(len(step), self.bins))

    def named(self, count: Count, quantiles: KnownBreakpoints) -> Edges:
        points, (_, step) = quantiles.points, enumerate_ragged(quantiles.sizes)
        inner = points[(step > 0) & (step < self.bins)]
        edges = KnownBreakpoints.of_sizes(inner, quantiles.sizes - 2)
        return Edges(count, points[step == 0], points[step == self.bins], edges)


@dataclass(frozen=True)
class EvenQuantiles(QuantileStatistic[Knots]):
    """Evenly spaced quantiles from minimum to maximum: `most`, or one for each value."""

    most: int

    @property
    def record(self) -> type[Knots]:
        return Knots

    @property
    def rank_count(self) -> int:
        return 2 * self.most

    def list_sizes(self, counts: Integers) -> Integers:
        return counts.clip(2, self.most)

    def validate(self, stats: Knots) -> None:
        _check_lists("knots", stats.knots, self.list_sizes(stats.count.array))

    def levels_for(self, counts: Integers) -> tuple[Integers, Levels]:
        sizes = self.list_sizes(counts)
        owner, step = enumerate_ragged(sizes)
        return sizes, Levels(step, sizes[owner] - 1)

    def named(self, count: Count, quantiles: KnownBreakpoints) -> Knots:
        return Knots(count, quantiles)


@dataclass(frozen=True)
class FixedQuantiles(EvenQuantiles):
    """Always `most` evenly spaced quantiles, however few the values."""

    def list_sizes(self, counts: Integers) -> Integers:
        return np.full(len(counts), self.most)


def _check_lists(name: str, lists: KnownBreakpoints, sizes: Integers) -> None:
    if not np.array_equal(lists.sizes, sizes):
        raise ValueError(f"{name!r} has the wrong length")
    later = np.flatnonzero(enumerate_ragged(sizes)[1])
    if not ((lists.points[later] - lists.points[later - 1]).array >= 0).all():
        raise ValueError(f"{name!r} is out of order")
