"""The bins that leave a target the least squared error.

Dynamic programming finds the best bins of a grid of cells. The cells beside the chosen edges
are then cut finer, until no edge could gain by moving. The search sees only sums over cells,
so rows in memory, in a file and in parts give the same edges.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polars_scale._core.arrays import Array, Floats, Integers
from polars_scale._statistics.target_cells import Cells, cuts

type Search = Generator[Array, Cells, Cells]
"""Yields the starts of the cells that it needs, is sent those cells, and returns the bins."""

FINE_GRID, _GRID = 2048, 512
# Bins that may be smaller than this share need the fine grid.
_SMALL_SHARE = 0.02
_MOST_ROUNDS = 12
# So many rows of the table of bins stay in the cache.
_ENDS_AT_ONCE = 64
_RIVALS, _ROUNDS_WITH_RIVALS = 32, 2
_MOST_PIECES, _PIECES_PER_STEP = 64, 16
# Sums that differ by less than this share are equal but for the order of their terms.
_ROUNDING = 1e-11
# Edges stay where they are once moving them could save only this share of the error.
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class Partition:
    """The rules that the bins must follow."""

    bins: int
    monotone: bool
    min_share: float

    @property
    def most_cells(self) -> int:
        """How many cells `best` solves quickly. With no more rows, every split is tried."""
        return _GRID if self.monotone else FINE_GRID

    def search(self, extremes: Array) -> Search:
        """Find the bins of the values between these two."""
        steps = self.most_cells if self.min_share < _SMALL_SHARE else _GRID
        cells = yield from _grid(extremes, steps)
        firsts = self.best(cells)
        signs = _trends(cells.joined(firsts))
        for turn in range(_MOST_ROUNDS):
            rivals = self._rivals(cells, firsts) if turn < _ROUNDS_WITH_RIVALS else ()
            near = self._near_edges(cells, np.concatenate([firsts[1:], *rivals]))
            chosen = near[cells.can_split[near]]
            if not _could_gain(cells, firsts, chosen):
                break
            pieces = np.full(len(chosen), min(max(_GRID // (2 * len(chosen)), 4), _MOST_PIECES))
            kept = np.concatenate([firsts, near, near + 1]).clip(0, len(cells.low) - 1)
            cells = yield np.union1d(
                cells.low[kept], cuts(cells.low[chosen], cells.high[chosen], pieces)
            )
            firsts = self.best(cells, signs)
        return cells.joined(firsts)

    def _near_edges(self, cells: Cells, edges: Integers) -> Integers:
        """Return the cells beside the edges, and those where an outer bin gets large enough."""
        shares = np.cumsum(cells.weights) / cells.weights.sum()
        limits = shares.searchsorted(np.array([self.min_share, 1 - self.min_share]) - _ROUNDING)
        return np.unique(np.concatenate([edges - 1, edges, limits]))

    def _rivals(self, cells: Cells, firsts: Integers) -> Iterator[Integers]:
        """Yield the next best places of each edge, one of which may win on a finer grid."""
        bounds, total = [*firsts.tolist(), len(cells.low)], cells.weights.sum()
        for start, end in zip(bounds, bounds[2:], strict=False):
            weights, sums = np.cumsum(cells.weights[start:end]), np.cumsum(cells.sums[start:end])
            left, right = weights[:-1], weights[-1] - weights[:-1]
            places = np.flatnonzero(np.minimum(left, right) >= total * self._least_share)
            excess = sums[places] - left[places] * (sums[-1] / weights[-1])
            gains = excess**2 / (left[places] * right[places])
            # Single precision makes equal gains tie, whatever the order of their sums.
            best = np.argsort(-gains.astype(np.float32), kind="stable")
            yield start + 1 + places[best[: _RIVALS // (len(firsts) - 1)]]

    @property
    def _least_share(self) -> float:
        return max(self.min_share - _ROUNDING, _ROUNDING)

    def best(self, cells: Cells, signs: tuple[int, ...] = (1, -1)) -> Integers:
        """Return each bin's first cell. Ties go to fewer bins, then to lower edges."""
        total, error = cells.weights.sum(), cells.errors.sum()
        centred = cells.sums - cells.weights * (cells.sums.sum() / total)
        weights, sums = (np.append(0, np.cumsum(each)) for each in (cells.weights, centred))
        table = _Table(weights, sums, total * self._least_share)
        most = min(self.bins, len(cells.low), int(1 / self._least_share))
        # A constant target's error is all rounding, in proportion to its squares.
        tolerance = error * _ROUNDING + cells.squares.sum() * 2.0**-50
        if not self.monotone:
            return _free(table, most, tolerance)
        gains, means = table.rows(0, len(table.sums))
        found = [_rising(gains, means * sign, most, tolerance) for sign in signs]
        return found[_first_best(np.array([gain for gain, _ in found]), tolerance)][1]


def _trends(bins: Cells) -> tuple[int, ...]:
    """Return the direction that monotone bins take, or both while there is only one bin."""
    means = bins.sums / bins.weights
    return (1, -1) if len(means) == 1 else (1,) if means[-1] > means[0] else (-1,)


