"""A column's usable values in memory, in order within each group."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_scale._core.arrays import Array, Integers
from polars_scale._statistics import brackets
from polars_scale._statistics.base import Aggregator, Rows

# Up to this many ranks, partitioning around each is faster than sorting.
_FEW_RANKS = 24


def usable_array(series: pl.Series) -> Array:
    """Return the usable values, which may be a view that must not be changed."""
    values = series.drop_nulls().to_numpy()
    if values.dtype.kind != "f":
        return values
    finite = np.isfinite(values)
    return values if finite.all() else values[finite]


def _is_usable(series: pl.Series) -> pl.Series:
    return series.is_finite().fill_null(False) if series.dtype.is_float() else series.is_not_null()


def usable_runs(series: pl.Series, lengths: Integers) -> tuple[Array, Integers]:
    """Return the usable values of runs of these lengths, and how many each run keeps."""
    values = usable_array(series)
    if len(lengths) == 1:
        return values, np.array([len(values)])
    if len(values) < len(series):
        passed = np.concatenate([[0], np.cumsum(_is_usable(series).to_numpy())])
        lengths = np.diff(passed[np.cumsum(lengths)], prepend=0)
    return values, lengths


def usable_by_group(series: pl.Series, group: pl.Series) -> tuple[Array, Array]:
    """Return the usable values and the group number of each."""
    keep = _is_usable(series)
    return series.filter(keep).to_numpy(), group.filter(keep).to_numpy()


def order_by_group(groups: Array) -> Integers:
    """Return the rows group after group, and within each in the order that they have."""
    # Sorting group and row packed in one integer is several times faster than argsort.
    order = groups.astype(np.uint64) << np.uint64(32)
    order |= np.arange(len(groups), dtype=np.uint32)
    order.sort()
    order &= np.uint64(2**32 - 1)
    return order.view(np.int64)


class AllValues(Aggregator[list[tuple[Array, Array]]]):
    """All usable values of a column, with their groups."""

    keeps_rows = True

    def summarise(self, rows: Rows) -> list[tuple[Array, Array]]:
        assert rows.group is not None
        values, groups = usable_by_group(rows.series, rows.group)
        # A view would keep its whole batch alive.
        return [(values.copy(), groups.copy())]

    def merge(
        self, first: list[tuple[Array, Array]], second: list[tuple[Array, Array]]
    ) -> list[tuple[Array, Array]]:
        return first + second


@dataclass
class Values:
    """Values laid out group after group. They are sorted only as far as is needed."""

    _values: Array
    counts: Integers

    @classmethod
    def of(cls, values: Array) -> Values:
        return cls(values, np.array([len(values)]))

    @classmethod
    def of_runs(cls, series: pl.Series, lengths: Integers) -> Values:
        """Take groups that already follow each other, and drop what is not usable."""
        return cls(*usable_runs(series, lengths))

    @classmethod
    def by_group(cls, values: Array, groups: Array, size: int) -> Values:
        return cls(values[order_by_group(groups)], np.bincount(groups, minlength=size))

    def sorted_groups(self) -> list[Array]:
        self._sort()
        ends = np.cumsum(self.counts).tolist()
        return [self._values[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def at(self, owner: Integers, ranks: Integers) -> Array:
        """Return the value of each rank in its group, or 0 if the group is empty."""
        values = self._values
        if not len(values):
            return np.zeros(len(ranks), values.dtype)
        if len(self.counts) == 1 and len(ranks) <= _FEW_RANKS and len(values) > 5_000:
            is_inner = (ranks > 0) & (ranks < len(values) - 1)
            if (inner := brackets.select(values, ranks[is_inner])) is not None:
                found = np.zeros(len(ranks), values.dtype)
                if not is_inner.all():
                    found = np.where(ranks == 0, values.min(), values.max())
                found[is_inner] = inner
                return found
            _place(self._owned(), sorted(set(ranks.tolist())))
        else:
            self._sort()
        starts = np.cumsum(self.counts) - self.counts
        found = self._values.take(starts[owner] + ranks, mode="clip")
        found[self.counts[owner] == 0] = 0
        return found

    def _sort(self) -> None:
        values, counts = self._owned(), self.counts
        if len(values) and (counts == counts[0]).all():
            values.reshape(len(counts), -1).sort()
            return
        ends = np.cumsum(counts)
        for start, end in zip((ends - counts).tolist(), ends.tolist(), strict=True):
            values[start:end].sort()

    def _owned(self) -> Array:
        # Not `writeable`: Polars can mark an array so while it still shares the user's memory.
        if not self._values.flags.owndata:
            self._values = self._values.copy()
        return self._values


def _place(values: Array, ranks: list[int]) -> None:
    """Move the values of these ranks to their sorted places, one at a time.

    NumPy vectorises `partition` only for a single rank.
    """
    if not ranks:
        return
    middle = len(ranks) // 2
    rank = ranks[middle]
    if rank in (0, len(values) - 1):
        extreme = int(values.argmax() if rank else values.argmin())
        values[[rank, extreme]] = values[[extreme, rank]]
    else:
        values.partition(rank)
    _place(values[:rank], ranks[:middle])
    _place(values[rank + 1 :], [later - rank - 1 for later in ranks[middle + 1 :]])
