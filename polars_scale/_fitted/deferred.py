"""A lazy frame that decides its own query only when it is collected.

This is the only use of `register_io_source`, which Polars marks as unstable. Nothing
downstream is pushed into the fit, so a later filter cannot change the statistics.
"""

from collections.abc import Callable, Iterator

import polars as pl
from polars.io.plugins import register_io_source

from polars_scale._core.column import named


def deferred(
    build: Callable[[], pl.LazyFrame], schema: pl.Schema | Callable[[], pl.Schema]
) -> pl.LazyFrame:
    def source(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        query = build()
        if rows is not None:
            query = query.head(rows)
        if predicate is not None:
            query = query.filter(predicate)
        if columns is not None:
            query = query.select(map(named, columns))
        yield from query.collect_batches()

    return register_io_source(source, schema=schema, is_pure=True, explain_name="fit_transform")
