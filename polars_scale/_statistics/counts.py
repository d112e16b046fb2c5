"""How often each combination of values occurs."""

from dataclasses import dataclass

import polars as pl

from polars_scale._engines.polars.collect import collect
from polars_scale._statistics.base import Aggregator, Rows

FEW_VALUES = 20
"""A numeric column with no more values than this can be taken as categories."""


@dataclass(frozen=True)
class ValueCounts(Aggregator[pl.DataFrame | None]):
    """Columns "0", "1", … and "count", without missing values. None past `most` rows."""

    most: int

    def wants_raw(self, column: int) -> bool:
        return True

    def summarise(self, rows: Rows) -> pl.DataFrame | None:
        def count(frame: pl.DataFrame) -> pl.DataFrame | None:
            query = frame.lazy().group_by(frame.columns).agg(count=pl.len().cast(pl.Int64))
            return self._if_few(collect(query, frame.height).drop_nulls().drop_nans())

        # A continuous column shows itself in its first rows, which saves hashing them all.
        head = 4 * self.most
        if rows.height > 10 * head and count(rows.frame.head(head)) is None:
            return None
        return count(rows.frame)

    def merge(self, first: pl.DataFrame | None, second: pl.DataFrame | None) -> pl.DataFrame | None:
        if first is None or second is None:
            return None
        return self._if_few(pl.concat([first, second]).group_by(pl.exclude("count")).sum())

    def _if_few(self, counts: pl.DataFrame) -> pl.DataFrame | None:
        return counts if counts.height <= self.most else None
