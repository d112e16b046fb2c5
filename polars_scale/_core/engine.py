"""Running work on frames that are already in memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

# From here on, streaming repays its planning: it keeps intermediate results in cache.
MANY_ROWS = 200_000


def collect(query: pl.LazyFrame, rows: int) -> pl.DataFrame:
    """Collect a query over `rows` rows in memory, on the engine that suits its size."""
    if rows >= MANY_ROWS:
        return query.collect(engine="streaming")
    return query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


def map_in_threads(function: Callable[[T], R], items: Sequence[T], rows: int) -> list[R]:
    """Map NumPy work, which releases the GIL, over columns of `rows` rows."""
    if len(items) == 1 or rows < 20_000:
        return [function(item) for item in items]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, items))
