"""Transforms that replace outliers or gaps, and leave the other values as they are."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._formula.functions import where
from polars_scale._formula.nodes import TRUE, Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record
from polars_scale._statistics.base import AnyStatistic
from polars_scale._statistics.moments import MeanAndDeviation, Moments
from polars_scale._statistics.quantiles import Bounds, Median, Quantiles
from polars_scale._transforms.base import Invertible, saved_as


@dataclass(eq=False)
class Limits(Record):
    lower: Node
    upper: Node


@saved_as("winsorize")
@dataclass(frozen=True)
class Winsorize(Invertible[Bounds, Limits]):
    """Clips to two quantiles."""

    quantiles: tuple[float, float]

    def __post_init__(self) -> None:
        self._settle(quantiles=arguments.quantile_pair(self.quantiles))

    def statistic(self, dtype: pl.DataType) -> Quantiles[Bounds]:
        return Quantiles(Bounds, self.quantiles)

    def parameters(self, stats: Bounds, overall: Bounds, field: Field) -> Limits:
        is_known = stats.count > 0
        return Limits(
            where(is_known, stats.lower.value, -math.inf),
            where(is_known, stats.upper.value, math.inf),
        )

    def formula(self, x: Operand, p: Limits) -> Node:
        return x.value.clip(p.lower, p.upper)

    def inverse(self, y: Operand, p: Limits) -> Node:
        return y.value


@dataclass(eq=False)
class Filling(Record):
    fill: Node
    is_known: Node


@saved_as("impute")
@dataclass(frozen=True)
class Impute(Invertible[Record, Filling]):
    """Puts the mean, the median or a given number in place of null and NaN."""

    needs_statistics = False

    fill: str | float

    def __post_init__(self) -> None:
        if isinstance(self.fill, str):
            if self.fill not in ("mean", "median"):
                raise ValueError(f"`fill` must be 'mean', 'median' or a number, got {self.fill!r}")
        else:
            self._settle(fill=arguments.number("fill", self.fill))

    def check(self, field: Field) -> None:
        if dtypes.is_text(field.dtype):
            remedy = 'cast it with .cast(pl.Float64), or use impute("mode") for text'
            raise self.wrong_dtype(field, "a numeric column", remedy)
        super().check(field)

    def statistic(self, dtype: pl.DataType) -> AnyStatistic | None:
        if self.fill == "median":
            return Quantiles(Median, (0.5,))
        return MeanAndDeviation() if self.fill == "mean" else None

    def parameters(self, stats: Record, overall: Record, field: Field) -> Filling:
        if isinstance(stats, Moments):
            field.distance(stats.min, stats.max)
            return Filling(stats.mean.value, stats.count > 0)
        if isinstance(stats, Median):
            return Filling(stats.median.value, stats.count > 0)
        return Filling(known(float(self.fill)), TRUE)

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        if isinstance(stats, Moments):
            return {"count": stats.count, "mean": stats.mean, "std": stats.std(1)}
        return super().report(stats, field)

    def formula(self, x: Operand, p: Filling) -> Node:
        return where(x.is_present, x.value, where(p.is_known, p.fill, x.value))

    def inverse(self, y: Operand, p: Filling) -> Node:
        return y.value