def _grid(extremes: Array, steps: int) -> Search:
    """Return cells that each have a small share of the weight and of the squared error."""
    first = cuts(extremes[:1], extremes[1:], np.array([_PIECES_PER_STEP * _GRID]))
    cells = yield np.union1d(extremes, first)
    for _ in range(_MOST_ROUNDS):
        sizes = _sizes(cells, steps)
        chosen = np.flatnonzero(cells.can_split & (sizes > 1))
        if not len(chosen):
            break
        pieces = (_PIECES_PER_STEP * sizes[chosen]).astype(np.int64)
        cells = yield np.union1d(cells.low, cuts(cells.low[chosen], cells.high[chosen], pieces))
    if len(cells.low) <= steps:
        return cells
    sizes = _sizes(cells, steps)
    passed = np.floor(np.cumsum(sizes) - sizes)
    is_first = (np.diff(passed, prepend=-1) > 0) | (sizes > 1)
    return cells.joined(np.flatnonzero(is_first))


def _sizes(cells: Cells, steps: int) -> Floats:
    """Measure the cells in steps of the grid."""
    errors, weights = cells.errors, cells.weights
    noise = cells.squares.sum() * _ROUNDING + np.finfo(float).tiny
    shares = (weights / weights.sum() + errors / (errors.sum() + noise)) / 2
    # An uneven factor keeps round shares off the thresholds, where rounding would decide.
    return shares * (steps * 1.000_314_159)


def _could_gain(cells: Cells, firsts: Integers, chosen: Integers) -> bool:
    bins = cells.joined(firsts)
    reach = np.ptp(bins.sums / bins.weights)
    at_stake = cells.inner_errors[chosen].sum() + cells.weights[chosen].sum() * reach**2
    return bool(at_stake > _NEGLIGIBLE * bins.inner_errors.sum())


class _Table(NamedTuple):
    """All the bins that cells can form, given by the totals before each cell."""

    weights: Floats
    sums: Floats
    least_weight: float

    def rows(self, first: int, stop: int) -> tuple[Floats, Floats]:
        """Return the gains and means of the bins with these ends, by end and then by start."""
        weights, sums = (each[first:stop, None] - each[:stop] for each in (self.weights, self.sums))
        is_allowed = weights >= self.least_weight
        means = np.divide(sums, weights, out=np.zeros_like(sums), where=is_allowed)
        return np.where(is_allowed, sums * means, -np.inf), means


def _first_best(scores: Floats, tolerance: float) -> int:
    return int(np.argmax(scores >= scores.max() - tolerance))


def _free(table: _Table, most: int, tolerance: float) -> Integers:
    size = len(table.sums)
    # Layer i has the greatest gain of i + 1 bins that end at each place.
    layers = np.empty((most, size))
    for first in range(0, size, _ENDS_AT_ONCE):
        stop = min(first + _ENDS_AT_ONCE, size)
        gains, _ = table.rows(first, stop)
        layers[0, first:stop] = gains[:, 0]
        for fewer, layer in pairwise(layers):
            layer[first:stop] = (gains + fewer[:stop]).max(axis=1)
    ends = [size - 1]
    for layer in reversed(layers[: _first_best(layers[:, -1], tolerance)]):
        end = ends[-1]
        last = gains[end - first] if end >= first else table.rows(end, end + 1)[0][0]
        ends.append(_first_best(layer[: len(last)] + last, tolerance))
    return np.array([0, *ends[:0:-1]])


def _rising(gains: Floats, means: Floats, most: int, tolerance: float) -> tuple[float, Integers]:
    """Return the gain and the first cells of the best bins whose means rise."""
    size = len(gains)
    means = np.where(gains > -np.inf, means, np.inf)
    order = means.argsort(axis=1)
    # Flat places index twice as quickly as rows and columns.
    order += np.arange(size)[:, None] * size
    ranked = means.take(order)
    # For each bin, how many of the bins that end at its start have a lower mean.
    lower = np.array([row.searchsorted(own) for row, own in zip(ranked, means.T, strict=True)]).T
    lower = np.ascontiguousarray(lower + np.arange(size) * (size + 1))
    # Layer i has the greatest gain of i + 1 bins, for each end and start of the last.
    layers = [np.where(np.arange(size) == 0, gains, -np.inf)]
    best = np.full((size, size + 1), -np.inf)
    while len(layers) < most and layers[-1].max() > -np.inf:
        np.maximum.accumulate(layers[-1].take(order), axis=1, out=best[:, 1:])
        layers.append(gains + best.take(lower))
    totals = np.array([layer[-1].max() for layer in layers])
    count = _first_best(totals, tolerance)
    starts, end, above = [], size - 1, np.inf
    for layer in reversed(layers[: count + 1]):
        start = _first_best(np.where(means[end] < above, layer[end], -np.inf), tolerance)
        starts.append(start)
        end, above = start, means[end, start]
    return float(totals[count]), np.array(starts[::-1])
