"""A linear step's formula, derived again for each kind of column, without the guards for others."""

import math
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import FLOAT64
from polars_scale._formula.aggregates import AboveMinimum, Aggregate
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.functions import coalesce, maximum, where
from polars_scale._formula.nodes import FALSE, ONE, TRUE, ZERO, Call, Input, Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.rewrite import rewritten
from polars_scale._plan.graph import Step
from polars_scale._statistics.base import Count
from polars_scale._statistics.moments import MeanAndDeviation, Moments, if_squarable
from polars_scale._transforms.base import AnyTransform
from polars_scale._transforms.linear import Center, MaxAbs, MinMax, ZScore
from polars_scale._transforms.repair import Impute


class Shortcuts(NamedTuple):
    """Formulas over a single input, which mention each statistic about once."""

    varying: Node
    """For values that differ by more than rounding."""
    constant: Node
    min: Node
    max: Node
    size: Node
    """These three tell which formula is right. The size also counts NaN and infinities."""


@dataclass(eq=False)
class _Bare(Moments):
    """Statistics that serve as moments and as extremes. `deviation` holds the values."""

    def std(self, ddof: int) -> Node:
        if self.deviation is ZERO:
            return ZERO
        return coalesce(Aggregate("std", self.deviation, ddof), 1.0)


class _Varying(Field):
    """A column whose extremes differ by more than rounding, and by less than overflows."""

    __slots__ = ()

    def blur(self, low: ExactValue, high: ExactValue) -> Node:
        return ZERO

    def distance(self, low: ExactValue, high: ExactValue) -> Node:
        return high - low


class _Constant(Field):
    """A column on which every finite value counts as the same."""

    __slots__ = ()

    def blur(self, low: ExactValue, high: ExactValue) -> Node:
        return known(sys.float_info.max)

    def distance(self, low: ExactValue, high: ExactValue) -> Node:
        return self.blur(low, high)


def shortcuts(step: Step) -> Shortcuts | None:
    """Return the formulas, if the step has so few parameters that they are worth writing out."""
    transform, dtype = step.transform, step.field.dtype
    is_short = isinstance(transform, ZScore | MinMax | Center | MaxAbs) or (
        isinstance(transform, Impute) and isinstance(step.statistic, MeanAndDeviation)
    )
    if not is_short or step.guides or isinstance(dtype, pl.Null):
        return None
    return _derived(transform, dtype, step.outputs[0].dtype)


def varies(step: Step, least: Node, most: Node, count: Node) -> tuple[Node, Node]:
    """Tell whether floats differ by more than rounding, and check their range if they do."""
    field, low, high = step.field, ExactValue(least), ExactValue(most)
    # Without a finite value, an extreme may be NaN or an infinity.
    is_real = (most > -math.inf) & (high - low > field.noise(ExactValue(maximum(-least, most))))
    if isinstance(step.transform, MinMax):
        return is_real, field.distance(low, high)
    if isinstance(step.statistic, MeanAndDeviation):
        return is_real, if_squarable(TRUE, field, high - low, TRUE, count)
    return is_real, TRUE


@lru_cache(maxsize=256)
def _derived(transform: AnyTransform, dtype: pl.DataType, output: pl.DataType) -> Shortcuts:
    def formula(x: Operand, stats: Moments) -> Node:
        (result,) = transform.compute([x], transform.parameters(stats, stats, x.field))
        return result.cast(output)

    field, values = _Varying("", dtype), Input(0, dtype)
    x = Operand(field, values)
    # These dtypes are aggregated as they are, which saves a copy.
    plain = x.ticks if dtypes.is_whole(dtype) or dtypes.is_short(dtype) else x.value
    stats = _of_any(x, plain)
    (varying,) = rewritten([formula(x, stats)], _with_spread)
    constant = formula(*_as_constant(transform, x))
    return Shortcuts(varying, constant, stats.min.base, stats.max.base, Aggregate("count", values))


def _of_finite(values: Node) -> _Bare:
    low, high = (ExactValue(Aggregate(end, values).cast(FLOAT64)) for end in ("min", "max"))
    values = values if values.dtype.is_integer() else values.cast(FLOAT64)
    return _Bare(Count(known(1)), ExactValue(Aggregate("mean", values)), values, low, high)


def _of_any(x: Operand, values: Node) -> _Bare:
    if x.exact.is_whole:
        low, high = (ExactValue(Aggregate(end, values)) for end in ("min", "max"))
        above = AboveMinimum(values, low.base)
        return _Bare(Count(known(1)), low + Aggregate("mean", above), above, low, high)
    if not dtypes.is_float(x.dtype):
        return _of_finite(values)
    stats = _of_finite(where(x.is_usable, values))
    # Each skips NaN by itself and has one infinity to leave out: half the work of a mask.
    stats.min = _of_finite(where(x.value > -math.inf, values)).min
    stats.max = _of_finite(where(x.value < math.inf, values)).max
    return stats


def _as_constant(transform: AnyTransform, x: Operand) -> tuple[Operand, _Bare]:
    """Return values and statistics that give what the step gives on any constant."""
    field: Field = _Constant("", x.dtype)
    values = x.raw
    count: Node = known(1)
    value: Node = ZERO
    if isinstance(transform, MaxAbs):
        field, value = _Varying("", FLOAT64), ONE
        values = where(x.is_usable, x.value.apply("sign"), x.value)
    elif isinstance(transform, Impute):
        count, value = Aggregate("count", x.usable), Aggregate("max", x.usable).cast(FLOAT64)
    level = ExactValue(value)
    return Operand(field, values), _Bare(Count(count), level, ZERO, level, level)


def _with_spread(node: Node) -> Node:
    """Fold away what a formula does where its spread is 0."""
    if not isinstance(node, Call):
        return node
    if node.operation == "equal" and node.args[1].is_exactly(0):
        return FALSE
    if node.operation == "where":
        return where(*node.args)
    return node.args[0] + node.args[1] if node.operation == "add" else node
