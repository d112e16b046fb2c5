"""Cutting alike columns, or an Array's positions, into 2-D arrays that fit in the cache."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Flags

# Smaller tiles leave threads waiting for the GIL, and larger ones fall out of the cache.
TILE_VALUES = 393_216


class Tile(NamedTuple):
    """Several whole short columns, or a stretch of a long one or of an Array."""

    lanes: slice
    rows: slice
    is_array: bool = False

    def series(self, columns: Sequence[pl.Series]) -> pl.Series:
        """Return the tile's values in one run, without a name that could pass for a pattern."""
        chosen = columns if self.is_array else columns[self.lanes]
        if len(chosen) > 1:
            return pl.concat(chosen, rechunk=False).alias("")
        series = chosen[0].slice(self.rows.start, self.rows.stop - self.rows.start).alias("")
        if not self.is_array:
            return series
        if series.has_nulls():
            series = series.fill_null(pl.lit([None] * self.lanes.stop, series.dtype))
        return series.reshape((-1,))

    def read(self, columns: Sequence[pl.Series]) -> tuple[Array, Flags | None]:
        """Return a row for each lane, and where it is null. Only several columns are a copy."""
        series = self.series(columns)
        if not series.has_nulls():
            return self._shaped(series), None
        # `to_numpy` is ten times slower with nulls, and turns integers with them into floats.
        nulls, stand_in = series.is_null(), math.nan if series.dtype.is_float() else 0
        filled = series.zip_with(~nulls, pl.Series([stand_in]).cast(series.dtype))
        return self._shaped(filled), self._shaped(nulls)

    def _shaped(self, series: pl.Series) -> Array:
        shape = self.lanes.stop - self.lanes.start, self.rows.stop - self.rows.start
        return series.to_numpy().reshape(shape, order="F" if self.is_array else "C")


def tiles(columns: Sequence[pl.Series]) -> list[Tile]:
    """Cut up alike columns, or the only one if that is an Array."""
    height, positions = len(columns[0]), dtypes.width(columns[0].dtype)
    lanes, step = (
        positions or len(columns),
        max(TILE_VALUES // (positions or 1), 1),
    )
    width = positions or max(TILE_VALUES // max(height, 1), 1)
    return [
        Tile(
            slice(lane, min(lane + width, lanes)),
            slice(row, min(row + step, height)),
            positions > 0,
        )
        for lane in range(0, lanes, width)
        for row in range(0, height, step)
    ]


def size(columns: Sequence[pl.Series]) -> int:
    """Count the values in alike columns, or in an Array."""
    return len(columns[0]) * (dtypes.width(columns[0].dtype) or len(columns))
