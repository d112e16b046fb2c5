"""Ascending values, such as bin edges, and the search for a row's value among them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Integers, enumerate_ragged, to_integers
from polars_scale._core.dtypes import INT64, INT128
from polars_scale._formula.aggregates import Pick, Search, Steps
from polars_scale._formula.exact import EXACT_BELOW, ExactValue, joined
from polars_scale._formula.functions import look_up
from polars_scale._formula.nodes import Known, Node, Rank, known
from polars_scale._formula.operand import Field, Operand


class Breakpoints(ABC):
    """A list of ascending values for each group, all laid end to end in `points`."""

    points: ExactValue

    @property
    @abstractmethod
    def size(self) -> Node:
        """The length of each row's list."""

    @abstractmethod
    def at(self, position: Node) -> ExactValue:
        """Return the item of each row's list at a position, counted from 0."""

    @abstractmethod
    def count_below(self, x: Operand, *, or_at: bool) -> Node:
        """Count the items below each value, as UInt32. Missing values get any count."""

    @abstractmethod
    def beside(self, statistic: ExactValue) -> ExactValue:
        """Repeat each group's statistic for all the items of its list."""

    @abstractmethod
    def moved(self, points: ExactValue) -> Breakpoints:
        """Return lists of the same lengths with other items."""


@dataclass(eq=False)
class InlineBreakpoints(Breakpoints):
    """A list that follows from the rows at hand."""

    points: ExactValue
    length: Node

    @property
    def size(self) -> Node:
        return self.length

    def at(self, position: Node) -> ExactValue:
        base, rest = self.points.base, self.points.rest
        return ExactValue(
            Pick(base, position), rest if rest.is_exactly(0) else Pick(rest, position)
        )

    def count_below(self, x: Operand, *, or_at: bool) -> Node:
        items = self.points.value
        if self.points.is_whole:
            # The least integer that passes each item, or the greatest that does not.
            rest = self.points.rest.apply("ceil" if or_at else "floor").cast(INT128)
            items = (self.points.base.cast(INT128) + rest).cast(x.exact.base.dtype)
        return Search(items, x.exact.base, or_at=or_at)

    def beside(self, statistic: ExactValue) -> ExactValue:
        return statistic

    def moved(self, points: ExactValue) -> Breakpoints:
        return InlineBreakpoints(points, self.length)


@dataclass(eq=False)
class KnownBreakpoints(Breakpoints):
    """Learned or given lists: number i is `points[offsets[i]:offsets[i + 1]]`."""

    points: ExactValue
    offsets: Integers
    group: Node | None = None
    """The number of each row's list, if there are several."""

    @classmethod
    def of_sizes(cls, points: ExactValue, sizes: Integers | list[int]) -> KnownBreakpoints:
        return cls(points, np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64))

    @classmethod
    def joined(cls, parts: list[KnownBreakpoints]) -> KnownBreakpoints:
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.of_sizes(joined([part.points for part in parts]), sizes)

    @property
    def sizes(self) -> Integers:
        return self.offsets[1:] - self.offsets[:-1]

    def __getitem__(self, lists: Array | slice) -> KnownBreakpoints:
        """Take lists by their numbers, or a run of them as a slice."""
        if isinstance(lists, slice):
            first, end, _ = lists.indices(len(self.offsets) - 1)
            offsets = self.offsets[first : end + 1]
            return KnownBreakpoints(self.points[offsets[0] : offsets[-1]], offsets - offsets[0])
        sizes = self.sizes[lists]
        owner, place = enumerate_ragged(sizes)
        return self.of_sizes(self.points[self.offsets[lists][owner] + place], sizes)

    @property
    def size(self) -> Node:
        return look_up(known(self.sizes), self.group)

    def at(self, position: Node) -> ExactValue:
        start = known(0) if self.group is None else look_up(known(self.offsets[:-1]), self.group)
        return look_up_exact(self.points, start + position.cast(INT64))

    def count_below(self, x: Operand, *, or_at: bool) -> Node:
        values, thresholds = self._comparable(x, or_at)
        if thresholds.dtype == object:
            limits = np.iinfo(dtypes.numpy_name(values.dtype))
            is_reachable = thresholds <= limits.max
            thresholds = np.maximum(thresholds, limits.min)[is_reachable].astype(limits.dtype)
        else:
            is_reachable = ~np.isnan(thresholds)
            thresholds = thresholds[is_reachable]
        offsets = np.concatenate([[0], np.cumsum(is_reachable)])[self.offsets]
        return Rank(thresholds, offsets, (values,) if self.group is None else (values, self.group))

    def _comparable(self, x: Operand, or_at: bool) -> tuple[Node, Array]:
        """Return plain values, and the least such value that passes each item, or NaN."""
        points = self.points
        if not (points.is_whole and x.exact.is_whole):
            items = points.value.array
            above = np.where(items < np.inf, np.nextafter(items, np.inf), np.nan)
            return x.exact.value, items if or_at else above
        # The rows' own unit may be finer than the fitted one.
        steps = max(dtypes.tick(x.field.dtype) // dtypes.tick(x.dtype), 1)
        rests = points.rests * steps
        rests = np.ceil(rests) if or_at else np.floor(rests) + 1
        least = points.base.array * steps + to_integers(rests)
        return x.ticks if steps > 1 else x.exact.base, least

    def beside(self, statistic: ExactValue) -> ExactValue:
        return statistic[enumerate_ragged(self.sizes)[0]]

    def moved(self, points: ExactValue) -> Breakpoints:
        return KnownBreakpoints(points, self.offsets, self.group)


def evenly_spaced(field: Field, low: ExactValue, high: ExactValue, parts: int) -> Breakpoints:
    """Return the inner values that cut a range into equal parts."""
    if not isinstance(low.base, Known):
        return InlineBreakpoints(field.between(low, high, Steps(parts), parts), known(parts - 1))
    sizes = np.full(len(low.base.array), parts - 1)
    owner, step = enumerate_ragged(sizes)
    points = field.between(low[owner], high[owner], known(step + 1), parts)
    return KnownBreakpoints.of_sizes(points, sizes)


def look_up_exact(value: ExactValue, index: Node | None) -> ExactValue:
    """Give each row its entry of a known value, as a Float64 where that holds every digit."""
    base = value.base
    if value.is_whole and np.abs((floats := base.cast(dtypes.FLOAT64)).array).max() < EXACT_BELOW:
        base = floats
    return ExactValue(look_up(base, index), look_up(value.rest, index))
