"""Cutting alike columns into 2-D arrays that fit in a core's cache."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_scale._core.arrays import Array, Flags

TILE_VALUES = 131_072


class Tile(NamedTuple):
    """Several whole short columns, or a stretch of one long one."""

    lanes: slice
    rows: slice

    def series(self, columns: Sequence[pl.Series]) -> pl.Series:
        """Return the tile's columns end to end, without a name that could pass for a pattern."""
        chosen, rows = columns[self.lanes], self.rows
        if len(chosen) > 1:
            return pl.concat(chosen, rechunk=False).alias("")
        return chosen[0].slice(rows.start, rows.stop - rows.start).alias("")

    def read(self, columns: Sequence[pl.Series]) -> tuple[Array, Flags | None]:
        """Return a row for each column, which must not be changed, and where it is null."""
        series = self.series(columns)
        shape = self.lanes.stop - self.lanes.start, self.rows.stop - self.rows.start
        if not series.has_nulls():
            return series.to_numpy().reshape(shape), None
        nulls = series.is_null().to_numpy().reshape(shape)
        # NumPy would get integers with nulls as floats, and lose their digits.
        filled = series if series.dtype.is_float() else series.fill_null(strategy="zero")
        return filled.to_numpy().reshape(shape), nulls


def tiles(lanes: int, height: int) -> list[Tile]:
    width = max(TILE_VALUES // max(height, 1), 1)
    return [
        Tile(slice(lane, min(lane + width, lanes)), slice(row, min(row + TILE_VALUES, height)))
        for lane in range(0, lanes, width)
        for row in range(0, height, TILE_VALUES)
    ]
