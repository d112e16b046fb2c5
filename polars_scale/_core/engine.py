"""Running work on frames that are already in memory."""

import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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


@contextmanager
def many_small_objects(frame: object) -> Iterator[None]:
    """Pause the cycle collector for a wide frame in memory.

    Each column makes dozens of objects that all live to the end, and scanning them again
    and again would double the time.
    """
    pause = isinstance(frame, pl.DataFrame) and frame.width > 200 and gc.isenabled()
    if pause:
        gc.disable()
    try:
        yield
    finally:
        if pause:
            gc.enable()


def map_in_threads(function: Callable[[T], R], items: Sequence[T], rows: int) -> list[R]:
    """Map NumPy work, which releases the GIL, over columns of `rows` rows."""
    if len(items) == 1 or rows < 20_000:
        return [function(item) for item in items]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, items))
