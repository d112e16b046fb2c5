"""Probes that are Polars aggregations, run for many columns in one query."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core.column import is_finite
from polars_scale._core.engine import collect
from polars_scale._stats.base import Probe, Rows, Stats


@dataclass(frozen=True)
class Block:
    """Columns of one batch that share their dtype and groups."""

    rows: Rows
    dtype: pl.DataType

    @property
    def values(self) -> pl.Expr:
        return pl.nth(self.rows.columns)

    def finite(self) -> "Block":
        """Make NaN and infinities null."""
        if not self.dtype.is_float():
            return self
        masked = pl.when(is_finite(self.values)).then(self.values)
        frame = collect(self.rows.frame.lazy().with_columns(masked), self.rows.frame.height)
        return Block(replace(self.rows, frame=frame), self.dtype)

    def only(self, chosen: Any) -> "Block":
        columns = tuple(np.array(self.rows.columns)[chosen].tolist())
        return Block(replace(self.rows, columns=columns), self.dtype)

    def aggregate(self, **aggregations: pl.Expr) -> dict[str, Any]:
        """Return an array of columns by groups for each aggregation, with 0 for null."""
        rows, width = self.rows, len(self.rows.columns)
        exprs = [expr.name.prefix(f"__{name}:") for name, expr in aggregations.items()]
        if rows.group is None:
            cells = iter(rows.frame.select(exprs).row(0))
            return {name: self._scalars(name, cells, width) for name in aggregations}
        query = rows.frame.lazy().group_by(rows.frame.columns[rows.group]).agg(exprs)
        groups, *results = collect(query, rows.frame.height).get_columns()
        tables = {}
        for i, name in enumerate(aggregations):
            found = np.array([s.fill_null(0).to_numpy() for s in results[i * width :][:width]])
            tables[name] = np.zeros((width, rows.groups), found.dtype)
            tables[name][:, groups.to_numpy()] = found
        return tables

    def _scalars(self, name: str, cells: Iterator[Any], width: int) -> Any:
        dtype = str(self.dtype).lower() if name in ("min", "max") else float
        return np.array([next(cells) or 0 for _ in range(width)], dtype)[:, None]


class AggregateProbe(Probe):
    @classmethod
    @abstractmethod
    def summarise_block(cls, block: Block) -> list[Stats]:
        """Return the summary of each column."""

    def summarise(self, rows: Rows) -> Stats:
        return self.summarise_block(Block(rows, rows.series.dtype))[0]

    @classmethod
    def summarise_all(cls, jobs: list[tuple[Any, Rows]]) -> list[Any]:
        shared = jobs[0][1]
        dtypes = shared.frame.dtypes
        by_dtype: dict[pl.DataType, list[int]] = defaultdict(list)
        for column in dict.fromkeys(rows.columns[0] for _, rows in jobs):
            by_dtype[dtypes[column]].append(column)
        summaries: dict[int, Stats] = {}
        for dtype, columns in by_dtype.items():
            block = Block(replace(shared, columns=tuple(columns)), dtype)
            summaries.update(zip(columns, cls.summarise_block(block), strict=True))
        return [summaries[rows.columns[0]] for _, rows in jobs]


def redo(tables: dict[str, Any], chosen: Any, again: dict[str, Any]) -> None:
    """Overwrite the chosen columns' results."""
    for name, table in again.items():
        tables[name][chosen] = table
