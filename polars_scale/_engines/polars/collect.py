"""Running a query over rows that are already in memory."""

import polars as pl

from polars_scale._engines.polars import unstable

# From here on, streaming repays its planning: it keeps intermediate results in cache.
MANY_ROWS = 200_000


def collect(query: pl.LazyFrame, rows: int) -> pl.DataFrame:
    """Collect a query over so many rows, on the engine that suits its size."""
    if rows >= MANY_ROWS:
        return query.collect(engine="streaming")
    return unstable.collect_plainly(query)
