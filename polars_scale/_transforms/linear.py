"""Transforms that shift and stretch.

A group without spread borrows that of all the rows, so that its new values are not left in
their units. Only a constant column is divided by 1.
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from polars_scale._core import arguments
from polars_scale._formula.exact import ExactValue, choose
from polars_scale._formula.functions import divide, first_nonzero, maximum, where
from polars_scale._formula.nodes import ZERO, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record
from polars_scale._statistics.extent import Extent, Extremes
from polars_scale._statistics.moments import MeanAndDeviation, Moments
from polars_scale._statistics.quantiles import FiveNumbers, Quantiles
from polars_scale._transforms.base import Invertible, saved_as


@dataclass(eq=False)
class Centre(Record):
    centre: ExactValue
    blur: Node
    """How far a constant's values lie from `centre` by rounding alone."""


@dataclass(eq=False)
class Scale(Centre):
    spread: Node


@dataclass(eq=False)
class Stretch(Scale):
    start: Node
    end: Node
    """Where `centre` and `centre + spread` go."""


@saved_as("minmax")
@dataclass(frozen=True)
class MinMax(Invertible[Extremes, Stretch]):
    """`low + (high - low) * (x - min) / (max - min)`."""

    takes_temporal = takes_arrays = True

    low: float
    high: float
    clip: bool

    def __post_init__(self) -> None:
        if isinstance(self.low, tuple | list):
            raise TypeError(f"give the ends as two numbers, as in minmax{tuple(self.low)!r}")
        self._settle(
            low=arguments.number("low", self.low),
            high=arguments.number("high", self.high),
            clip=arguments.flag("clip", self.clip),
        )
        if not 0 < self.high - self.low < math.inf:
            raise ValueError(
                f"`low` must be below `high` by a finite amount, got low={self.low!r} "
                f"and high={self.high!r}"
            )

    def statistic(self, dtype: pl.DataType) -> Extent:
        return Extent()

    def parameters(self, stats: Extremes, overall: Extremes, field: Field) -> Stretch:
        span = field.span(stats.min, stats.max)
        borrowed = span if overall is stats else field.span(overall.min, overall.max)
        is_constant, midpoint = span.real.eq(0), self.low / 2 + self.high / 2
        return Stretch(
            centre=stats.min,
            blur=span.blur,
            spread=first_nonzero(span.real, borrowed.real, 1.0),
            start=where(is_constant, midpoint, self.low),
            end=where(is_constant, midpoint + (self.high - self.low), self.high),
        )

    def report(self, stats: Extremes, field: Field) -> Mapping[str, Entry]:
        return report_extremes(stats, field)

    def formula(self, x: Operand, p: Stretch) -> Node:
        width = self.high - self.low
        unit = divide(x.distance(p.centre, p.blur), p.spread)
        y = unit * width + p.start
        if self.low + width != self.high:
            # Rounding would miss the end: pin it, and keep each side of it in order.
            y = where(unit < 1, y.clip(None, p.end), (unit - 1) * width + p.end)
        return y.clip(self.low, self.high) if self.clip else y

    def inverse(self, y: Operand, p: Stretch) -> ExactValue:
        return p.centre + divide(y.value - p.start, self.high - self.low) * p.spread


def report_extremes(stats: Extremes, field: Field) -> dict[str, Entry]:
    return {"min": stats.min, "max": stats.max, "range": field.span(stats.min, stats.max).real}


@dataclass(frozen=True)
class _Standardising[Stats: Record](Invertible[Stats, Scale]):
    """Divides by a spread, after subtracting a centre unless `center` is off."""

    takes_temporal = takes_arrays = True

    center: bool = dataclasses.field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        self._settle(center=arguments.flag("center", self.center))

    def check(self, field: Field) -> None:
        super().check(field)
        if not self.center and isinstance(field.dtype, pl.Date | pl.Datetime | pl.Time):
            needed = "numbers or durations with center=False"
            raise self.wrong_dtype(field, needed, "subtract a starting time first")

    def _distance(self, x: Operand, p: Scale) -> Node:
        return x.distance(p.centre, p.blur) if self.center else x.exact.value

    def inverse(self, y: Operand, p: Scale) -> ExactValue:
        return (p.centre if self.center else ExactValue(ZERO)) + y.value * p.spread


