"""Running a kernel over alike columns, and handing the results back to Polars."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Flags, keep_freed_memory, map_in_threads
from polars_scale._core.tiles import Tile, size, tiles
from polars_scale._engines.numpy.kernel import Kernel
from polars_scale._engines.polars import unstable


def run(kernel: Kernel, columns: Sequence[pl.Series], names: Sequence[str]) -> list[pl.Series]:
    height, dtype = len(columns[0]), dtypes.numpy_name(kernel.dtype)
    positions = dtypes.width(columns[0].dtype)
    if not height:
        empty = pl.Array(kernel.dtype, positions) if positions else kernel.dtype
        return [pl.Series(name, [], empty) for name in names]
    keep_freed_memory()
    work = tiles(columns)
    order: Literal["C", "F"] = "F" if positions else "C"
    # An array for each run of lanes, so that keeping one output keeps little else alive.
    runs = {tile.lanes.start: tile.lanes for tile in work}
    # Gathering several columns copies them, and the results may overwrite that copy.
    arrays = {
        first: np.empty((lanes.stop - first, height), dtype, order)
        for first, lanes in runs.items()
        if positions or lanes.stop - first == 1 or kernel.dtype != columns[0].dtype
    }
    masks: dict[int, Flags] = {}

    @np.errstate(all="ignore")
    def fill(tile: Tile) -> None:
        values, nulls = tile.read(columns)
        if (out := arrays.get(tile.lanes.start)) is None:
            out = arrays[tile.lanes.start] = np.require(values, requirements="W")
        nulls = kernel.run(values, nulls, tile.lanes, out[:, tile.rows])
        if nulls is not None and nulls.any():
            masks.setdefault(tile.lanes.start, np.zeros(out.shape, bool, order))[:, tile.rows] = (
                nulls
            )

    def wrap(first: int) -> list[pl.Series]:
        return _as_series(arrays.pop(first), masks.get(first), names[runs[first]])

    map_in_threads(fill, work, size(columns))
    if positions:
        return [_as_array(arrays[0], masks.get(0), columns[0]).alias(names[0])]
    found = map_in_threads(wrap, list(runs), size(columns) if masks else 0)
    return [series for each in found for series in each]


def _as_array(values: Array, nulls: Flags | None, original: pl.Series) -> pl.Series:
    (items,) = _as_series(values.T.reshape(1, -1), None if nulls is None else nulls.T, [""])
    array = items.reshape(values.T.shape)
    if not original.has_nulls():
        return array
    return pl.select(pl.when(original.alias("").is_not_null()).then(array)).to_series()


def _as_series(values: Array, nulls: Flags | None, names: Sequence[str]) -> list[pl.Series]:
    if nulls is None:
        return list(map(unstable.series_of, names, values, strict=True))
    whole = unstable.series_of("", values.ravel()).set(pl.Series(nulls.ravel()), None)
    height = values.shape[1]
    return [whole.slice(i * height, height).alias(name) for i, name in enumerate(names)]
