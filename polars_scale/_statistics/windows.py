"""The plain scalers' statistics, with an entry for each row: that of the row's window."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from polars_scale._core import dtypes
from polars_scale._core.arrays import Flags
from polars_scale._core.dtypes import FLOAT64, INT64, INT128
from polars_scale._core.errors import Problem
from polars_scale._engines.polars.windows import (
    ALL_ROWS,
    AtPlace,
    Closed,
    Fading,
    FreshMean,
    OnlyIf,
    Place,
    Reach,
    Rolling,
    Running,
)
from polars_scale._formula.aggregates import Aggregate
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.functions import coalesce, maximum, minimum, require, where
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import NOISE_ULPS, Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Count, Learning, Role, Shape, Statistic
from polars_scale._statistics.extent import Extremes
from polars_scale._statistics.moments import Moments
from polars_scale._statistics.quantiles import FiveNumbers

# The kernels square distances as they are, and add up to 2**32 of the squares.
_LEAST_SQUARABLE, _MOST_SQUARABLE = 1e-150, 1e149
_ALL_TIMES = f"{ALL_ROWS}i"


class RowStatistic[Stats: Record](Statistic[Stats]):
    """A statistic that moves with the rows, and so exists only inline: a fit refuses it."""

    def learn(self, field: Field, shape: Shape) -> Learning[Stats]:
        raise NotImplementedError

    def known(self, stats: Stats) -> Flags:
        raise NotImplementedError


@dataclass(frozen=True)
class WindowStatistic[Stats: Record](RowStatistic[Stats]):
    """A statistic of so many rows, of a duration along `by`, or of all the rows so far."""

    window: int | str | None
    min_samples: int
    closed: Closed

    def inline(self, x: Operand, guides: Mapping[Role, Operand]) -> Stats:
        length, by = self.window or ALL_ROWS, guides["by"].raw if "by" in guides else None
        if by is not None and self.window is None:
            # No duration is sure to reach back to the first time without overflowing.
            length, by = _ALL_TIMES, Place(by)
        elif by is not None and by.dtype.is_integer():
            by = by.cast(INT64)
        reach = Reach(length, by, self.min_samples, self.closed)
        count = Rolling("sum", where(x.is_usable, 1), reach)
        low, high = (ExactValue(Rolling(end, x.usable, reach)) for end in ("min", "max"))
        return self.of_window(x, reach, Extremes(Count(count), low, high))

    @abstractmethod
    def of_window(self, x: Operand, reach: Reach, ends: Extremes) -> Stats: ...


class WindowExtent(WindowStatistic[Extremes]):
    """The extremes of each window."""

    @property
    def record(self) -> type[Extremes]:
        return Extremes

    def of_window(self, x: Operand, reach: Reach, ends: Extremes) -> Extremes:
        return ends


class SampleMoments(Moments):
    """Moments whose deviation is unbiased already, as the kernels give it."""

    def std(self, ddof: int) -> Node:
        return self.deviation


@dataclass(eq=False)
class Shortcut(SampleMoments):
    """Moments, with a quick mean that gives the same z-scores in a group without `doubt`."""

    quick_mean: Node
    doubt: Node
    by: Node | None


class WindowMoments(WindowStatistic[Moments]):
    """The moments of each window."""

    @property
    def record(self) -> type[Moments]:
        return Moments

    def of_window(self, x: Operand, reach: Reach, ends: Extremes) -> Moments:
        count, low, high = ends.count, ends.min, ends.max
        std: Node = Rolling("std", x.usable.cast(FLOAT64), reach)
        if reach.min_samples == 1:
            std = coalesce(std, count * 0)
        if x.exact.is_whole:
            return _whole_moments(x, reach, ends, std)
        quick = Rolling("mean", x.usable, reach)
        mean = _refreshed(quick, x, reach, std, maximum(-low.base, high.base))
        # A sum rounds and may overflow, but a constant's mean must come out exact.
        mean = where(low.base.eq(high.base), low.base, mean.clip(low.base, high.base))
        mean = _if_squarable(x, mean, high - low, x.field.noise(low, high))
        doubt = _is_doubtful(x, std)
        return Shortcut(count, ExactValue(mean), std, low, high, quick, doubt, reach.by)


def _harmless_peak(std: Node, size: Node) -> Node:
    """Return the value whose rounding error is 1e-12 of a window's spread, or its last places."""
    return std * 2**12 + size * 8


def _refreshed(mean: Node, x: Operand, reach: Reach, std: Node, size: Node) -> Node:
    """Mend Polars' mean, whose running sum keeps the rounding error of a huge value for good."""
    if reach.length in (ALL_ROWS, _ALL_TIMES):
        return mean
    if reach.by is None:
        peak: Node = Running("cum_max", abs(x.usable))
    else:
        peak = Rolling("max", abs(x.usable), Reach(_ALL_TIMES, Place(reach.by), 1, "right"))
    stale = (peak > _harmless_peak(std, size)) & (std > 0)
    fresh = OnlyIf(Aggregate("max", stale), FreshMean(x.usable, reach), [x.usable, reach.by])
    return where(stale, fresh, mean)


def _is_doubtful(x: Operand, std: Node) -> Node:
    """Tell whether any window may be stale, nearly constant or past the limits."""
    # Each aggregate has one reader, as repeating it costs less than sharing it.
    peak = maximum(-Aggregate("min", x.usable), Aggregate("max", x.usable))
    smallest = maximum(Aggregate("min", x.usable), -Aggregate("max", x.usable), 0.0)
    noise = NOISE_ULPS * dtypes.epsilon(x.dtype) + 1e-9
    return peak > minimum(
        _harmless_peak(Aggregate("min", std), smallest),
        (Aggregate("min", std) - _LEAST_SQUARABLE) * (1 / noise),
        _MOST_SQUARABLE / 2,
    )


