"""A fine weighted histogram, for statistics that are found by optimisation.

Its cells depend only on exact quantiles, so that any split of the rows gives the same
ones. They are narrow by count, by width, near the median and near zero all at once:
an outlier cannot push the other values into a single cell.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polars_scale._core.arrays import Array, Floats, Integers
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import known
from polars_scale._formula.operand import Field
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Aggregator, Count, Learning, Rows, summary_of
from polars_scale._statistics.ordered import OrderStatistic
from polars_scale._statistics.ranks import Sample, values_at
from polars_scale._statistics.values import Values, usable_array

type _Number = np.float64 | np.int64 | np.uint64

_QUANTILES = 2049
_GRID = 1024
# Up to this many values, each is a cell of its own.
_FEW_VALUES = 4096


class Histogram(NamedTuple):
    """The count, mean and deviation of each occupied cell, measured from `origin`."""

    origin: _Number
    counts: Floats
    means: Floats
    deviations: Floats


def _origin(low: _Number, high: _Number) -> _Number:
    """Measure 64-bit integers from their minimum when that keeps all their digits."""
    is_close = low.dtype.kind != "f" and int(high) - int(low) < 2**53
    return low if is_close else low.dtype.type(0)


def _measure(values: Array, origin: _Number) -> Floats:
    return (values - origin if origin else values).astype(float, copy=False)


def _quantile_ranks(count: int) -> Integers:
    return np.arange(_QUANTILES) * (count - 1) // (_QUANTILES - 1)


@dataclass(frozen=True, eq=False)
class CellSums(Aggregator[Floats]):
    """Each cell's count, and sums of offsets into it and their squares, in cell widths."""

    origin: _Number
    starts: Floats

    @classmethod
    def around(cls, quantiles: Array) -> CellSums:
        origin = _origin(quantiles[0], quantiles[-1])
        marks = _measure(quantiles, origin)
        low, median, high = marks[0], marks[len(marks) // 2], marks[-1]
        halvings = (high - low) * np.exp2(-np.arange(_GRID) / 16)
        grids = [marks, np.linspace(low, high, _GRID), median - halvings, median + halvings]
        sizes = np.abs(marks[marks != 0] + float(origin))
        sizes = sizes[sizes > 0]
        if len(sizes):
            ratios = np.exp(np.linspace(np.log(sizes.min()), np.log(sizes.max()), _GRID))
            grids += [ratios - float(origin), -ratios - float(origin)]
        return cls(origin, np.unique(np.concatenate(grids).clip(low, high)))

    def summarise(self, rows: Rows) -> Floats:
        return self.of_sorted(np.sort(usable_array(rows.series)))

    def of_sorted(self, values: Array) -> Floats:
        values = _measure(values, self.origin)
        firsts = np.searchsorted(values, self.starts)
        sums = np.zeros((3, len(firsts)))
        sums[0] = counts = np.diff(firsts, append=len(values))
        filled = counts > 0
        offsets = np.repeat(self.starts, counts)
        np.subtract(values[firsts[0] :], offsets, out=offsets)
        offsets /= np.repeat(self._widths, counts)
        sums[1, filled] = np.add.reduceat(offsets, firsts[filled] - firsts[0])
        sums[2, filled] = np.add.reduceat(
            np.square(offsets, out=offsets), firsts[filled] - firsts[0]
        )
        return sums

    def merge(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def histogram(self, sums: Floats) -> Histogram:
        filled = sums[0] > 0
        counts, widths = sums[0, filled], self._widths[filled]
        means, squares = sums[1:, filled] / counts
        deviations = np.sqrt((squares - means**2).clip(0))
        return Histogram(
            self.origin, counts, self.starts[filled] + means * widths, deviations * widths
        )

    @property
    def _widths(self) -> Floats:
        return np.append(np.diff(self.starts), 1.0)


def _histogram_of(values: Array) -> Histogram:
    if len(values) > _FEW_VALUES:
        cells = CellSums.around(values[_quantile_ranks(len(values))])
        return cells.histogram(cells.of_sorted(values))
    if not len(values):
        values = np.zeros(1, values.dtype)
    origin = _origin(values[0], values[-1])
    means, counts = np.unique(_measure(values, origin), return_counts=True)
    return Histogram(origin, counts.astype(float), means, np.zeros(len(means)))


class HistogramStatistic[Stats: Record](OrderStatistic[Stats]):
    """A statistic that is solved on each group's histogram."""

    @abstractmethod
    def solve(
        self,
        field: Field,
        histograms: list[Histogram],
        count: Count,
        low: ExactValue,
        high: ExactValue,
    ) -> Stats: ...

    @property
    def rank_count(self) -> int:
        return _QUANTILES

    def of_values(self, field: Field, values: Values) -> Stats:
        groups = values.sorted_groups()
        blank = np.zeros(2, groups[0].dtype)
        ends = np.array([group[[0, -1]] if len(group) else blank for group in groups])
        extent = _extent(field, values.counts, ends)
        return self.solve(field, [_histogram_of(group) for group in groups], *extent)

    def stream(self, field: Field, sample: Sample) -> Learning[Stats]:
        extent = _extent(field, np.array([sample.count]), sample.extremes[None])
        cells = CellSums.around((yield from values_at(sample, _quantile_ranks(sample.count))))
        return self.solve(field, [cells.histogram((yield from summary_of(cells)))], *extent)


def _extent(field: Field, counts: Integers, ends: Array) -> tuple[Count, ExactValue, ExactValue]:
    low, high = ExactValue.of(ends[:, 0]), ExactValue.of(ends[:, 1])
    field.distance(low, high)
    return Count(known(counts)), low, high
