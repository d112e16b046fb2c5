"""Weighted quantiles, as averages of the ordered values over windows of their total weight.

In memory, each row is a piece of that order. On a file the pieces are sampled pivots and the
gaps between them, of which a pass sums the weights and the weighted values. Further passes cut
up only the gaps in which a window begins or ends, as `ranks` does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_scale._core.arrays import Array, Flags, Floats, Integers
from polars_scale._statistics.base import Aggregator, Learning, Rows, summary_of
from polars_scale._statistics.mass import Mass, split
from polars_scale._statistics.ranks import CHANGED_SOURCE, Sample, Sampler, sample_of
from polars_scale._statistics.tally import exact_distance
from polars_scale._statistics.weights import counted_rows

# Rounding moves a sum of weights by less than this share of their total.
_ROUNDING = 16 * 2.0**-52


class Windows(NamedTuple):
    """The quantiles to find: the group of each, and its level as a fraction."""

    owner: Integers
    numerator: Floats
    denominator: Floats


class Averages(NamedTuple):
    """Each window's average, which lies `above` the value of one piece and not past another's."""

    first: Integers
    last: Integers
    above: Floats


@dataclass(frozen=True)
class Pieces:
    """Runs of values, in order within each group, and group after group."""

    values: Array
    """The value of each piece or, for a gap, the pivot below it."""
    weights: Floats
    """In units of the group's heaviest row."""
    sizes: Integers
    """How many pieces each group has."""
    excess: Floats | None = None
    """For a gap, the weighted sum of its values' distances from the pivot."""

    @np.errstate(over="ignore", invalid="ignore")  # A range that overflows is refused later.
    def averages(self, windows: Windows, mass: Mass) -> tuple[Averages, Integers]:
        """Average over windows of groups that have rows. Also list the pieces that decide."""
        owner, numerator, denominator = windows
        ends, through = np.cumsum(self.sizes)[owner] - 1, self._running_weights()
        starts, total = ends + 1 - self.sizes[owner], through[ends]
        width = ((1 + mass.squares) / (1 + mass.others))[owner]
        # Times the denominator, equal weights give whole numbers, and so the plain quantiles.
        begin, length = numerator * (total - width), width * denominator
        end, doubt = begin + length, total * denominator * _ROUNDING
        first = _first_where(starts, ends, lambda i: through[i] * denominator > begin + doubt)
        last = _first_where(first, ends, lambda i: through[i] * denominator >= end - doubt)
        span = exact_distance(self.values[last], self.values[first])
        inner = self._excess_over(first, last) * denominator
        above = (inner + span * (end - through[last - 1] * denominator)) / length
        # An average within rounding of one of the values is that value, or it might change bin.
        slack = span * (doubt / length)
        beyond = _first_where(first, last + 1, lambda i: self._lift(i, first) > above + slack)
        near = (beyond - 1).clip(first)
        is_on = np.isfinite(span) & (self._lift(near, first) >= above - slack)
        found = Averages(
            np.where(is_on, near, first), np.where(is_on, near, last), np.where(is_on, 0.0, above)
        )
        return found, np.concatenate([first, last, near])

    def _lift(self, pieces: Integers, bases: Integers) -> Floats:
        return exact_distance(self.values.take(pieces, mode="clip"), self.values[bases])

    def _running_weights(self) -> Floats:
        """Return the weight of each piece and of those before it in its group."""
        starts = np.cumsum(self.sizes) - self.sizes
        coarse, fine = (np.concatenate([[0.0], np.cumsum(part)]) for part in split(self.weights))
        coarse, fine = (sums[1:] - np.repeat(sums[starts], self.sizes) for sums in (coarse, fine))
        return coarse + fine

    def _excess_over(self, first: Integers, last: Integers) -> Floats:
        """Sum the weighted distances from piece `first`, over the pieces between it and `last`.

        Differences of running sums would lose every digit to one outlier. These are sums over
        aligned blocks of 1, 2, 4 and more pieces, all within the window.
        """
        values, weights = self.values, self.weights
        excess = np.zeros(len(values)) if self.excess is None else self.excess
        total, base = np.zeros(len(first)), values[first]
        start, end = first + 1, last.copy()
        while (is_open := start < end).any():
            left, right = (np.flatnonzero(is_open & (side % 2 == 1)) for side in (start, end))
            for window, block in ((left, start[left]), (right, end[right] - 1)):
                lift = exact_distance(values[block], base[window])
                total[window] += excess[block] + weights[block] * lift
            start, end = (start + 1) // 2, end // 2
            even, odd = slice(0, len(values) - 1, 2), slice(1, None, 2)
            lift = exact_distance(values[odd], values[even])
            excess = excess[even] + excess[odd] + weights[odd] * lift
            values, weights = values[even], weights[even] + weights[odd]
        return total


