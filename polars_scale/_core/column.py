"""A column as a transform sees it, with the rules for dtypes and missing values."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.guard import alarm, require
from polars_scale._core.limits import MAX_RANGE
from polars_scale._core.numbers import Number, as_float, as_unbounded, is_expr
from polars_scale._core.point import Point
from polars_scale._core.scope import Scope

_TOO_WIDE = f"has a range over {MAX_RANGE:g}; divide it by a constant first"


def named(name: str) -> pl.Expr:
    """Select a column by a name that Polars might take for a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{re.escape(name)}$")
    return pl.col(name)


def is_finite(values: pl.Expr) -> pl.Expr:
    # Twice as fast as `Expr.is_finite`. NaN compares above infinity in Polars.
    return values.abs() < math.inf


def finite_or_null(values: pl.Expr) -> pl.Expr:
    return pl.when(is_finite(values)).then(values)


@dataclass(frozen=True)
class Field:
    """The name and dtype of a column."""

    name: str
    dtype: pl.DataType

    def checked(self, value: Number, *, bad: Number, problem: str) -> Number:
        """Return a Float64 statistic, or raise if it is `bad`."""
        message = f"column {self.name!r} {problem}"
        if is_expr(bad):
            return pl.coalesce(alarm(bad, message), value)
        if np.any(bad):
            raise ValueError(message)
        return value

    def distance(self, low: Point, high: Point) -> Number:
        """Return `high - low`, refusing one that later arithmetic would overflow."""
        with np.errstate(over="ignore"):
            distance = high - low
        if high.whole:
            return distance
        return self.checked(distance, bad=distance > MAX_RANGE, problem=_TOO_WIDE)

    def is_constant(self, range_: Number) -> Number:
        """Tell whether a range is 0, refusing one that later arithmetic would overflow."""
        if not is_expr(range_):
            return self.checked(range_, bad=range_ > MAX_RANGE, problem=_TOO_WIDE) == 0
        # Both tests in one mention of the range, as each mention reads the column twice.
        verdicts = ["1", "0", f"column {self.name!r} {_TOO_WIDE}"]
        verdict = range_.bin_intervals([0.0, MAX_RANGE], labels=verdicts, right_closed=True)
        return verdict.cast(pl.String).cast(pl.Float64) == 1

    def between(self, low: Point, high: Point, numerator: Number, denominator: Number) -> Point:
        """Go a fraction of the way from one of the column's values to another.

        An expression as denominator must be as long as the numerator, or Polars would
        multiply by its reciprocal.
        """
        if not low.whole:
            distance = self.distance(low, high) * as_float(numerator) / as_float(denominator)
            return Point(low.base + distance)
        scaled = (as_unbounded(high.base) - as_unbounded(low.base)) * numerator
        base = as_unbounded(low.base) + scaled // denominator
        if is_expr(base):
            base = base.cast(dtypes.working_dtype(self.dtype))
        return Point(base, as_float(scaled % denominator) / as_float(denominator), whole=True)


class Operand:
    """The values that a formula works on.

    `field` is the column that the statistics describe. `dtype` is that of the values
    at hand, which on new data may be another of the same family.
    """

    def __init__(
        self, field: Field, raw: pl.Expr, scope: Scope, dtype: pl.DataType | None = None
    ) -> None:
        self.field = field
        self.raw = raw
        self.dtype = field.dtype if dtype is None else dtype
        self._scope = scope

    def let(self, expr: pl.Expr) -> pl.Expr:
        """Compute `expr` once, however often the formula mentions the result."""
        return self._scope.let(expr)

    def __sub__(self, other: Point) -> pl.Expr:
        difference: pl.Expr = self.point - other
        return difference

    @cached_property
    def value(self) -> pl.Expr:
        """The values as Float64."""
        if isinstance(self.dtype, pl.Float64):
            return self.raw
        return (self.raw.to_physical() if self.dtype.is_temporal() else self.raw).cast(pl.Float64)

    @cached_property
    def point(self) -> Point:
        """The values as exact positions, in the units of `field`."""
        if not dtypes.is_whole(self.dtype):
            return Point(self.value)
        if not dtypes.is_whole(self.field.dtype):
            return Point(self._as_exact_float())
        ticks = self.raw.to_physical().cast(dtypes.working_dtype(self.dtype))
        have, want = dtypes.tick(self.dtype), dtypes.tick(self.field.dtype)
        if have > want:
            ticks = self.let((ticks.cast(pl.Int128) * (have // want)).cast(pl.Int64))
        if have < want:
            step = want // have
            return Point(self.let(ticks // step), self.let((ticks % step) * (1 / step)), True)
        return Point(ticks, whole=True)

    @cached_property
    def is_usable(self) -> pl.Expr:
        """Whether each value counts toward the statistics."""
        return is_finite(self.raw) if self.dtype.is_float() else self.raw.is_not_null()

    @cached_property
    def usable(self) -> pl.Expr:
        """The values in their working dtype, with null for NaN and infinities."""
        base: pl.Expr = self.point.base
        return finite_or_null(base) if self.dtype.is_float() else base

    @cached_property
    def is_present(self) -> pl.Expr:
        return self.raw.is_not_nan() if self.dtype.is_float() else self.raw.is_not_null()

    def keep_missing(self, result: pl.Expr) -> pl.Expr:
        """Put null and NaN back in their places, in a Float64 result."""
        return pl.when(self.is_present).then(result).otherwise(self.value)

    def null_if_missing(self, result: pl.Expr) -> pl.Expr:
        return pl.when(self.is_present).then(result)

    def _as_exact_float(self) -> pl.Expr:
        message = (
            f"column {self.field.name!r} was fitted as {self.field.dtype}, and Float64 cannot "
            f"hold some of its {self.dtype} values; cast it, or fit on {self.dtype}"
        )
        rounded = self.value.cast(self.dtype, strict=False).ne_missing(self.raw)
        return self.let(require(self.value, bad=rounded, message=message))
