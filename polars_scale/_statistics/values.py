"""A column's usable values in memory, in order within each group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_scale._stats import brackets
from polars_scale._stats.base import Probe, Rows

# Up to this many ranks, partitioning around each is faster than sorting.
_FEW_RANKS = 24


def usable_array(series: pl.Series) -> Any:
    """Return the usable values, which may be a view that must not be changed."""
    values = series.drop_nulls().to_numpy()
    if values.dtype.kind != "f":
        return values
    finite = np.isfinite(values)
    return values if finite.all() else values[finite]


def _is_usable(series: pl.Series) -> pl.Series:
    return series.is_finite().fill_null(False) if series.dtype.is_float() else series.is_not_null()


def usable_by_group(rows: Rows) -> tuple[Any, Any]:
    """Return the usable values and the group number of each."""
    series = rows.series
    assert rows.group is not None
    keep = _is_usable(series)
    groups = rows.frame.to_series(rows.group)
    return series.filter(keep).to_numpy(), groups.filter(keep).to_numpy()


class GatherProbe(Probe):
    """All usable values of a column, with their groups."""

    keeps_rows = True

    def summarise(self, rows: Rows) -> list[tuple[Any, Any]]:
        values, groups = usable_by_group(rows)
        return [(values.copy(), groups.copy())]  # a view would keep its whole batch alive

    def merge(self, first: list[Any], second: list[Any]) -> list[Any]:
        return first + second


@dataclass
class Values:
    """Values laid out group after group. They are sorted only as far as is needed."""

    _values: Any
    counts: Any

    @classmethod
    def of(cls, values: Any) -> "Values":
        return cls(values, np.array([len(values)]))

    @classmethod
    def of_stack(cls, series: pl.Series, width: int) -> "Values":
        """Take `width` columns that are laid end to end, as groups."""
        values, counts = usable_array(series), np.full(width, len(series) // width)
        if len(values) < len(series):
            counts = _is_usable(series).to_numpy().reshape(width, -1).sum(axis=1)
        return cls(values, counts)

    @classmethod
    def by_group(cls, values: Any, groups: Any, size: int) -> "Values":
        # Sorting group and row packed in one integer is several times faster than argsort.
        order = groups.astype(np.uint64) << np.uint64(32)
        order |= np.arange(len(groups), dtype=np.uint32)
        order.sort()
        order &= np.uint64(2**32 - 1)
        return cls(values[order.view(np.int64)], np.bincount(groups, minlength=size))

    def sorted_groups(self) -> list[Any]:
        ends = np.cumsum(self.counts).tolist()
        values = self._owned()
        groups = [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        for group in groups:
            group.sort()
        return groups

    def at(self, owner: Any, ranks: Any) -> Any:
        """Return the value of each rank in its group, or 0 if the group is empty."""
        if not len(self._values):
            return np.zeros(len(ranks), self._values.dtype)
        if len(self.counts) == 1 and len(ranks) <= _FEW_RANKS and len(self._values) > 5_000:
            if (found := brackets.select(self._values, ranks)) is not None:
                return found
            _place(self._owned(), sorted(set(ranks.tolist())))
        else:
            self.sorted_groups()
        starts = np.cumsum(self.counts) - self.counts
        found = self._values.take(starts[owner] + ranks, mode="clip")
        found[self.counts[owner] == 0] = 0
        return found

    def _owned(self) -> Any:
        # Not `writeable`: Polars can mark an array so while it still shares the user's memory.
        if not self._values.flags.owndata:
            self._values = self._values.copy()
        return self._values


def _place(values: Any, ranks: list[int]) -> None:
    """Move the values of these ranks to their sorted places, one at a time.

    NumPy vectorises `partition` only for a single rank.
    """
    if not ranks:
        return
    middle = len(ranks) // 2
    rank = ranks[middle]
    if rank in (0, len(values) - 1):
        extreme = values.argmax() if rank else values.argmin()
        values[[rank, extreme]] = values[[extreme, rank]]
    else:
        values.partition(rank)
    _place(values[:rank], ranks[:middle])
    _place(values[rank + 1 :], [later - rank - 1 for later in ranks[middle + 1 :]])
