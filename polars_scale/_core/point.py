"""Positions on a column's axis, exact for 64-bit integers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core.numbers import (
    Number,
    as_float,
    is_expr,
    is_literal,
    minus,
    plus,
    where,
)

# Without its low 11 bits, a 64-bit integer fits the 53 bits of a Float64.
_LOW = 2**11


@dataclass(frozen=True, eq=False)
class Point:
    """The position `base + rest`: a column's values, or a statistic such as the mean.

    When `whole`, the base is an integer (in an array, a Python one). Differences
    then keep their digits however large the two positions are.
    """

    base: Number
    rest: Number = 0.0
    whole: bool = False
    is_minimum: bool = False
    """Whether the base is an inline minimum, which allows a quicker subtraction."""

    @classmethod
    def of(cls, values: Any) -> "Point":
        """Take an array of Float64 or 64-bit integers."""
        return cls(values) if values.dtype.kind == "f" else cls(values.astype(object), whole=True)

    def __sub__(self, other: "Point") -> Number:
        if self.whole and other.whole and not (is_expr(self.base) or is_expr(other.base)):
            gap = as_float(self.base - other.base)
        elif other.whole and other.is_minimum:
            # This may wrap, but it is never negative, so read as unsigned it is exact.
            gap = (self.base - other.base).reinterpret(signed=False).cast(pl.Float64)
        elif other.whole:
            (high, low), (other_high, other_low) = self._halves(), other._halves()
            gap = plus(minus(high, other_high), minus(low, other_low))
        else:
            gap = minus(self._float_base(), other.base)
        return plus(gap, minus(self.rest, other.rest))

    def __add__(self, distance: Number) -> "Point":
        return Point(self.base, plus(distance, self.rest), self.whole, self.is_minimum)

    def __getitem__(self, rows: Any) -> "Point":
        rest = self.rest[rows] if isinstance(self.rest, np.ndarray) else self.rest
        return Point(self.base[rows], rest, self.whole)

    @property
    def value(self) -> Number:
        """The nearest Float64."""
        return plus(self._float_base(), self.rest)

    def is_past(self, other: "Point", *, or_at: bool) -> Number:
        if self.whole == other.whole and is_literal(self.rest, 0) and is_literal(other.rest, 0):
            return self.base >= other.base if or_at else self.base > other.base
        return self - other >= 0 if or_at else self - other > 0

    def _float_base(self) -> Number:
        return as_float(self.base) if self.whole else self.base

    def _halves(self) -> tuple[Number, Number]:
        if not self.whole:
            return self.base, 0.0
        low = self.base % _LOW
        return as_float(self.base - low), as_float(low)


def choose(condition: Number, then: Point, otherwise: Point) -> Point:
    """Pick between two values of one column."""
    return Point(where(condition, then.base, otherwise.base), whole=then.whole)


def join(points: list[Point]) -> Point:
    """Concatenate arrays of positions."""
    bases = np.concatenate([point.base for point in points])
    rests = np.concatenate([p.rest + np.zeros(len(p.base)) for p in points])
    return Point(bases, rests, points[0].whole)


def to_integers(floats: Any) -> Any:
    """Convert whole floats of any size to Python integers."""
    return np.frompyfunc(int, 1, 1)(floats)
