"""A linear step's formula, derived again for each kind of column, without the guards for others."""

import math
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import FLOAT64, INT64
from polars_scale._core.errors import Problem
from polars_scale._formula.aggregates import AboveMinimum, Aggregate, Between
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.functions import coalesce, maximum, where
from polars_scale._formula.nodes import FALSE, ONE, TRUE, ZERO, Call, Input, Node, Require, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.rewrite import rewritten
from polars_scale._plan.graph import Step
from polars_scale._statistics.base import Count
from polars_scale._statistics.extent import float_extremes
from polars_scale._statistics.moments import MeanAndDeviation, Moments, if_squarable
from polars_scale._transforms.base import AnyTransform
from polars_scale._transforms.linear import Center, MaxAbs, MinMax, ZScore
from polars_scale._transforms.repair import Impute

# A spread between these passes every check of a column's range.
_LEAST_ORDINARY, _MOST_ORDINARY = 1e-147, 1e140


class Branches(NamedTuple):
    """Formulas over a single input, which mention each statistic about once."""

    is_ordinary: Node
    """A cheap test that passes only where no guard is needed. It fails on some such columns too."""
    ordinary: Node
    varying: Node
    """For any values that differ by more than rounding."""
    constant: Node


class Test(NamedTuple):
    """Whether floats differ by more than rounding, with the statistics as the inputs 0, 1 and 2."""

    is_real: Node
    is_bad: Node
    """Whether a real range is past the step's limit."""
    problem: Problem | None


class Shortcuts(NamedTuple):
    branches: Branches
    statistics: tuple[Node, Node, Node]
    """The least and greatest usable values, and a count that is at least that of such values."""
    test: Test | None
    """Integers need none, as any difference between them is real."""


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


def has_shortcuts(transform: AnyTransform) -> bool:
    """Tell whether a transform has so few parameters that its formulas are worth writing out."""
    if isinstance(transform, Impute):
        return transform.fill == "mean"
    return isinstance(transform, ZScore | MinMax | Center | MaxAbs)


def shortcuts(step: Step) -> Shortcuts | None:
    transform, dtype = step.transform, step.field.dtype
    if not has_shortcuts(transform) or step.guides or isinstance(dtype, pl.Null):
        return None
    return _derived(transform, dtype, step.outputs[0].dtype)


def _test(transform: AnyTransform, dtype: pl.DataType) -> Test | None:
    if not dtypes.epsilon(dtype):
        return None
    field, least, most = Field("", dtype), Input(0, FLOAT64), Input(1, FLOAT64)
    low, high = ExactValue(least), ExactValue(most)
    # Without a finite value, an extreme may be NaN or an infinity.
    is_real = (most > -math.inf) & (high - low > field.noise(ExactValue(maximum(-least, most))))
    check: Node = TRUE
    if isinstance(transform, MinMax):
        check = field.distance(low, high)
    elif isinstance(transform.statistic(dtype), MeanAndDeviation):
        check = if_squarable(TRUE, field, high - low, TRUE, Input(2, INT64))
    if isinstance(check, Require):
        return Test(is_real, check.args[1], check.problem)
    return Test(is_real, FALSE, None)


@lru_cache(maxsize=256)
def _derived(transform: AnyTransform, dtype: pl.DataType, output: pl.DataType) -> Shortcuts:
    def formula(x: Operand, stats: Moments) -> Node:
        (result,) = transform.compute([x], transform.parameters(stats, stats, x.field))
        return result.cast(output)

    field, values = _Varying("", dtype), Input(0, dtype)
    x = Operand(field, values)
    # These dtypes are aggregated as they are, which saves a copy.
    plain = x.ticks if dtypes.is_whole(dtype) or dtypes.is_short(dtype) else x.value
    bare, stats = _of_finite(plain), _of_any(x, plain)
    as_floats = Operand(_Varying("", FLOAT64), x.value)
    ordinary, varying = rewritten([formula(as_floats, bare), formula(x, stats)], _with_spread)
    is_ordinary = _is_ordinary(transform, dtype, bare, Aggregate("first", plain).cast(FLOAT64))
    return Shortcuts(
        Branches(is_ordinary, ordinary, varying, formula(*_as_constant(transform, x))),
        (stats.min.base, stats.max.base, Aggregate("count", values)),
        _test(transform, dtype),
    )


def _is_ordinary(transform: AnyTransform, dtype: pl.DataType, bare: _Bare, first: Node) -> Node:
    """Test a spread from the formula's own aggregates, which any NaN or infinity in them fails."""
    if isinstance(transform, ZScore):
        spread: Node = Aggregate("std", bare.deviation, transform.ddof)
    elif isinstance(transform, MinMax | MaxAbs):
        spread = bare.max - bare.min
    else:
        spread = abs(bare.mean.base - first)
    # This is above a long sum's rounding, and leaves 64-bit integers 13 digits as floats.
    share = 2.0**-10 if dtypes.is_whole(dtype) else max(2.0**-20, 512 * dtypes.epsilon(dtype))
    least = abs(first) * share + _LEAST_ORDINARY
    return Between(spread, least, known(_MOST_ORDINARY))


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
    stats.min, stats.max = map(ExactValue, float_extremes(x))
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
