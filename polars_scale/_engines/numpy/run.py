"""Running a kernel over alike columns, and handing the results back to Polars."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Flags, map_in_threads
from polars_scale._core.tiles import Tile, tiles
from polars_scale._engines.numpy.kernel import Kernel
from polars_scale._engines.polars import unstable


def run(kernel: Kernel, columns: Sequence[pl.Series], names: Sequence[str]) -> list[pl.Series]:
    height, dtype = len(columns[0]), dtypes.numpy_name(kernel.dtype)
    if not height:
        return [pl.Series(name, [], kernel.dtype) for name in names]
    work = tiles(len(columns), height)
    # An array for each run of lanes, so that keeping one output keeps little else alive.
    runs = {tile.lanes.start: tile.lanes for tile in work}
    arrays = {first: np.empty((lanes.stop - first, height), dtype) for first, lanes in runs.items()}
    masks: dict[int, Flags] = {}

    @np.errstate(all="ignore")
    def fill(tile: Tile) -> None:
        out = arrays[tile.lanes.start]
        nulls = kernel.run(*tile.read(columns), tile.lanes, out[:, tile.rows])
        if nulls is not None and nulls.any():
            masks.setdefault(tile.lanes.start, np.zeros(out.shape, bool))[:, tile.rows] = nulls

    def wrap(first: int) -> list[pl.Series]:
        return _as_series(arrays.pop(first), masks.get(first), names[runs[first]])

    map_in_threads(fill, work, len(columns) * height)
    found = map_in_threads(wrap, list(runs), len(masks) * len(columns) * height)
    return [series for each in found for series in each]


def _as_series(values: Array, nulls: Flags | None, names: Sequence[str]) -> list[pl.Series]:
    if nulls is None:
        return list(map(unstable.series_of, names, values))
    whole = unstable.series_of("", values.ravel()).set(pl.Series(nulls.ravel()), None)
    height = values.shape[1]
    return [whole.slice(i * height, height).alias(name) for i, name in enumerate(names)]
