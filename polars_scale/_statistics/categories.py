"""The distinct values of a column, and the distinct keys of groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core.column import Field, Operand
from polars_scale._core.engine import collect
from polars_scale._core.limits import check_column_count
from polars_scale._stats.base import Kind, Learning, Mergeable, Probe, Rows, Source, Stats


class DistinctProbe(Probe):
    """The distinct rows of some columns, named by position."""

    def wants_raw(self, column: int) -> bool:
        return True

    def summarise(self, rows: Rows) -> pl.DataFrame:
        keys = (pl.nth(column).alias(str(i)) for i, column in enumerate(rows.columns))
        return collect(rows.frame.lazy().select(keys).unique(), rows.frame.height)

    def merge(self, first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
        return pl.concat([first, second]).unique()


@dataclass(frozen=True)
class _CategoriesProbe(DistinctProbe):
    name: str

    def summarise(self, rows: Rows) -> pl.DataFrame:
        return self._within_limit(super().summarise(rows).drop_nulls().drop_nans())

    def merge(self, first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
        return self._within_limit(super().merge(first, second))

    def _within_limit(self, found: pl.DataFrame) -> pl.DataFrame:
        check_column_count(found.height, f"onehot of column {self.name!r}", at_least=True)
        return found


@dataclass(frozen=True)
class Categories(Mergeable):
    """The sorted categories of all rows. They fix the columns, so groups share them."""

    @property
    def layout(self) -> dict[str, Kind]:
        return {"categories": "labels"}

    def inline(self, x: Operand) -> Stats:
        name = x.field.name
        raise TypeError(
            f"onehot cannot learn the categories of column {name!r} ({x.dtype}) inline, as they "
            f"decide the output columns; pass `categories`, cast it to an Enum, or use "
            f"ps.fit(frame, pl.col({name!r}).scale.onehot())"
        )

    def learn(self, field: Field, source: Source) -> Learning[Stats]:
        found = yield _CategoriesProbe(field.name)
        return {"categories": found.to_series().sort()}

    def known(self, stats: Stats) -> Any:
        return np.ones(1, bool)

    def combine(self, field: Field, old: Stats, new: Stats) -> Stats:
        frames = (stats["categories"].to_frame("0") for stats in (old, new))
        return {"categories": _CategoriesProbe(field.name).merge(*frames).to_series().sort()}
