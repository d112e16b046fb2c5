"""Refusing, as a query starts, more bin edges than fit in memory."""

from collections.abc import Sequence

import polars as pl

from polars_scale._core.limits import MAX_EDGES
from polars_scale._engines.polars.scopes import fenced
from polars_scale._transforms.base import AnyTransform
from polars_scale._transforms.bins import Bin

# With no more edges than this, the groups that pass the limit are too many to be likely.
_FEW_EDGES = 20


def within_edge_limit(
    grouped: pl.Expr, keys: Sequence[pl.Expr], transforms: Sequence[AnyTransform]
) -> pl.Expr:
    """Count the groups first, as their edges are all made at once."""
    bins = (each for each in transforms if isinstance(each, Bin))
    edges = max((each.bins - 1 for each in bins if isinstance(each.bins, int)), default=0)
    if edges <= _FEW_EDGES:
        return grouped
    most = MAX_EDGES // edges
    message = (
        f"over {most:,} groups would need more than {MAX_EDGES:,} edges, which is the limit; "
        "use fewer bins or groups"
    )
    rows = pl.struct(key.name.suffix(f" {i}") for i, key in enumerate(keys))
    alarm = pl.when(rows.n_unique() > most).then(pl.lit(message)).cast(pl.Float64)
    return fenced(pl.when(alarm.is_null()).then(grouped))
