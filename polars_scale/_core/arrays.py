"""Names for the NumPy arrays that statistics and engines pass around."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_scale._core.limits import check_edge_count

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Flags = NDArray[np.bool_]
type Array = NDArray[Any]
"""Values in their column's own dtype. Integers that may pass 64 bits are Python objects."""

# Below this many values, starting threads takes longer than the work.
_VALUES_FOR_THREADS = 400_000
_SCRATCH_BYTES = 24_000_000


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T], values: int) -> list[R]:
    """Map NumPy work, which releases the GIL, over items with so many values in all."""
    if len(items) == 1 or values < _VALUES_FOR_THREADS:
        return [function(item) for item in items]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, items))


def keep_freed_memory() -> None:
    """Have temporary arrays reuse memory, as fresh pages take longer than the arithmetic.

    glibc gives back each large block until it has seen a larger one freed. Streams go without
    this, as it would raise their peak by half.
    """
    np.empty(_SCRATCH_BYTES, np.uint8)


def enumerate_ragged(sizes: Integers) -> tuple[Integers, Integers]:
    """For lists of these sizes laid end to end, give each item's list and its place in it."""
    check_edge_count(len(sizes), int(sizes.sum()))
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]


def to_integers(floats: Array) -> Array:
    """Convert whole floats of any size to Python integers."""
    return np.asarray(np.frompyfunc(int, 1, 1)(floats))


def to_series(values: Array) -> pl.Series:
    if values.dtype != object:
        return pl.Series(values)
    series = pl.Series(values.tolist(), dtype=pl.Int128)
    narrow = series.cast(pl.Int64, strict=False)
    return series if narrow.has_nulls() else narrow
