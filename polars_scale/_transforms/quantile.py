"""A value's position among the training quantiles, or the normal score of that."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.column import Field, Operand
from polars_scale._core.limits import MAX_BINS
from polars_scale._core.numbers import as_float, divide
from polars_scale._core.point import Point
from polars_scale._stats.base import Statistic, Stats
from polars_scale._stats.quantiles import Knots
from polars_scale._transforms.base import Invertible, Parameters
from polars_scale._transforms.elementary import normal_level, normal_quantile

# How far rounding to Float32, or through later steps, may move an output.
_SLACK = 1e-5


@dataclass(frozen=True)
class Quantile(Invertible):
    name = "quantile"
    takes_temporal = True
    searches = True

    n_quantiles: int
    output: str

    def __post_init__(self) -> None:
        self._settle(n_quantiles=arguments.integer("n_quantiles", self.n_quantiles, 2, MAX_BINS))
        arguments.choice("output", self.output, ("uniform", "normal"))

    def statistic(self, field: Field) -> Statistic:
        return Knots(self.n_quantiles)

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        return {"knots": stats["knots"], "margin": 0.5 / as_float(stats["count"]).clip(1)}

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        last = p.knots.size - 1
        below = x.let(p.knots.count_below(x, or_at=False).cast(pl.Int64))
        through = x.let(p.knots.count_below(x, or_at=True).cast(pl.Int64))
        gap = x.let((through - 1).clip(0, last - 1))
        lower, upper = p.knots.at(gap), p.knots.at(gap + 1)
        # Clipping makes it flat beyond the ends, even where tied knots divide by 0.
        position = (
            pl.when(through > below)
            .then((below + through - 1) * 0.5)
            .otherwise(gap + ((x - lower) / (upper - lower)).clip(0, 1))
        )
        level = divide(position, as_float(last))
        if self.output == "normal":
            level = normal_quantile(x.let(level.clip(p.margin, 1 - p.margin)), x.let)
        return x.keep_missing(level)

    def inverse(self, y: Operand, p: Parameters) -> Point:
        level = y.value
        if self.output == "normal":
            # The extremes were moved in to the margins, so the margins go back out.
            level, margin = y.let(normal_level(level)), p.margin * (1 + _SLACK)
            level = (
                pl.when(level <= margin).then(0).when(1 - level <= margin).then(1).otherwise(level)
            )
        last = p.knots.size - 1
        position = y.let(y.keep_missing(level.clip(0, 1) * last))
        gap = y.let(position.cast(pl.Int64, strict=False).fill_null(0).clip(0, last - 1))
        lower, upper = p.knots.at(gap), p.knots.at(gap + 1)
        point: Point = lower + (upper - lower) * (position - gap)
        return point

    def unreachable(self, y: Operand, p: Parameters) -> pl.Expr | None:
        if self.output == "normal":
            return None
        return y.is_present & ((y.value - 0.5).abs() > 0.5 + _SLACK)
