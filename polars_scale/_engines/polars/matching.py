"""Finding each row's keys in a table of known ones."""

import numpy as np
import polars as pl

from polars_scale._core.arrays import Integers

# `replace_strict` builds its hash table again for each call and morsel. An Enum keeps one.
_FEW_KEYS = 4_096


def as_text(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return values.dt.to_string() if isinstance(dtype, pl.Duration) else values.cast(pl.String)


def table_entry(table: pl.Series, index: pl.Expr, *, elementwise: bool) -> pl.Expr:
    """Look up by position. Polars does not count `gather` as elementwise, but it is quicker."""
    if elementwise and len(table) <= _FEW_KEYS:
        positions = pl.int_range(len(table), eager=True)
        return index.cast(pl.Int64).replace_strict(positions, table, default=None)
    return pl.lit(table).gather(index)


def needs_gather(entries: int) -> bool:
    return entries > _FEW_KEYS


def matching_row(
    table: pl.DataFrame,
    rows: Integers,
    keys: list[tuple[pl.Expr, pl.DataType]],
    *,
    elementwise: bool,
) -> pl.Expr:
    """Return the entry of `rows` for the row of `table` that equals the keys, or the last."""
    numbers = pl.Series(rows[:-1], dtype=pl.UInt32)
    known, (key, dtype) = table.to_series(), keys[0]
    # Each further key is paired with those so far as one integer, which stays small.
    for column, (other, other_dtype) in zip(table.get_columns()[1:], keys[1:], strict=True):
        first, key = _coded(known, key, dtype, elementwise)
        second, other = _coded(column, other, other_dtype, elementwise)
        width = column.n_unique() + 1
        known, key, dtype = first * width + second, key * width + other, pl.Int64()
    return _number(known, numbers, int(rows[-1]), key, dtype, elementwise)


def _coded(
    known: pl.Series, key: pl.Expr, dtype: pl.DataType, elementwise: bool
) -> tuple[pl.Series, pl.Expr]:
    """Number the distinct known values, in their own column and among the keys."""
    distinct = known.unique()
    numbers = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
    own = _number(distinct, numbers, len(distinct), pl.first(), known.dtype, False)
    found = _number(distinct, numbers, len(distinct), key, dtype, elementwise)
    return known.to_frame().select(own.cast(pl.Int64)).to_series(), found.cast(pl.Int64)


def _number(
    known: pl.Series,
    numbers: pl.Series,
    default: int,
    key: pl.Expr,
    dtype: pl.DataType,
    elementwise: bool,
) -> pl.Expr:
    """Return the UInt32 number that each key has among distinct known values."""
    if known.has_nulls():
        there = known.is_not_null()
        found = _number(
            known.filter(there), numbers.filter(there), default, key, dtype, elementwise
        )
        for_null = pl.lit(numbers.filter(~there).item(), pl.UInt32)
        return pl.when(key.is_null()).then(for_null).otherwise(found)
    if isinstance(dtype, pl.Enum):
        codes = known.cast(dtype, strict=False).to_physical()
        if len(codes) == len(dtype.categories) and codes.equals(numbers, check_dtypes=False):
            return key.to_physical().cast(pl.UInt32).fill_null(default)
        key, known, numbers = key.to_physical(), codes.drop_nulls(), numbers.filter(codes >= 0)
    elif dtype.is_temporal():
        key, known = key.to_physical(), known.to_physical()
    if _is_dense(known):
        beyond = int(known.cast(pl.UInt32).to_numpy().max()) + 1
        table = pl.repeat(default, beyond + 1, dtype=pl.UInt32, eager=True)
        index = key.cast(pl.UInt32, strict=False).fill_null(beyond).clip(upper_bound=beyond)
        table = table.scatter(known.cast(pl.UInt32), numbers)
        if table.equals(pl.int_range(len(table), eager=True)):
            return index
        if elementwise and len(known) <= _FEW_KEYS:
            return pl.lit(table.to_list(), pl.List(pl.UInt32)).list.get(index)
        return pl.lit(table).gather(index)
    if known.dtype == pl.String or (known.dtype.is_integer() and len(known) > _FEW_KEYS):
        coded = key.cast(pl.String).cast(pl.Enum(known.cast(pl.String)), strict=False)
        position = coded.to_physical().cast(pl.UInt32)
        if not np.array_equal(numbers, np.arange(len(known))):
            position = table_entry(numbers, position, elementwise=elementwise)
        return position.fill_null(default)
    return key.replace_strict(known, numbers, default=default, return_dtype=pl.UInt32)


def _is_dense(known: pl.Series) -> bool:
    """Tell whether the values are small integers, which index a table four times faster."""
    if not known.dtype.is_integer() or known.is_empty():
        return False
    return known.cast(pl.Float64).is_between(0, 4 * len(known) + 4096).all()
