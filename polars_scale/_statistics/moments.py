"""The count, mean and standard deviation of the usable values."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from polars_scale._core import dtypes
from polars_scale._core.arrays import Integers, to_integers
from polars_scale._core.dtypes import FLOAT64
from polars_scale._core.errors import Problem
from polars_scale._formula.aggregates import AboveMinimum, Aggregate, Between
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.functions import coalesce, require, where
from polars_scale._formula.nodes import Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import (
    AnyStatistic,
    Count,
    Learning,
    Mergeable,
    Role,
    Shape,
    check_ascending,
    summary_of,
)
from polars_scale._statistics.tally import Tallies, Tally

# Polars' own deviation squares distances as they are, which these bounds keep exact enough.
_LEAST_SQUARABLE, _MOST_SQUARABLE = 5e-151, 1e154


@dataclass(eq=False)
class Moments(Record):
    count: Count
    mean: ExactValue
    deviation: Node
    """It divides by `count`, so that it merges."""
    min: ExactValue
    max: ExactValue
    """The extremes tell a constant, whose values may differ by rounding, from a small spread."""

    def std(self, ddof: int) -> Node:
        count = self.count.cast(FLOAT64)
        widening = (count / (count - ddof).clip(1)).apply("sqrt")
        std = self.deviation * (where(count > ddof, widening, 0.0) if ddof else 1.0)
        # Two square roots spoil the last bits. Without those, the std of 1, 2, 3 is exactly 1.
        coarse = std.apply("binade") * 8
        return (std + coarse) - coarse


class _Inline(Moments):
    """Moments of the rows at hand, whose deviation is a single aggregate for any `ddof`."""

    def std(self, ddof: int) -> Node:
        deviation = self.deviation
        is_own = isinstance(deviation, Aggregate)
        std = Aggregate("std", deviation.args[0], ddof) if is_own else super().std(ddof)
        return where(self.max.base > self.min.base, coalesce(std, 0.0), 0.0)


def if_squarable(result: Node, field: Field, span: Node, is_real: Node, count: Node) -> Node:
    """Return the result, or raise if a real range is one that Polars' deviation would spoil."""
    if not dtypes.is_float(field.dtype):
        return result
    most = _MOST_SQUARABLE / count.cast(FLOAT64).apply("sqrt")
    problem = Problem(
        field.name,
        "has a range outside 1e-150 to 1e150, where squares overflow",
        "use ps.fit_transform, or multiply it by a constant first",
    )
    is_squarable = Between(span, known(_LEAST_SQUARABLE), most)
    return require(result, bad=is_real & ~is_squarable, problem=problem)


@dataclass(frozen=True)
class MeanAndDeviation(Mergeable[Moments]):
    """Learns the moments, in one pass that is right at any magnitude and offset."""

    @property
    def record(self) -> type[Moments]:
        return Moments

    def weighted(self) -> AnyStatistic:
        # That module builds on this one.
        from polars_scale._statistics.weighted_moments import WeightedMeanAndDeviation

        return WeightedMeanAndDeviation()

    def takes_lanes(self, *, in_memory: bool) -> bool:
        return True

    def inline(self, x: Operand, guides: Mapping[Role, Operand]) -> Moments:
        values = x.usable
        count = Count(Aggregate("count", values))
        # The values are masked anyway, so their extremes need no masks of their own.
        least, most = Aggregate("min", values), Aggregate("max", values)
        low, high = ExactValue(coalesce(least, 0)), ExactValue(coalesce(most, 0))
        if x.exact.is_whole:
            values = AboveMinimum(values, least)
            mean = low + coalesce(Aggregate("mean", values), 0.0)
            return _Inline(count, mean, Aggregate("std", values), low, high)
        # A sum rounds, so a constant's mean needs clipping to come out exact.
        centre = coalesce(Aggregate("mean", values), 0.0).clip(low.base, high.base)
        span = high - low
        centre = if_squarable(centre, x.field, span, span > x.field.noise(low, high), count)
        return _Inline(count, ExactValue(centre), Aggregate("std", values), low, high)

    def learn(self, field: Field, shape: Shape) -> Learning[Moments]:
        tallies = Tallies(shape.entries, moments=True)
        return moments_of(tallies.pooled((yield from summary_of(tallies))))

    def overall(self, stats: Moments) -> Moments:
        return moments_of(tally_of(stats, np.zeros(len(stats.count.array), np.int64)).pooled(1))

    def combine(self, field: Field, old: Moments, new: Moments) -> Moments:
        entries = np.arange(len(old.count.array))
        both = tally_of(old.followed_by(new), np.tile(entries, 2))
        return moments_of(both.pooled(len(entries)))

    def validate(self, stats: Moments) -> None:
        check_ascending(min=stats.min, max=stats.max)
        if (stats.deviation.array < 0).any():
            raise ValueError("'deviation' is negative")


@np.errstate(over="ignore", invalid="ignore")  # A range that overflows is refused later.
def moments_of(tally: Tally) -> Moments:
    low, high = ExactValue.of(tally.low), ExactValue.of(tally.high)
    # As much of the mean as will fit goes into its base.
    if low.is_whole:
        steps = np.round(tally.above)
        base, rest = low.base.array + to_integers(steps), tally.above - steps
    else:
        base = tally.low + tally.above
        rest = (tally.low - base) + tally.above
    # A rest too small to matter would only cost every row another subtraction.
    matters = np.abs(rest) > tally.deviation * 1e-14
    mean = (
        ExactValue(known(base), known(rest * matters)) if matters.any() else ExactValue(known(base))
    )
    return Moments(Count(known(tally.size)), mean, known(tally.deviation), low, high)


def tally_of(stats: Moments, entries: Integers) -> Tally:
    low, high = stats.min.base.array, stats.max.base.array
    if stats.min.is_whole:
        dtype = np.uint64 if len(high) and high.max() >= 2**63 else np.int64
        low, high = low.astype(dtype), high.astype(dtype)
    above = (stats.mean - stats.min).array
    return Tally(entries, stats.count.array, low, high, above, stats.deviation.array)
