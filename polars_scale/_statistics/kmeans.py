"""Bin edges of least squared error, by dynamic programming over a histogram."""

from dataclasses import dataclass

import numpy as np

from polars_scale._core.arrays import Floats, Integers, enumerate_ragged
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import known
from polars_scale._formula.operand import Field
from polars_scale._statistics.base import Count
from polars_scale._statistics.histogram import Histogram, HistogramStatistic
from polars_scale._statistics.quantiles import Edges, EdgeStatistic

# Bounds the table of best splits when many groups are solved together.
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class KMeansEdges(EdgeStatistic, HistogramStatistic[Edges]):
    """The extremes, and the midpoints between the centres of `bins` clusters."""

    def solve(
        self,
        field: Field,
        histograms: list[Histogram],
        count: Count,
        low: ExactValue,
        high: ExactValue,
    ) -> Edges:
        sizes = self.list_sizes(count.array)
        owner, _ = enumerate_ragged(sizes)
        edges = np.concatenate(_edges(histograms, self.bins))
        points = ExactValue.of(edges)
        if low.is_whole:
            origins = ExactValue.of(np.array([histogram.origin for histogram in histograms]))
            points = low[owner] + known((edges + (origins - low).array[owner]).clip(0))
        return Edges(count, low, high, KnownBreakpoints.of_sizes(points, sizes))


def _edges(histograms: list[Histogram], bins: int) -> list[Floats]:
    crowded = [histogram for histogram in histograms if len(histogram.means) > bins]
    step = max(1, _CELLS_AT_ONCE // (bins * max((len(h.means) for h in crowded), default=1)))
    splits = (
        starts
        for i in range(0, len(crowded), step)
        for starts in _best_splits(crowded[i : i + step], bins)
    )
    edges = []
    for _, counts, centres, _ in histograms:
        if len(centres) > bins:
            starts = next(splits)
            firsts = np.repeat(centres[starts], np.diff(starts, append=len(centres)))
            pulls = np.add.reduceat(counts * (centres - firsts), starts)
            centres = centres[starts] + pulls / np.add.reduceat(counts, starts)
        between = centres[:-1] + np.diff(centres) / 2 if len(centres) > 1 else centres
        # With fewer values than bins, the spare bins stay empty below the top one.
        edges.append(between.take(np.arange(bins - 1), mode="clip"))
    return edges


def _running_sums(histogram: Histogram) -> Floats:
    """Sum weights, first and second moments outward from the median.

    An outlier then spoils the precision only of clusters that contain it.
    """
    counts, means = histogram.counts, histogram.means
    middle = np.searchsorted(np.cumsum(counts), counts.sum() / 2)
    scaled = (means - means[middle]) / (means[-1] - means[0])
    terms = np.stack([counts, counts * scaled, counts * scaled**2])
    before = -np.cumsum(terms[:, :middle][:, ::-1], axis=1)[:, ::-1]
    return np.hstack([before, np.zeros((3, 1)), np.cumsum(terms[:, middle:], axis=1)])


def _best_splits(histograms: list[Histogram], bins: int) -> Integers:
    """Return the first cell of each cluster, for each histogram."""
    weights, sums, squares = np.hstack([_running_sums(histogram) for histogram in histograms])
    sizes = np.array([len(histogram.means) for histogram in histograms])
    lasts = np.cumsum(sizes + 1) - 1
    firsts = lasts - sizes

    def error(start: Integers, end: Integers) -> Floats:
        total = sums[end] - sums[start]
        spread = squares[end] - squares[start] - total * total / (weights[end] - weights[start])
        return spread * (end - start > 1)

    least = np.full(len(weights), np.inf)
    least[firsts] = 0
    splits = []
    for cluster in range(1, bins + 1):
        # The best last split only moves right as the end does: settle the middle end of
        # each range, and search the two halves on their own sides of its split.
        best, split = np.full(len(weights), np.inf), np.zeros(len(weights), np.int64)
        low_end = lasts if cluster == bins else firsts + cluster
        ranges = np.stack([low_end, lasts, firsts + cluster - 1, lasts if cluster > 1 else firsts])
        while ranges.size:
            low_end, high_end, low_start, high_start = ranges
            end = (low_end + high_end) // 2
            choices = np.minimum(high_start, end - 1) - low_start + 1
            owner, step = enumerate_ragged(choices)
            start, heads = low_start[owner] + step, np.cumsum(choices) - choices
            errors = least[start] + error(start, end[owner])
            best[end] = np.minimum.reduceat(errors, heads)
            tied = np.where(errors == best[end][owner], start, len(weights))
            split[end] = np.minimum.reduceat(tied, heads)
            left = [low_end, end - 1, low_start, split[end]]
            right = [end + 1, high_end, split[end], high_start]
            ranges = np.hstack([left, right])
            ranges = ranges[:, ranges[0] <= ranges[1]]
        least = best
        splits.append(split)
    starts = [lasts]
    for split in reversed(splits):
        starts.append(split[starts[-1]])
    return (np.array(starts[:0:-1]) - firsts).T
