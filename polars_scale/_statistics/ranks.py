"""The exact values at given ranks, in bounded memory.

Passes alternate. One samples the values that are still candidates; the next counts
exactly how many values lie below each sampled one. That settles the ranks that fall
on a sampled value, and leaves the others in far smaller intervals. Once the
candidates fit the budget they are all kept. The samples steer the search, but cannot
change its result.
"""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from polars_scale._core.arrays import Array, Integers
from polars_scale._statistics.base import Aggregator, Learning, Rows, summary_of
from polars_scale._statistics.values import usable_array

CHANGED_SOURCE = (
    "the source gave different rows on two reads; fitting reads it more than once, "
    "so collect or sink a query that samples or changes first"
)


@dataclass(frozen=True)
class Sample:
    """About one in `stride` of `count` values, and their extremes."""

    count: int
    values: Array
    extremes: Array
    capacity: int
    stride: float = 1

    @property
    def is_complete(self) -> bool:
        return self.stride == 1

    def thinned(self, stride: float) -> Sample:
        if stride <= self.stride:
            return self
        # One value from a random place in each stretch, so that no period can bias it.
        random = np.random.default_rng(zlib.crc32(self.values[:64].tobytes()))
        step = stride / self.stride
        stretches = int(len(self.values) / step) + 1
        picks = ((np.arange(stretches) + random.random(stretches)) * step).astype(np.int64)
        return replace(self, values=self.values[picks[picks < len(self.values)]], stride=stride)


def sample_of(items: Array, values: Array, rows: Rows, size: int) -> Sample:
    """Keep a batch's items, one for each value, or about `size` if they pass the budget."""
    sample = Sample(len(items), items, extremes_of(values), max(rows.capacity, size))
    # Each part stays within its share, so that little crosses the network.
    if sample.count > max(rows.capacity // rows.parts, size):
        return sample.thinned(sample.count / size)
    return replace(sample, values=items.copy())  # a view would keep its batch alive


@dataclass(frozen=True, eq=False)
class Sampler(Aggregator[Sample]):
    """All the values in some open intervals if they fit the budget, else about `size`."""

    size: int
    intervals: tuple[Array, Array] | None = None

    @property
    def footprint(self) -> int:
        return 2 * self.size

    def summarise(self, rows: Rows) -> Sample:
        values = usable_array(rows.series)
        if self.intervals is not None:
            values = np.sort(values)
            starts = np.searchsorted(values, self.intervals[0], "right")
            ends = np.searchsorted(values, self.intervals[1], "left")
            values = np.concatenate([values[a:b] for a, b in zip(starts, ends, strict=True)])
        return sample_of(values, values, rows, self.size)

    def merge(self, first: Sample, second: Sample) -> Sample:
        count = first.count + second.count
        stride = max(first.stride, second.stride)
        if count / stride > (2 * self.size if stride > 1 else first.capacity):
            stride = count / self.size
        values = np.concatenate([first.thinned(stride).values, second.thinned(stride).values])
        extremes = extremes_of(np.concatenate([first.extremes, second.extremes]))
        return Sample(count, values, extremes, first.capacity, stride)


@dataclass(frozen=True, eq=False)
class RankCounts(Aggregator[Array]):
    """How many values lie below each pivot, and how many at or below it."""

    pivots: Array

    @property
    def footprint(self) -> int:
        return 3 * len(self.pivots)

    def summarise(self, rows: Rows) -> Array:
        values = np.sort(usable_array(rows.series))
        counts = np.stack([values.searchsorted(self.pivots, side) for side in ("left", "right")])
        return _compact(counts)

    def merge(self, first: Array, second: Array) -> Array:
        return _compact(np.add(first, second, dtype=np.int64))


def _compact(counts: Array) -> Array:
    """Halve what a part sends back, unless it has billions of values."""
    return counts.astype(np.int32) if counts[-1, -1] < 2**31 else counts


def sample_size(ranks: int) -> int:
    """Return a size at which each round leaves a small share of the candidates."""
    return max(4096, 32 * ranks)


def values_at(first: Sample, ranks: Integers) -> Learning[Array]:
    """Find the value at each rank, given a first sample of all the values."""
    size = sample_size(len(ranks))
    found = np.zeros(len(ranks), first.values.dtype)
    pending = np.arange(len(ranks))
    sample, bounds = first, first.extremes
    while True:
        pivots = np.unique(np.concatenate([bounds, sample.values, sample.extremes]))
        below, through = yield from summary_of(RankCounts(pivots))
        if below[0] > ranks[pending].min() or through[-1] <= ranks[pending].max():
            raise ValueError(CHANGED_SOURCE)
        above = np.searchsorted(through, ranks[pending], "right")
        settled = below[above] <= ranks[pending]
        found[pending[settled]] = pivots[above[settled]]
        pending, above = pending[~settled], above[~settled]
        if not len(pending):
            return found
        gaps = np.unique(above)
        bounds = np.concatenate([pivots[gaps - 1], pivots[gaps]])
        sample = yield from summary_of(Sampler(size, (pivots[gaps - 1], pivots[gaps])))
        if sample.count != np.sum(below[gaps] - through[gaps - 1]):
            raise ValueError(CHANGED_SOURCE)
        if sample.is_complete:
            candidates = np.sort(sample.values)
            starts = np.searchsorted(candidates, pivots[above - 1], "right")
            found[pending] = candidates[starts + ranks[pending] - through[above - 1]]
            return found


def extremes_of(values: Array) -> Array:
    return np.array([values.min(), values.max()]) if len(values) else values[:0].copy()