def _whole_moments(x: Operand, reach: Reach, ends: Extremes, rounded: Node) -> Moments:
    """Take the moments of 64-bit integers from exact sums, as Float64 would drop their digits."""
    values, count = x.usable.cast(INT128), ends.count.cast(INT128)
    total, squares = Rolling("sum", values, reach), Rolling("sum", values * values, reach)
    n = ends.count.cast(FLOAT64)
    mean = ends.min + (total - count * ends.min.base.cast(INT128)) / n
    # The terms may wrap, but their difference is right whenever it fits. Where it does not, the
    # spread is so wide that the dropped digits do not matter.
    variance = (count * squares - total * total) / (n * (n - 1).clip(1))
    deviation = where(rounded * n < 2.0**62, variance.apply("sqrt"), rounded)
    return SampleMoments(ends.count, mean, deviation, ends.min, ends.max)


def _if_squarable(x: Operand, result: Node, span: Node, noise: Node) -> Node:
    if x.dtype != FLOAT64:
        return result
    bad = (span > noise) & ((span < _LEAST_SQUARABLE) | (span > _MOST_SQUARABLE))
    problem = Problem(
        x.field.name,
        f"has a window whose range is outside {_LEAST_SQUARABLE:g} to {_MOST_SQUARABLE:g}, "
        "where squares overflow",
        "multiply it by a constant first, or take its log",
    )
    return require(result, bad=bad, problem=problem)


class WindowQuartiles(WindowStatistic[FiveNumbers]):
    """The extremes and quartiles of each window."""

    @property
    def record(self) -> type[FiveNumbers]:
        return FiveNumbers

    def of_window(self, x: Operand, reach: Reach, ends: Extremes) -> FiveNumbers:
        places = Place(x.usable)

        def quantile(level: float) -> ExactValue:
            def of(values: Node, interpolation: str) -> Node:
                return Rolling(
                    "quantile", values, reach, quantile=level, interpolation=interpolation
                )

            if not x.exact.is_whole:
                return ExactValue(of(x.usable, "linear"))
            # The kernel works in Float64, which holds the places of integers but not their digits.
            lower, upper = (
                ExactValue(AtPlace(x.usable, of(places, side).cast(INT64)))
                for side in ("lower", "higher")
            )
            return lower + (upper - lower) * ((ends.count - 1) * level % 1)

        lower, median, upper = map(quantile, (0.25, 0.5, 0.75))
        return FiveNumbers(ends.count, ends.min, lower, median, upper, ends.max)


@dataclass(eq=False)
class Standing(Extremes):
    """Where a row stands among the other values of its window."""

    below: Node
    """How many are lower. One that is equal counts as a half."""
    others: Node


class WindowStanding(WindowStatistic[Standing]):
    """The rank of each row in its window."""

    @property
    def record(self) -> type[Standing]:
        return Standing

    def of_window(self, x: Operand, reach: Reach, ends: Extremes) -> Standing:
        # Without rows, the kernel would return integers for integers.
        count, values = ends.count, Place(x.usable).cast(FLOAT64) if x.exact.is_whole else x.usable
        if reach.closed == "right":
            below = Rolling("rank", values, reach) - 1
            return Standing(count, ends.min, ends.max, below, count - 1)
        # The kernel ranks only a row that is in the window. So let it in, and then take off
        # what it and the rows of the same time add.
        rank = Rolling("rank", values, reach._replace(closed="both"))
        if reach.by is None:
            return Standing(count, ends.min, ends.max, rank - 1, count)
        own = Rolling("rank", values, Reach("1i", Place(reach.by), 1, "right"))
        return Standing(count, ends.min, ends.max, rank - own, count)


@dataclass(frozen=True)
class FadingMoments(RowStatistic[Moments]):
    """The exponentially weighted mean and unbiased deviation of the rows so far.

    They are built from the steps between values. A running mean would stall a few last places
    short of a constant, and so give it a z-score near 1.
    """

    half_life: float
    min_samples: int

    @property
    def record(self) -> type[Moments]:
        return Moments

    def inline(self, x: Operand, guides: Mapping[Role, Operand]) -> Moments:
        decay = 0.5 ** (1 / self.half_life)
        counted = where(x.is_usable, 1.0, 0.0)
        latest = ExactValue(Running("forward_fill", x.usable))
        step = coalesce(latest - ExactValue(Running("shift", latest.base)), 0.0)
        # The weight of all the earlier rows, beside 1 for this one.
        earlier = Fading(coalesce(Running("shift", counted), 0.0), decay) * decay
        lead = Fading(earlier * step, decay)
        above_mean = lead / (earlier + 1)
        square = where(x.is_usable & (earlier > 0), above_mean * (lead / earlier), 0.0)
        # The square of the weights' sum, less the sum of their squares.
        pairs = Fading(earlier * counted * 2, decay**2)
        variance = where(pairs > 0, Fading(square, decay) / pairs * (earlier + 1), 0.0)
        deviation = variance.apply("sqrt")
        # Nothing ever leaves these windows, so the spread that still counts stands for the range.
        high = latest + maximum(deviation, abs(above_mean))
        above_mean = _if_squarable(x, above_mean, abs(step), x.field.noise(latest))
        count = Running("cum_sum", counted).cast(INT64)
        mean = latest + where(count >= self.min_samples, -above_mean)
        return SampleMoments(Count(count), mean, deviation, latest, high)
