"""Finding values in a table of known ones: group keys and categories."""

from collections.abc import Sequence
from typing import TypeVar

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.column import Operand

Values = TypeVar("Values", pl.Series, pl.Expr)


def convert(values: Values, have: pl.DataType, want: pl.DataType) -> tuple[Values, Values]:
    """Cast within a family of dtypes, and tell which values came through unchanged."""
    if dtypes.is_text(have):
        values, have = values.cast(pl.String), pl.String()
    converted = values.cast(want, strict=False)
    return converted, converted.cast(have, strict=False).eq_missing(values)


def row_in(table: pl.DataFrame, keys: Sequence[Operand], default: int | None) -> pl.Expr:
    """Return the row of `table` that equals the keys, nulls too, as UInt32."""
    # The few known values are cast, not the many new ones. One that the new dtype cannot
    # hold exactly can match nothing, so it is dropped: 1.5 must not match 1.
    rows = pl.int_range(table.height, dtype=pl.UInt32, eager=True)
    exact = pl.repeat(True, table.height, eager=True)
    columns = []
    for known, key in zip(table, keys, strict=True):
        dtype = known.dtype if isinstance(key.dtype, pl.Null) else key.dtype
        converted = known
        if known.dtype != dtype:
            converted, kept = convert(known, known.dtype, dtype)
            exact &= kept
        columns.append(converted)
    values = [
        key.raw.cast(known.dtype).alias(known.name)
        for key, known in zip(keys, columns, strict=True)
    ]
    value, old = values[0], columns[0]
    if len(keys) > 1:
        value, old = pl.struct(values), pl.DataFrame(columns).to_struct()
    return value.replace_strict(
        old.filter(exact), rows.filter(exact), default=default, return_dtype=pl.UInt32
    )


def as_text(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return values.dt.to_string() if isinstance(dtype, pl.Duration) else values.cast(pl.String)
