"""The plain scalers' statistics, with an entry for each row: that of the row's window."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from polars_scale._core.arrays import Flags
from polars_scale._core.dtypes import FLOAT64, INT64, INT128
from polars_scale._core.errors import Problem
from polars_scale._engines.polars.windows import (
    ALL_ROWS,
    AtPlace,
    Closed,
    Fading,
    FreshMean,
    Place,
    Reach,
    Rolling,
    Running,
)
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.functions import coalesce, maximum, require, where
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Count, Learning, Role, Shape, Statistic, Stats
from polars_scale._statistics.extent import Extremes
from polars_scale._statistics.moments import Moments
from polars_scale._statistics.quantiles import FiveNumbers

# The kernels square distances as they are, and add up to 2**32 of the squares.
_LEAST_SQUARABLE, _MOST_SQUARABLE = 1e-150, 1e149
# The most that values four last places apart can deviate, as a share of their size.
_NOISE = 3 * 2.0**-52
_ALL_TIMES = f"{ALL_ROWS}i"


class RowStatistic(Statistic[Stats]):
    """A statistic that moves with the rows, and so exists only inline: a fit refuses it."""

    def learn(self, field: Field, shape: Shape) -> Learning[Stats]:
        raise NotImplementedError

    def known(self, stats: Stats) -> Flags:
        raise NotImplementedError


@dataclass(frozen=True)
class WindowStatistic(RowStatistic[Stats]):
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


class WindowMoments(WindowStatistic[Moments]):
    """The moments of each window. The deviation already divides by `count - 1`."""

    @property
    def record(self) -> type[Moments]:
        return Moments

    def of_window(self, x: Operand, reach: Reach, ends: Extremes) -> Moments:
        deviation, low, high = _std(x, reach, ends.count), ends.min, ends.max
        if x.exact.is_whole:
            return _whole_moments(x, reach, ends, deviation)
        # A sum rounds, so a constant's mean needs clipping to come out exact.
        size = maximum(-low.base, high.base)
        mean = _mean(x, reach, deviation, size).clip(low.base, high.base)
        mean = _if_squarable(x, mean, high - low, x.field.noise(low, high))
        return Moments(ends.count, ExactValue(mean), deviation, low, high)


@dataclass(eq=False)
class Spread(Record):
    mean: ExactValue
    """On a constant it is the row's own value."""
    std: Node


class WindowSpread(WindowStatistic[Spread]):
    """The mean and deviation of Float64 windows that hold their own row, in half the time.

    The deviation tells a constant, in place of the extremes. That differs only where it is a
    few last places, and there the mean's own rounding would spoil any z-score.
    """

    @property
    def record(self) -> type[Spread]:
        return Spread

    def of_window(self, x: Operand, reach: Reach, ends: Extremes) -> Spread:
        std, size = _std(x, reach, ends.count), abs(x.usable)
        mean, noise = _mean(x, reach, std, size), size * _NOISE
        # Squares that underflow make the deviation 0, which must not pass for a constant.
        span = where(size < _LEAST_SQUARABLE, std + size, std)
        std = _if_squarable(x, std, span, noise)
        return Spread(ExactValue(where(std <= noise, x.usable, mean)), std)


def _mean(x: Operand, reach: Reach, std: Node, size: Node) -> Node:
    """Return the mean of windows whose values are about `size` large."""
    if reach.length in (ALL_ROWS, _ALL_TIMES):
        return Rolling("mean", x.usable, reach)
    if reach.by is None:
        peak: Node = Running("cum_max", abs(x.usable))
    else:
        peak = Rolling("max", abs(x.usable), Reach(_ALL_TIMES, Place(reach.by), 1, "right"))
    # Below this, what is left of a peak's rounding is 1e-12 of the spread, or in the last places.
    return FreshMean(x.usable, reach, stale=(peak > std * 2**12 + size * 8) & (std > 0))


def _std(x: Operand, reach: Reach, count: Count) -> Node:
    std = Rolling("std", x.usable.cast(FLOAT64), reach)
    return coalesce(std, count * 0) if reach.min_samples == 1 else std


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
    return Moments(ends.count, mean, deviation, ends.min, ends.max)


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
        return Moments(Count(count), mean, deviation, latest, high)
