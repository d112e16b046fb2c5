"""Transforms that shift, stretch, clip or fill."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.column import Field, Operand
from polars_scale._core.numbers import divide, larger, minus, plus, replace_zero, times, where
from polars_scale._core.point import Point
from polars_scale._stats.base import Statistic, Stats
from polars_scale._stats.extent import Extent
from polars_scale._stats.moments import Moments
from polars_scale._stats.quantiles import Quantiles
from polars_scale._transforms.base import Invertible, Parameters


@dataclass(frozen=True)
class MinMax(Invertible):
    name = "minmax"
    takes_temporal = True

    low: float
    high: float
    clip: bool

    def __post_init__(self) -> None:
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

    def statistic(self, field: Field) -> Statistic:
        return Extent()

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        constant = field.is_constant(stats["range"])
        midpoint = self.low / 2 + self.high / 2
        return {
            "min": stats["min"],
            "range": replace_zero(stats["range"], 1.0),
            "start": where(constant, midpoint, self.low),
            "end": where(constant, midpoint + (self.high - self.low), self.high),
        }

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        width = self.high - self.low
        unit = divide(x - p.min, p.range)
        if self.low + width == self.high:
            y: pl.Expr = plus(times(unit, width), p.start)
        else:
            # Rounding would miss the end: pin it, and keep each side of it in order.
            unit = x.let(unit)
            below = (unit * width + p.start).clip(upper_bound=p.end)
            y = pl.when(unit < 1).then(below).otherwise((unit - 1) * width + p.end)
        return y.clip(self.low, self.high) if self.clip else y

    def inverse(self, y: Operand, p: Parameters) -> Point:
        point: Point = p.min + divide(minus(y.value, p.start), self.high - self.low) * p.range
        return point


@dataclass(frozen=True)
class ZScore(Invertible):
    name = "zscore"
    takes_temporal = True

    ddof: int

    def __post_init__(self) -> None:
        self._settle(ddof=arguments.integer("ddof", self.ddof, 0, 255))

    def statistic(self, field: Field) -> Statistic:
        return Moments(self.ddof)

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        return {"mean": stats["mean"], "std": replace_zero(stats["std"], 1.0)}

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return divide(x - p.mean, p.std, exact=False)

    def inverse(self, y: Operand, p: Parameters) -> Point:
        point: Point = p.mean + y.value * p.std
        return point


@dataclass(frozen=True)
class Center(Invertible):
    name = "center"

    def statistic(self, field: Field) -> Statistic:
        return Moments()

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        return {"mean": stats["mean"]}

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return x - p.mean

    def inverse(self, y: Operand, p: Parameters) -> Point:
        point: Point = p.mean + y.value
        return point


@dataclass(frozen=True)
class MaxAbs(Invertible):
    name = "maxabs"

    def statistic(self, field: Field) -> Statistic:
        return Extent()

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        return {"peak": replace_zero(larger(-stats["min"].value, stats["max"].value), 1.0)}

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return divide(x.value, p.peak)

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        return y.value.mul(p.peak)


@dataclass(frozen=True)
class Robust(Invertible):
    name = "robust"
    shares_parameters = True
    takes_temporal = True

    quantiles: tuple[float, float]

    def __post_init__(self) -> None:
        self._settle(quantiles=arguments.quantile_pair(self.quantiles))

    def statistic(self, field: Field) -> Statistic:
        lower, upper = self.quantiles
        return Quantiles((("lower", lower), ("median", 0.5), ("upper", upper)))

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        spread = field.distance(stats["lower"], stats["upper"])
        return {"median": stats["median"], "spread": replace_zero(spread, 1.0)}

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return divide(x - p.median, p.spread)

    def inverse(self, y: Operand, p: Parameters) -> Point:
        point: Point = p.median + y.value * p.spread
        return point


@dataclass(frozen=True)
class Winsorize(Invertible):
    name = "winsorize"

    quantiles: tuple[float, float]

    def __post_init__(self) -> None:
        self._settle(quantiles=arguments.quantile_pair(self.quantiles))

    def statistic(self, field: Field) -> Statistic:
        return Quantiles(tuple(zip(("lower", "upper"), self.quantiles, strict=True)))

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        known = stats["count"] > 0
        return {
            "lower": where(known, stats["lower"].value, -math.inf),
            "upper": where(known, stats["upper"].value, math.inf),
        }

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return x.value.clip(p.lower, p.upper)

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        return y.value


@dataclass(frozen=True)
class Impute(Invertible):
    name = "impute"
    needs_statistics = False

    fill: str | float

    def __post_init__(self) -> None:
        if isinstance(self.fill, str):
            if self.fill not in ("mean", "median"):
                raise ValueError(f"`fill` must be 'mean', 'median' or a number, got {self.fill!r}")
        else:
            self._settle(fill=arguments.number("fill", self.fill))

    def statistic(self, field: Field) -> Statistic | None:
        if self.fill == "median":
            return Quantiles((("median", 0.5),))
        return Moments() if self.fill == "mean" else None

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        if isinstance(self.fill, str):
            return {"fill": stats[self.fill].value, "known": stats["count"] > 0}
        return {"fill": self.fill, "known": True}

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        fill = pl.when(p.known).then(p.fill).otherwise(x.value) if p.known is not True else p.fill
        return pl.when(x.is_present).then(x.value).otherwise(fill)

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        return y.value