def _first_where(low: Integers, high: Integers, holds: Callable[[Integers], Flags]) -> Integers:
    """Bisect each range for the first place from which a condition holds, or give its `high`."""
    while (is_open := low < high).any():
        middle = (low + high) // 2
        is_met = holds(middle)
        low, high = np.where(is_open & ~is_met, middle + 1, low), np.where(is_met, middle, high)
    return low


@dataclass(frozen=True, eq=False)
class WeightedSampler(Aggregator[tuple[Sample, Mass]]):
    """Samples pairs of a `value` and its `weight` as `Sampler` would, and sums all the weights."""

    size: int
    intervals: tuple[Array, Array] | None = None

    @property
    def footprint(self) -> int:
        return 4 * self.size

    def summarise(self, rows: Rows) -> tuple[Sample, Mass]:
        values, weights, _ = counted_rows(rows)
        if self.intervals is not None:
            lows, highs = self.intervals
            gap = lows.searchsorted(values, "left") - 1
            is_inside = (gap >= 0) & (values < highs[gap])
            values, weights = values[is_inside], weights[is_inside]
        pairs = np.empty(len(values), [("value", values.dtype), ("weight", float)])
        pairs["value"], pairs["weight"] = values, weights
        return sample_of(pairs, values, rows, self.size), Mass.of_all(weights)[0]

    def merge(self, first: tuple[Sample, Mass], second: tuple[Sample, Mass]) -> tuple[Sample, Mass]:
        mass, _ = Mass.joined([first[1], second[1]]).pooled(np.zeros(2, np.int64), 1)
        return Sampler(self.size).merge(first[0], second[0]), mass


@dataclass(frozen=True, eq=False)
class _PieceSums(Aggregator[Floats]):
    """The count, weight and excess of the first pivot, the gap after it, the next, and so on."""

    pivots: Array
    heaviest: float

    @property
    def footprint(self) -> int:
        return 7 * len(self.pivots)

    @np.errstate(over="ignore", invalid="ignore")
    def summarise(self, rows: Rows) -> Floats:
        values, weights, _ = counted_rows(rows)
        order = values.argsort()
        values, weights = values[order], weights[order] / self.heaviest
        sides = [values.searchsorted(self.pivots, side) for side in ("left", "right")]
        starts = np.stack(sides, axis=1).ravel()
        if starts[0] > 0 or starts[-1] < len(values):
            raise ValueError(CHANGED_SOURCE)
        counts = np.diff(starts, append=len(values))
        lifts = exact_distance(values, np.repeat(np.repeat(self.pivots, 2), counts))
        sums, filled = np.zeros((3, len(starts))), np.flatnonzero(counts)
        sums[0] = counts
        sums[1, filled] = np.add.reduceat(weights, starts[filled])
        sums[2, filled] = np.add.reduceat(weights * lifts, starts[filled])
        return sums

    @np.errstate(over="ignore")
    def merge(self, first: Floats, second: Floats) -> Floats:
        return first + second


def deciding_pieces(first: Sample, mass: Mass, windows: Windows, size: int) -> Learning[Pieces]:
    """Cut one group into pieces that decide its windows, given a first sample of all its rows."""
    heaviest, pivots, sample = mass.heaviest[0], first.extremes, first
    while True:
        pivots = np.unique(np.concatenate([pivots, sample.values["value"], sample.extremes]))
        counts, weights, excess = yield from summary_of(_PieceSums(pivots, heaviest))
        is_same_weight = np.isclose(weights.sum(), 1 + mass.others[0], rtol=1e-9)
        if counts.sum() != first.count or not is_same_weight or not counts[::2].all():
            raise ValueError(CHANGED_SOURCE)
        places = np.flatnonzero(counts)
        pieces = Pieces(
            pivots[places // 2], weights[places], np.array([len(places)]), excess[places]
        )
        is_gap = places % 2 == 1
        gaps = _deciding_gaps(pieces, is_gap, windows, mass)
        if not len(gaps):
            return pieces
        below = places[gaps] // 2
        sample, _ = yield from summary_of(WeightedSampler(size, (pivots[below], pivots[below + 1])))
        if sample.count != counts[places[gaps]].sum():
            raise ValueError(CHANGED_SOURCE)
        if sample.is_complete:
            rows, stays = sample.values, np.delete(np.arange(len(places)), gaps)
            values = np.concatenate([pieces.values[stays], rows["value"]])
            order, zeros = values.argsort(kind="stable"), np.zeros(len(rows))
            pieces = Pieces(
                values[order],
                np.concatenate([pieces.weights[stays], rows["weight"] / heaviest])[order],
                np.array([len(order)]),
                np.concatenate([excess[places[stays]], zeros])[order],
            )
            is_gap = np.concatenate([is_gap[stays], zeros > 0])[order]
            if not len(_deciding_gaps(pieces, is_gap, windows, mass)):
                return pieces
            sample = sample.thinned(sample.count / size)


def _deciding_gaps(pieces: Pieces, is_gap: Flags, windows: Windows, mass: Mass) -> Integers:
    deciding = np.unique(pieces.averages(windows, mass)[1])
    return deciding[is_gap[deciding]]
