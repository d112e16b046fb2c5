"""The passes shared by statistics that depend on the order of the values."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_scale._core.arrays import map_in_threads
from polars_scale._core.errors import StatisticError
from polars_scale._core.tiles import TILE_VALUES
from polars_scale._formula.operand import Field
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Aggregator, Learning, Rows, Shape, Statistic, summary_of
from polars_scale._statistics.ranks import Sample, Sampler, sample_size
from polars_scale._statistics.values import AllValues, Values, order_by_group


class OrderStatistic[Stats: Record](Statistic[Stats]):
    """A statistic that no single aggregate gives. Inline, Python finds it with `of_values`."""

    @property
    @abstractmethod
    def rank_count(self) -> int:
        """The most ranks that `stream` asks for."""

    @abstractmethod
    def of_values(self, field: Field, values: Values) -> Stats:
        """Compute from values that are in memory."""

    @abstractmethod
    def stream(self, field: Field, sample: Sample) -> Learning[Stats]:
        """Compute from further passes, as the values are too many to keep."""

    def of_rows(self, field: Field, rows: Rows) -> Stats:
        """Compute from rows in memory. A statistic that reads guides overrides this."""
        lanes, height = len(rows.columns), rows.height
        width = 1 if rows.group is not None else max(TILE_VALUES // max(height, 1), 1)

        if rows.group is not None:
            groups = rows.group.to_numpy()
            order = pl.Series(order_by_group(groups), dtype=pl.get_index_type())
            lengths = np.bincount(groups, minlength=rows.groups)

        def from_lane(first: int) -> Stats:
            columns = rows.columns[first : first + width]
            if rows.group is None:
                values = Values.of_runs(pl.concat(columns), np.full(len(columns), height))
            else:
                values = Values.of_runs(columns[0].gather(order), lengths)
            try:
                return self.of_values(field, values)
            except StatisticError as error:
                error.entry += first * rows.groups
                raise

        first, *others = map_in_threads(from_lane, range(0, lanes, width), lanes * height)
        return first.followed_by(*others)

    def takes_lanes(self, *, in_memory: bool) -> bool:
        return in_memory

    def learn(self, field: Field, shape: Shape) -> Learning[Stats]:
        if shape.in_memory:
            return (yield from summary_of(AtOnce(self.of_rows, field)))
        if shape.groups is not None:
            pieces = yield from summary_of(AllValues())
            values, groups = map(np.concatenate, zip(*pieces, strict=True))
            return self.of_values(field, Values.by_group(values, groups, shape.groups))
        sample = yield from summary_of(Sampler(sample_size(self.rank_count)))
        if sample.is_complete:
            return self.of_values(field, Values.of(sample.values))
        return (yield from self.stream(field, sample))


@dataclass(frozen=True)
class AtOnce[Stats: Record](Aggregator[Stats]):
    """The finished statistic of a frame in memory, which is a single batch."""

    of_rows: Callable[[Field, Rows], Stats]
    field: Field

    def summarise(self, rows: Rows) -> Stats:
        return self.of_rows(self.field, rows)

    def merge(self, first: Stats, second: Stats) -> Stats:
        raise AssertionError("a frame in memory is summarised once")
