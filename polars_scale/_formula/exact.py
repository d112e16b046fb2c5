"""Values on a column's axis, exact for 64-bit integers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_scale._core.arrays import Array
from polars_scale._core.dtypes import FLOAT64
from polars_scale._formula.aggregates import AboveMinimum, Aggregate
from polars_scale._formula.functions import where
from polars_scale._formula.nodes import ZERO, Known, Node, known

# Without its low 11 bits, a 64-bit integer fits the 53 bits of a Float64.
_LOW = 2**11
EXACT_BELOW = 2.0**52
"""Float64 holds every integer below this, and the difference of any two."""


@dataclass(eq=False, slots=True)
class ExactValue:
    """The value `base + rest`: that of each row, or a statistic such as the mean.

    The base is a Float64 or an integer. Differences of integers keep their digits, however
    large the two values are.
    """

    base: Node
    rest: Node = ZERO

    @classmethod
    def of(cls, values: Array) -> ExactValue:
        """Take an array of Float64 or of integers."""
        return cls(known(values if values.dtype.kind == "f" else values.astype(object)))

    @property
    def is_whole(self) -> bool:
        return type(self.base.dtype) is not pl.Float64

    @property
    def value(self) -> Node:
        """The nearest Float64."""
        return self.base.cast(FLOAT64) + self.rest

    def __add__(self, distance: Node) -> ExactValue:
        return ExactValue(self.base, distance + self.rest)

    def __sub__(self, other: ExactValue) -> Node:
        mine, theirs = self.base, other.base
        if not other.is_whole:
            gap = mine.cast(FLOAT64) - theirs
        elif self.is_whole and isinstance(mine, Known) and isinstance(theirs, Known):
            gap = (mine - theirs).cast(FLOAT64)
        elif self.is_whole and isinstance(theirs, Aggregate) and theirs.reduction == "min":
            gap = AboveMinimum(mine, theirs)
        else:
            (high, low), (other_high, other_low) = self._halves(), other._halves()
            gap = (high - other_high) + (low - other_low)
        return gap + (self.rest - other.rest)

    def __getitem__(self, entries: Array | slice) -> ExactValue:
        """Take some entries of a known value."""
        base, rest = self.base, self.rest
        if isinstance(rest, Known) and isinstance(rest.value, np.ndarray):
            rest = known(rest.value[entries])
        return ExactValue(Known(base.array[entries], base.dtype), rest)

    @property
    def rests(self) -> Array:
        """The rest of each entry of a known value."""
        return np.broadcast_to(self.rest.array, len(self.base.array))

    def _halves(self) -> tuple[Node, Node]:
        if not self.is_whole:
            return self.base, ZERO
        low = self.base % _LOW
        return (self.base - low).cast(FLOAT64), low.cast(FLOAT64)


def choose(condition: Node, then: ExactValue, otherwise: ExactValue) -> ExactValue:
    """Pick between two values of one column."""
    has_rest = not (then.rest.is_exactly(0) and otherwise.rest.is_exactly(0))
    rest = where(condition, then.rest, otherwise.rest) if has_rest else ZERO
    return ExactValue(where(condition, then.base, otherwise.base), rest)


def joined(values: list[ExactValue]) -> ExactValue:
    """Put the entries of known values end to end."""
    base = known(np.concatenate([value.base.array for value in values]))
    if all(value.rest.is_exactly(0) for value in values):
        return ExactValue(base)
    return ExactValue(base, known(np.concatenate([value.rests for value in values])))
