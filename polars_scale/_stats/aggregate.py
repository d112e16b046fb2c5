"""Probes that are Polars aggregations, run for many columns in one query."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core.column import finite_or_null
from polars_scale._core.engine import MANY_ROWS, collect
from polars_scale._stats.base import Probe, Rows, Stats, numpy_dtype, take

# Up to here, filtering for each group and summing with SIMD beats one `group_by`.
_FEW_GROUPS = 6


class Block(ABC):
    """Columns that share their dtype and groups."""

    dtype: pl.DataType

    @property
    @abstractmethod
    def values(self) -> pl.Expr:
        """Each of the columns, for `aggregate`."""

    @abstractmethod
    def finite(self) -> "Block":
        """Make NaN and infinities null."""

    @abstractmethod
    def only(self, chosen: Any) -> "Block": ...

    @abstractmethod
    def aggregate(self, **aggregations: pl.Expr) -> dict[str, Any]:
        """Return an array of columns by groups for `count` and each aggregation. Null is 0."""


@dataclass(frozen=True)
class _StackedBlock(Block):
    """Columns as the rows of an Array, so that one expression aggregates them all."""

    arrays: pl.DataFrame
    dtype: pl.DataType
    height: int
    has_nulls: bool

    @property
    def values(self) -> pl.Expr:
        return pl.element()

    def finite(self) -> Block:
        if not self.dtype.is_float():
            return self
        masked = pl.first().arr.eval(finite_or_null(self.values))
        return replace(self, arrays=collect(self.arrays.lazy().select(masked), 0), has_nulls=True)

    def only(self, chosen: Any) -> Block:
        return replace(self, arrays=self.arrays.filter(chosen))

    def aggregate(self, **aggregations: pl.Expr) -> dict[str, Any]:
        if self.has_nulls:
            aggregations["count"] = self.values.count()
        exprs = [pl.first().arr.agg(expr).alias(name) for name, expr in aggregations.items()]
        found = collect(self.arrays.lazy().select(exprs), 0)
        tables = {series.name: _as_array(series)[:, None].copy() for series in found}
        return {"count": np.full((found.height, 1), self.height), **tables}


@dataclass(frozen=True)
class _FrameBlock(Block):
    rows: Rows
    dtype: pl.DataType

    @property
    def values(self) -> pl.Expr:
        return pl.nth(self.rows.columns)

    def finite(self) -> Block:
        if not self.dtype.is_float():
            return self
        masked = finite_or_null(self.values)
        frame = collect(self.rows.frame.lazy().with_columns(masked), self.rows.frame.height)
        return _FrameBlock(replace(self.rows, frame=frame), self.dtype)

    def only(self, chosen: Any) -> Block:
        columns = tuple(np.array(self.rows.columns)[chosen].tolist())
        return _FrameBlock(replace(self.rows, columns=columns), self.dtype)

    def aggregate(self, **aggregations: pl.Expr) -> dict[str, Any]:
        rows, width = self.rows, len(self.rows.columns)
        nulls = np.array(rows.frame.null_count().row(0))[list(rows.columns)]
        if rows.group is not None and nulls.any():
            aggregations["count"] = self.values.count()
        exprs = [expr.name.prefix(f"__{name}:") for name, expr in aggregations.items()]
        if rows.group is None:
            cells = iter(rows.frame.select(exprs).row(0))
            tables = {name: self._scalars(name, cells, width) for name in aggregations}
            return {"count": rows.frame.height - nulls[:, None], **tables}
        groups, sizes, *results = self._by_group([pl.len(), *exprs]).get_columns()
        columns = {name: results[i * width :][:width] for i, name in enumerate(aggregations)}
        tables = {}
        for name, series in {"count": [sizes] * width, **columns}.items():
            found = np.array([_as_array(each) for each in series])
            tables[name] = np.zeros((width, rows.groups), found.dtype)
            tables[name][:, groups.to_numpy()] = found
        return tables

    def _by_group(self, exprs: list[pl.Expr]) -> pl.DataFrame:
        rows = self.rows
        assert rows.group is not None
        frame, group = rows.frame.lazy(), pl.nth(rows.group)
        if rows.groups > _FEW_GROUPS or rows.frame.height < 2 * MANY_ROWS:
            return collect(frame.group_by(group).agg(exprs), rows.frame.height)
        each = (frame.filter(group == i).select(pl.lit(i), *exprs) for i in range(rows.groups))
        return pl.concat(pl.collect_all(each))

    def _scalars(self, name: str, cells: Iterator[Any], width: int) -> Any:
        dtype = numpy_dtype(self.dtype) if name in ("min", "max") else float
        return np.array([next(cells) or 0 for _ in range(width)], dtype)[:, None]


def _as_array(series: pl.Series) -> Any:
    return (series.fill_null(0) if series.has_nulls() else series).to_numpy()


class AggregateProbe(Probe):
    @classmethod
    @abstractmethod
    def summarise_block(cls, block: Block) -> Stats:
        """Return arrays of columns by groups."""

    def summarise(self, rows: Rows) -> Stats:
        return take(self.summarise_block(_FrameBlock(rows, rows.series.dtype)), 0)

    def summarise_stack(self, values: pl.Series, width: int) -> Stats:
        height = len(values) // width
        arrays = values.reshape((width, height)).to_frame()
        block = _StackedBlock(arrays, values.dtype, height, values.has_nulls())
        return take(self.summarise_block(block), np.s_[:, 0])

    @classmethod
    def summarise_all(cls, jobs: list[tuple[Any, Rows]]) -> list[Any]:
        shared = jobs[0][1]
        dtypes = shared.frame.dtypes
        by_dtype: dict[pl.DataType, list[int]] = defaultdict(list)
        for column in dict.fromkeys(rows.columns[0] for _, rows in jobs):
            by_dtype[dtypes[column]].append(column)
        summaries: dict[int, Stats] = {}
        for dtype, columns in by_dtype.items():
            found = cls.summarise_block(_FrameBlock(replace(shared, columns=tuple(columns)), dtype))
            summaries.update((column, take(found, i)) for i, column in enumerate(columns))
        return [summaries[rows.columns[0]] for _, rows in jobs]


def redo(tables: dict[str, Any], chosen: Any, again: dict[str, Any]) -> None:
    """Overwrite the chosen columns' results."""
    for name, table in again.items():
        tables[name][chosen] = table
