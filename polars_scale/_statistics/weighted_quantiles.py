"""Exact quantiles of values that count by their weights.

With n the effective number of rows, quantile q is the average of the weighted inverse CDF from
q * (1 - 1 / n) over a width of 1 / n. Equal weights make that the linear interpolation.
"""

from dataclasses import dataclass

import numpy as np

from polars_scale._core.arrays import Array, Flags, Floats, Integers, enumerate_ragged
from polars_scale._core.errors import StatisticError
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import known
from polars_scale._formula.operand import Field
from polars_scale._statistics.base import (
    Aggregator,
    Count,
    Learning,
    Rows,
    Shape,
    Statistic,
    summary_of,
)
from polars_scale._statistics.mass import Mass
from polars_scale._statistics.ordered import AtOnce
from polars_scale._statistics.quantiles import Counted, QuantileStatistic
from polars_scale._statistics.ranks import sample_size
from polars_scale._statistics.values import order_by_group
from polars_scale._statistics.weighted_ranks import (
    Pieces,
    WeightedSampler,
    Windows,
    deciding_pieces,
)
from polars_scale._statistics.weights import counted_rows

type _Kept = tuple[Array, Floats, Array]
"""The values that count, with the weight and the group of each."""


def _kept(rows: Rows) -> _Kept:
    values, weights, kept = counted_rows(rows)
    groups = np.zeros(len(values), np.uint32) if rows.group is None else rows.group.to_numpy()[kept]
    return values, weights, groups


class _AllRows(Aggregator[list[_Kept]]):
    """All the rows of a column that count."""

    keeps_rows = True

    def summarise(self, rows: Rows) -> list[_Kept]:
        values, weights, groups = _kept(rows)
        # A view would keep its whole batch alive.
        return [(values.copy(), weights.copy(), groups.copy())]

    def merge(self, first: list[_Kept], second: list[_Kept]) -> list[_Kept]:
        return first + second


@dataclass(frozen=True)
class WeightedQuantiles[Found: Counted](Statistic[Found]):
    """The levels and the record of a plain statistic, found from weighted rows."""

    plain: QuantileStatistic[Found]

    @property
    def record(self) -> type[Found]:
        return self.plain.record

    def known(self, stats: Found) -> Flags:
        return self.plain.known(stats)

    def overall(self, stats: Found) -> Found:
        return self.plain.overall(stats)

    def validate(self, stats: Found) -> None:
        self.plain.validate(stats)

    def list_sizes(self, counts: Integers) -> Integers:
        return self.plain.list_sizes(counts)

    def of_rows(self, field: Field, rows: Rows) -> Found:
        return self._of_kept(field, _kept(rows), rows.groups)

    def learn(self, field: Field, shape: Shape) -> Learning[Found]:
        if shape.in_memory:
            return (yield from summary_of(AtOnce(self.of_rows, field)))
        if shape.groups is not None:
            batches = yield from summary_of(_AllRows())
            values, weights, groups = map(np.concatenate, zip(*batches, strict=True))
            return self._of_kept(field, (values, weights, groups), shape.groups)
        size = sample_size(self.plain.rank_count)
        sample, mass = yield from summary_of(WeightedSampler(size))
        if sample.is_complete:
            rows, groups = sample.values, np.zeros(sample.count, np.int64)
            return self._of_kept(field, (rows["value"], rows["weight"], groups), 1)
        counts = np.array([sample.count])
        pieces = yield from deciding_pieces(sample, mass, self._windows(counts)[1], size)
        return self._of_pieces(field, pieces, mass, counts)

    def _of_kept(self, field: Field, kept: _Kept, size: int) -> Found:
        values, weights, groups = kept
        order, counts = values.argsort(), np.bincount(groups, minlength=size)
        if size == 1:
            mass, scaled = Mass.of_all(weights)
        else:
            mass, scaled = Mass.of_each(weights).pooled(groups, size)
            order = order[order_by_group(groups[order])]
        return self._of_pieces(field, Pieces(values[order], scaled[order], counts), mass, counts)

    def _windows(self, counts: Integers) -> tuple[Integers, Windows]:
        sizes, levels = self.plain.levels_for(counts)
        numerator, denominator = (part.astype(float) for part in levels)
        return sizes, Windows(enumerate_ragged(sizes)[0], numerator, denominator)

    def _of_pieces(self, field: Field, pieces: Pieces, mass: Mass, counts: Integers) -> Found:
        sizes, windows = self._windows(counts)
        (owner, numerator, denominator), values = windows, pieces.values
        is_filled, is_extreme = counts[owner] > 0, self.plain.extremes_among(sizes)
        low, high = np.zeros((2, len(owner)), values.dtype)
        above = np.zeros(len(owner))

        inner = is_filled & ~is_extreme
        found, _ = pieces.averages(Windows._make(part[inner] for part in windows), mass)
        low[inner], high[inner], above[inner] = values[found.first], values[found.last], found.above
        outer = is_filled & is_extreme
        ends = np.cumsum(pieces.sizes)[owner]
        places = np.where(numerator > 0, ends - 1, ends - pieces.sizes[owner])
        low[outer] = high[outer] = values[places[outer]]

        if values.dtype.kind == "f":
            try:
                field.distance(ExactValue.of(low), ExactValue.of(high))
            except StatisticError as error:
                error.entry = int(owner[error.entry])
                raise
        bases, rests = _raised(low, above, high)
        # Rounding could swap the averages of windows that nearly coincide.
        order = np.empty(len(owner), np.int64)
        levels = np.where(is_extreme, 3 * np.sign(numerator) - 1, numerator / denominator)
        order[np.lexsort((levels, owner))] = np.lexsort((rests, bases, owner))
        points = ExactValue.of(bases[order])
        points = points + known(rests[order]) if points.is_whole else points
        return self.plain.named(Count(known(counts)), KnownBreakpoints.of_sizes(points, sizes))


def _raised(low: Array, distance: Floats, high: Array) -> tuple[Array, Floats]:
    """Return `low + distance`, up to `high`, as values of their dtype and the fractions left."""
    if low.dtype.kind == "f":
        return np.minimum(low + distance, high), np.zeros(len(low))
    # Unsigned differences wrap to the right value, however far apart the integers are.
    room, whole = (high - low).view(np.uint64), np.floor(distance.clip(0, 2.0**64 - 2048))
    steps = np.minimum(whole.astype(np.uint64), room)
    return low + steps.view(low.dtype), np.where(steps < room, distance % 1, 0.0)