@saved_as("zscore")
@dataclass(frozen=True)
class ZScore(_Standardising[Moments]):
    """`(x - mean) / std`."""

    ddof: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(ddof=arguments.integer("ddof", self.ddof, 0, 255))

    def statistic(self, dtype: pl.DataType) -> MeanAndDeviation:
        return MeanAndDeviation()

    def parameters(self, stats: Moments, overall: Moments, field: Field) -> Scale:
        std, blur = self._std(stats, field)
        borrowed = std if overall is stats else self._std(overall, field)[0]
        return Scale(stats.mean, blur, first_nonzero(std, borrowed, 1.0))

    def report(self, stats: Moments, field: Field) -> Mapping[str, Entry]:
        return {"count": stats.count, "mean": stats.mean, "std": self._std(stats, field)[0]}

    def formula(self, x: Operand, p: Scale) -> Node:
        return divide(self._distance(x, p), p.spread, exact=False)

    def _std(self, stats: Moments, field: Field) -> tuple[Node, Node]:
        """Return the standard deviation, which is 0 on a constant, and the blur."""
        blur, std = field.span(stats.min, stats.max).blur, stats.std(self.ddof)
        return where(blur > 0, 0.0, std), blur


@saved_as("center")
@dataclass(frozen=True)
class Center(Invertible[Moments, Centre]):
    """`x - mean`."""

    takes_arrays = True

    def statistic(self, dtype: pl.DataType) -> MeanAndDeviation:
        return MeanAndDeviation()

    def parameters(self, stats: Moments, overall: Moments, field: Field) -> Centre:
        return Centre(stats.mean, field.span(stats.min, stats.max).blur)

    def report(self, stats: Moments, field: Field) -> Mapping[str, Entry]:
        return {"count": stats.count, "mean": stats.mean, "std": stats.std(1)}

    def formula(self, x: Operand, p: Centre) -> Node:
        return x.distance(p.centre, p.blur)

    def inverse(self, y: Operand, p: Centre) -> ExactValue:
        return p.centre + y.value


@saved_as("maxabs")
@dataclass(frozen=True)
class MaxAbs(Invertible[Extremes, Scale]):
    """`x / max(abs(x))`."""

    takes_arrays = True

    def statistic(self, dtype: pl.DataType) -> Extent:
        return Extent()

    def parameters(self, stats: Extremes, overall: Extremes, field: Field) -> Scale:
        peak = maximum(-stats.min.value, stats.max.value)
        borrowed = peak if overall is stats else maximum(-overall.min.value, overall.max.value)
        farthest = ExactValue(where(stats.max.value < 0, -peak, peak))
        blur = field.blur(stats.min, stats.max)
        return Scale(farthest, blur, first_nonzero(peak, borrowed, 1.0))

    def report(self, stats: Extremes, field: Field) -> Mapping[str, Entry]:
        return {"min": stats.min, "max": stats.max, "range": stats.max - stats.min}

    def formula(self, x: Operand, p: Scale) -> Node:
        value, farthest = x.value, p.centre.value
        if not p.blur.is_exactly(0):
            value = where(abs(value - farthest) <= p.blur, farthest, value)
        return divide(value, p.spread)

    def inverse(self, y: Operand, p: Scale) -> Node:
        return y.value * p.spread


@saved_as("robust")
@dataclass(frozen=True)
class Robust(_Standardising[FiveNumbers]):
    """`(x - median) / (upper - lower)`, or over the whole range where those two are tied."""

    quantiles: tuple[float, float]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(quantiles=arguments.quantile_pair(self.quantiles))

    def statistic(self, dtype: pl.DataType) -> Quantiles[FiveNumbers]:
        lower, upper = self.quantiles
        return Quantiles(FiveNumbers, (0.0, lower, 0.5, upper, 1.0))

    def parameters(self, stats: FiveNumbers, overall: FiveNumbers, field: Field) -> Scale:
        inner = field.span(stats.lower, stats.upper).real
        # Where it is not needed, a range that overflows is no error.
        whole = field.span(stats.min, choose(inner > 0, stats.min, stats.max))
        spread = first_nonzero(inner, whole.real)
        if overall is not stats and not spread.array.all():
            spread = first_nonzero(spread, field.span(overall.min, overall.max).real)
        return Scale(stats.median, whole.blur, first_nonzero(spread, 1.0))

    def report(self, stats: FiveNumbers, field: Field) -> Mapping[str, Entry]:
        # Format 1 has no extremes.
        return {n: e for n, e in stats.items() if not (field.is_verbatim and n in ("min", "max"))}

    def formula(self, x: Operand, p: Scale) -> Node:
        return divide(self._distance(x, p), p.spread)
