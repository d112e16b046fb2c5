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


def row_in(table: pl.DataFrame, keys: Sequence[Operand], default: int) -> pl.Expr:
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
    value, old, rows = values[0], columns[0], rows.filter(exact)
    if len(keys) == 1 and _is_dense(known := old.filter(exact)):
        return _by_position(value.to_physical(), known.to_physical(), rows, default)
    if len(keys) > 1:
        value, old = pl.struct(values), pl.DataFrame(columns).to_struct()
    return value.replace_strict(old.filter(exact), rows, default=default, return_dtype=pl.UInt32)


def _is_dense(known: pl.Series) -> bool:
    """Tell whether the values are small integers, which can index a table."""
    if not (known.dtype.is_integer() or known.dtype == pl.Enum) or known.has_nulls():
        return False
    codes = known.to_physical().cast(pl.Float64)
    return bool(len(codes)) and codes.is_between(0, 4 * len(codes) + 4096).all()


def _by_position(codes: pl.Expr, known: pl.Series, rows: pl.Series, default: int) -> pl.Expr:
    """Look up without hashing, which is four times faster."""
    beyond = int(known.cast(pl.UInt32).to_numpy().max()) + 1
    table = pl.repeat(default, beyond + 1, dtype=pl.UInt32, eager=True).scatter(
        known.cast(pl.UInt32), rows
    )
    positions = codes.cast(pl.UInt32, strict=False).fill_null(beyond).clip(upper_bound=beyond)
    return pl.lit(table).gather(positions)


def as_text(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return values.dt.to_string() if isinstance(dtype, pl.Duration) else values.cast(pl.String)
