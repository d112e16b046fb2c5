"""The least and greatest usable values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from polars_scale._core import dtypes
from polars_scale._core.arrays import Flags
from polars_scale._core.dtypes import FLOAT64
from polars_scale._formula.aggregates import Aggregate
from polars_scale._formula.exact import ExactValue, choose
from polars_scale._formula.functions import coalesce, where
from polars_scale._formula.nodes import Known, Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._statistics.base import (
    Count,
    Learning,
    Mergeable,
    Role,
    Shape,
    check_ascending,
    summary_of,
)
from polars_scale._statistics.tally import Tallies


@dataclass(eq=False)
class Extremes(Record):
    count: Count
    min: ExactValue
    max: ExactValue


def inline_extremes(x: Operand) -> tuple[ExactValue, ExactValue]:
    """Return the minimum and maximum of the rows at hand, or zeros if none is usable."""
    if not dtypes.is_float(x.dtype):
        # Extremes only compare, so a short dtype is widened after them.
        values = x.raw if dtypes.is_short(x.dtype) else x.exact.base
        wide = dtypes.working_dtype(x.dtype)
        low, high = (Aggregate(end, values).cast(wide) for end in ("min", "max"))
        return ExactValue(coalesce(low, 0)), ExactValue(coalesce(high, 0))
    low, high = (where(end.test("is_finite"), end, 0.0) for end in float_extremes(x))
    return ExactValue(low), ExactValue(high)


def float_extremes(x: Operand) -> tuple[Node, Node]:
    """Return the finite extremes of floats. Without any, each may be null, NaN or an infinity."""
    # Each skips NaN by itself and has one infinity to leave out: half the work of a mask.
    low = Aggregate("min", where(x.raw > Known(-math.inf, x.dtype), x.raw))
    high = Aggregate("max", where(x.raw < Known(math.inf, x.dtype), x.raw))
    return low.cast(FLOAT64), high.cast(FLOAT64)


def widest(is_known: Flags, low: ExactValue, high: ExactValue) -> tuple[ExactValue, ExactValue]:
    """Return the extremes of all the groups that have any, as one entry."""
    entries = np.flatnonzero(is_known) if is_known.any() else np.zeros(1, int)
    least, most = low.base.array[entries].argmin(), high.base.array[entries].argmax()
    return low[entries[[least]]], high[entries[[most]]]


@dataclass(frozen=True)
class Extent(Mergeable[Extremes]):
    """Learns the extremes, in one pass."""

    @property
    def record(self) -> type[Extremes]:
        return Extremes

    def takes_lanes(self, *, in_memory: bool) -> bool:
        return True

    def inline(self, x: Operand, guides: Mapping[Role, Operand]) -> Extremes:
        return Extremes(Count(Aggregate("count", x.usable)), *inline_extremes(x))

    def learn(self, field: Field, shape: Shape) -> Learning[Extremes]:
        tallies = Tallies(shape.entries, moments=False)
        found = tallies.pooled((yield from summary_of(tallies)))
        low, high = ExactValue.of(found.low), ExactValue.of(found.high)
        return Extremes(Count(known(found.size)), low, high)

    def overall(self, stats: Extremes) -> Extremes:
        return Extremes(stats.count, *widest(self.known(stats), stats.min, stats.max))

    def combine(self, field: Field, old: Extremes, new: Extremes) -> Extremes:
        is_lower = (new.count > 0) & (old.count.eq(0) | (new.min.base < old.min.base))
        is_higher = (new.count > 0) & (old.count.eq(0) | (new.max.base > old.max.base))
        low, high = choose(is_lower, new.min, old.min), choose(is_higher, new.max, old.max)
        return Extremes(Count(old.count + new.count), low, high)

    def validate(self, stats: Extremes) -> None:
        check_ascending(min=stats.min, max=stats.max)
