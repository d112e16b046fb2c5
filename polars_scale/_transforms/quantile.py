"""A value's position among the training quantiles, or the normal score of that."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_scale._core import arguments
from polars_scale._core.arrays import enumerate_ragged
from polars_scale._core.dtypes import FLOAT64, INT64
from polars_scale._core.limits import MAX_BINS
from polars_scale._formula.breakpoints import Breakpoints, KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.functions import divide, where
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.quantiles import EvenQuantiles, Knots
from polars_scale._transforms.base import Invertible, saved_as

# How far rounding to Float32, or through later steps, may move an output.
_SLACK = 1e-5


@dataclass(eq=False)
class Ramp(Record):
    knots: Breakpoints
    widths: Breakpoints
    """The distance from each knot to the next, which is 0 after the last."""
    middles: Breakpoints
    """The position that a value equal to each knot takes: the middle of those tied with it."""
    blur: Node
    margin: Node
    """How far from 0 and 1 a level stays, so that its normal score is finite."""

    @classmethod
    def of(cls, knots: KnownBreakpoints, blur: Node, margin: Node) -> Ramp:
        owner, place = enumerate_ragged(knots.sizes)
        is_last = place == knots.sizes[owner] - 1
        widths = (knots.points[np.arange(len(place)) + ~is_last] - knots.points).array
        # All the knots of a constant count as tied.
        is_constant = np.broadcast_to(blur.array > 0, len(knots.sizes))[owner]
        ends = np.flatnonzero(is_last | ((widths > 0) & ~is_constant))
        ties = np.diff(ends, prepend=-1)
        middles = (place[ends] - (ties - 1) / 2).repeat(ties)
        return cls(
            knots,
            widths=knots.moved(ExactValue.of(widths)),
            middles=knots.moved(ExactValue.of(middles)),
            blur=blur,
            margin=margin,
        )


@saved_as("quantile")
@dataclass(frozen=True)
class Quantile(Invertible[Knots, Ramp]):
    """Interpolates between knots. A value tied with several takes the middle of their levels."""

    takes_temporal = True
    is_continuous = False

    n_quantiles: int
    output: str

    def __post_init__(self) -> None:
        self._settle(n_quantiles=arguments.integer("n_quantiles", self.n_quantiles, 2, MAX_BINS))
        arguments.choice("output", self.output, ("uniform", "normal"))

    def statistic(self, dtype: pl.DataType) -> EvenQuantiles:
        return EvenQuantiles(self.n_quantiles)

    def parameters(self, stats: Knots, overall: Knots, field: Field) -> Ramp:
        points, offsets = stats.knots.points, stats.knots.offsets
        blur = field.blur(points[offsets[:-1]], points[offsets[1:] - 1])
        return Ramp.of(stats.knots, blur, 0.5 / stats.count.cast(FLOAT64).clip(1))

    def formula(self, x: Operand, p: Ramp) -> Node:
        last = p.knots.size - 1
        knot = (p.knots.count_below(x, or_at=True).cast(INT64) - 1).clip(0)
        beyond = x - p.knots.at(knot)
        # Clipping makes it flat past the ends, where a width may be 0.
        between = (knot + beyond / p.widths.at(knot).base).clip(0, last)
        level = divide(where(abs(beyond) <= p.blur, p.middles.at(knot).base, between), last)
        if self.output == "normal":
            level = level.clip(p.margin, 1 - p.margin).apply("normal_score")
        return x.keep_missing(level)

    def inverse(self, y: Operand, p: Ramp) -> ExactValue:
        level = y.value
        if self.output == "normal":
            # The extremes were moved in to the margins, so the margins go back out.
            level, margin = level.apply("normal_level"), p.margin * (1 + _SLACK)
            level = where(level <= margin, 0.0, where(1 - level <= margin, 1.0, level))
        last = p.knots.size - 1
        position = y.keep_missing(level.clip(0, 1) * last)
        gap = where(y.is_present, position, 0.0).cast(INT64).clip(0, last - 1)
        return p.knots.at(gap) + p.widths.at(gap).base * (position - gap)

    def unreachable(self, y: Operand, p: Ramp) -> Node | None:
        if self.output == "normal":
            return None
        return y.is_present & (abs(y.value - 0.5) > 0.5 + _SLACK)
