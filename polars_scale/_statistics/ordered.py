"""The passes shared by statistics that depend on the order of the values."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core.column import Field
from polars_scale._stats.base import Learning, Probe, Rows, Source, Statistic, Stats
from polars_scale._stats.ranks import Sample, SampleProbe, sample_size
from polars_scale._stats.values import GatherProbe, Values, usable_array, usable_by_group


class OrderStatistic(Statistic):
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

    def learn(self, field: Field, source: Source) -> Learning[Stats]:
        if source.in_memory:
            stats: Stats = yield _AtOnceProbe(self, field)
            return stats
        if source.groups is not None:
            values, groups = map(np.concatenate, zip(*(yield GatherProbe()), strict=True))
            return self.of_values(field, Values.by_group(values, groups, source.groups))
        sample = yield SampleProbe(sample_size(self.rank_count))
        if sample.is_complete:
            return self.of_values(field, Values.of(sample.values))
        return (yield from self.stream(field, sample))


@dataclass(frozen=True)
class _AtOnceProbe(Probe):
    """The finished statistic of a frame in memory, which is a single batch."""

    statistic: OrderStatistic
    field: Field

    def summarise(self, rows: Rows) -> Stats:
        if rows.group is None:
            values = Values.of(usable_array(rows.series))
        else:
            values = Values.by_group(*usable_by_group(rows), rows.groups)
        return self.statistic.of_values(self.field, values)

    def summarise_stack(self, values: pl.Series, width: int) -> Stats:
        return self.statistic.of_values(self.field, Values.of_stack(values, width))

    def merge(self, first: Any, second: Any) -> Any:
        raise AssertionError("a frame in memory is summarised once")
