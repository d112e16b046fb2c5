"""A column as a transform sees it, with the rules for dtypes, missing values and rounding."""

from functools import cached_property
from typing import NamedTuple

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import FLOAT64, INT64, INT128
from polars_scale._core.errors import Problem
from polars_scale._core.limits import MAX_RANGE
from polars_scale._formula.aggregates import Aggregate, Shortcut, is_inline
from polars_scale._formula.exact import EXACT_BELOW, ExactValue
from polars_scale._formula.functions import maximum, require, where
from polars_scale._formula.nodes import ZERO, Call, Known, Node, Term, alike

NOISE_ULPS = 4
"""Floats that are at most this many units in their last place apart count as the same."""


class Field(NamedTuple):
    """The name and dtype of a column."""

    name: str
    dtype: pl.DataType
    is_verbatim: bool = False
    """Whether every difference counts as real, as it does in a fit of format 1."""

    def noise(self, *values: ExactValue) -> Node:
        """Return the distance that is only rounding, around the largest of these values."""
        epsilon = dtypes.epsilon(self.dtype)
        if self.is_verbatim or not epsilon:
            return ZERO
        size = values[0].base if len(values) == 1 else maximum(*(abs(v.base) for v in values))
        return size.apply("binade") * (NOISE_ULPS * epsilon)

    def distance(self, low: ExactValue, high: ExactValue) -> Node:
        """Return `high - low`, refusing one that later arithmetic would overflow."""
        distance = high - low
        if high.is_whole:
            return distance
        problem = Problem(
            self.name, f"has a range over {MAX_RANGE:g}", "divide it by a constant first"
        )
        return require(distance, bad=distance > MAX_RANGE, problem=problem)

    def span(self, low: ExactValue, high: ExactValue) -> Span:
        """Tell a real distance between two values from one that is only rounding."""
        blur = self.blur(low, high)
        return Span(self.distance(low, high) - blur, blur)

    def blur(self, low: ExactValue, high: ExactValue) -> Node:
        """Return the distance between two values if it is only rounding, and otherwise 0."""
        if (noise := self.noise(low, high)) is ZERO:
            return ZERO
        distance = high - low
        blur = where(distance <= noise, distance, 0.0)
        return ZERO if isinstance(blur, Known) and not blur.array.any() else blur

    def between(
        self, low: ExactValue, high: ExactValue, numerator: Node, denominator: Term
    ) -> ExactValue:
        """Go a fraction of the way from one of the column's values to another."""
        if not low.is_whole:
            # As long as the numerator, or an engine might multiply by its reciprocal.
            whole = numerator * 0 + denominator
            return ExactValue(low.base + self.distance(low, high) * numerator / whole)
        start = low.base.cast(INT128)
        scaled, parts = alike((high.base.cast(INT128) - start) * numerator, denominator)
        return ExactValue(start + scaled // parts, (scaled % parts) / (scaled * 0 + parts))


class Span(NamedTuple):
    """A distance as one of two parts, of which the other is 0."""

    real: Node
    blur: Node
    """The width of a constant whose values differ by rounding."""


class Operand:
    """The values that a formula works on.

    `field` is the column that the statistics describe. `dtype` is that of the values
    at hand, which on new data may be another of the same family.
    """

    def __init__(self, field: Field, raw: Node) -> None:
        self.field, self.raw, self.dtype = field, raw, raw.dtype

    def __sub__(self, other: ExactValue) -> Node:
        gap = self.exact - other
        if other.is_whole and not isinstance(other.base, Aggregate) and is_inline(other.base):
            # As in a fit, a Float64 will do for a statistic that it holds exactly.
            base = other.base.cast(FLOAT64)
            return Shortcut(gap, abs(base) < EXACT_BELOW, self - ExactValue(base, other.rest))
        return gap

    def distance(self, centre: ExactValue, blur: Node) -> Node:
        """Return `self - centre`, which is exactly 0 on all of a blurred constant."""
        if blur.is_exactly(0) or centre.is_whole:
            return self - centre
        nearest = self.value.clip(centre.base - blur, centre.base + blur)
        rest = centre.rest if centre.rest.is_exactly(0) else where(blur > 0, 0.0, centre.rest)
        gap = self.value - nearest - rest
        return Shortcut(gap, blur.eq(0), self - centre) if is_inline(blur) else gap

    @cached_property
    def ticks(self) -> Node:
        """The values as plain numbers: a temporal one is its count of its own unit."""
        return Call("ticks", (self.raw,), INT64) if dtypes.is_temporal(self.dtype) else self.raw

    @cached_property
    def value(self) -> Node:
        """The values as Float64."""
        return self.ticks.cast(FLOAT64)

    @cached_property
    def exact(self) -> ExactValue:
        """The values without loss, in the units of `field`."""
        if not dtypes.is_whole(self.dtype):
            return ExactValue(self.value)
        if not dtypes.is_whole(self.field.dtype):
            return ExactValue(self._as_exact_float())
        have, want = dtypes.tick(self.dtype), dtypes.tick(self.field.dtype)
        if have > want:
            return ExactValue((self.ticks.cast(INT128) * (have // want)).cast(INT64))
        if have < want:
            step = want // have
            return ExactValue(self.ticks // step, (self.ticks % step) * (1 / step))
        return ExactValue(self.ticks)

    @cached_property
    def is_present(self) -> Node:
        """Whether each value is neither null nor NaN. It may be null in place of false."""
        return ~self.raw.test("is_nan" if dtypes.is_float(self.dtype) else "is_null")

    @cached_property
    def is_usable(self) -> Node:
        """Whether each value counts toward the statistics. It may be null in place of false."""
        return self.raw.test("is_finite") if dtypes.is_float(self.dtype) else self.is_present

    @cached_property
    def usable(self) -> Node:
        """The values in their working dtype, with null for NaN and infinities."""
        base = self.exact.base
        return where(self.is_usable, base) if dtypes.is_float(self.dtype) else base

    def keep_missing(self, result: Node) -> Node:
        """Put null and NaN back in their places, in a Float64 result."""
        return where(self.is_present, result, self.value)

    def null_if_missing(self, result: Node) -> Node:
        return where(self.is_present, result)

    def require(
        self, result: Node, *, bad: Node, finding: str, remedy: str, strict: bool = True
    ) -> Node:
        """Raise on `bad` rows, showing one of their values, or make them null."""
        problem = Problem(self.field.name, finding, remedy, ("",))
        return require(result, bad=bad, problem=problem, shown=(self.raw,), strict=strict)

    def _as_exact_float(self) -> Node:
        back = Call("try_cast", (self.value,), self.dtype)
        return self.require(
            self.value,
            bad=self.is_present & (back.test("is_null") | ~back.eq(self.raw)),
            finding=f"was fitted as {self.field.dtype}, and Float64 cannot hold some of its "
            f"{self.dtype} values",
            remedy=f"cast it, or fit on {self.dtype}",
        )
