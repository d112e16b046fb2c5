"""The functions of several nodes that formulas are written with."""

import math

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, to_series
from polars_scale._core.errors import Problem, StatisticError
from polars_scale._formula.nodes import (
    Call,
    Known,
    Lookup,
    Match,
    Node,
    Require,
    Term,
    alike,
    call,
    in_order,
    known,
)


def null(dtype: pl.DataType) -> Node:
    return Known(None, dtype)


def where(condition: Node, then: Term, otherwise: Term | None = None) -> Node:
    """Choose on each row. Without `otherwise`, the other rows are null."""
    if otherwise is None:
        otherwise = null(alike(then)[0].dtype)
    then, otherwise = alike(then, otherwise)
    if condition.is_exactly(True) or condition.is_exactly(False):
        return then if condition.is_exactly(True) else otherwise
    return call("where", (condition, then, otherwise), then.dtype)


def maximum(*terms: Term) -> Node:
    nodes = alike(*terms)
    return call("maximum", nodes, nodes[0].dtype)


def minimum(*terms: Term) -> Node:
    nodes = alike(*terms)
    return call("minimum", nodes, nodes[0].dtype)


def coalesce(value: Node, fill: Term) -> Node:
    nodes = alike(value, fill)
    return Call("coalesce", nodes, nodes[0].dtype)


def first_nonzero(value: Node, *others: Term) -> Node:
    """Return the first of these that is not 0, or the last."""
    for other in others:
        if isinstance(value, Known) and value.array.all():
            break
        value = value if other is value else where(value.eq(0), other, value)
    return value


def expm1(x: Node, rate: Term = 1.0) -> Node:
    """Return (exp(rate * x) - 1) / rate, accurate however small the rate or x."""
    return Call("expm1", alike(x, rate), dtypes.FLOAT64)


def divide(numerator: Node, divisor: Term, *, exact: bool = True) -> Node:
    """Divide by a parameter, in order and with the same bits on every engine and batch.

    Engines may divide by a scalar by multiplying with its reciprocal, which makes 49 / 49 less
    than 1. This gives exactly 1. Without `exact` it may be off by that much, and is quicker.
    """
    numerator, divisor = alike(numerator.cast(dtypes.FLOAT64), divisor)
    if not isinstance(divisor, Known):
        if exact:
            return 1 / (divisor / numerator)
        is_by_row = any(isinstance(node, Lookup) for node in in_order([divisor]))
        return numerator / divisor if is_by_row else numerator * (1 / divisor)
    size = np.abs(divisor.array)
    if size.min() > 1e-300 and size.max() < 1e300:
        reciprocal = 1 / divisor
        product = numerator * reciprocal
        return product * uniform(1 / (divisor * reciprocal)) if exact else product
    is_extreme = uniform(known((size <= 1e-300) | (size >= 1e300)))
    ordinary = divide(numerator, where(is_extreme, 1.0, divisor), exact=exact)
    return where(is_extreme, 1 / (divisor / numerator), ordinary)


def require(
    result: Node, *, bad: Node, problem: Problem, shown: tuple[Node, ...] = (), strict: bool = True
) -> Node:
    """Raise on `bad` rows or, when not `strict`, make them null."""
    if not strict:
        return where(bad, null(result.dtype), result)
    if not isinstance(bad, Known):
        return Require(problem, (result, bad, *shown))
    if bad.array.any():
        error = StatisticError(problem.sentence())
        error.entry = int(bad.array.argmax())
        raise error
    return result


def uniform(value: Node) -> Node:
    """Make known entries one constant if they are all equal, so that more can be folded."""
    if not isinstance(value, Known) or not isinstance(value.value, np.ndarray):
        return value
    entries = value.value
    is_uniform = len(entries) == 1 or (len(entries) and (entries == entries[0]).all())
    return Known(entries.item(0), value.dtype) if is_uniform else value


def look_up(value: Node, index: Node | None) -> Node:
    """Give each row the known entry at its index. Without one, entries are by column."""
    if index is None or not isinstance(value, Known) or not isinstance(value.value, np.ndarray):
        return uniform(value)
    entries: Array = value.value
    if isinstance(index, Known):
        return uniform(Known(entries[index.array], value.dtype))
    # A constant divisor would round otherwise, so a row's bits would depend on other groups.
    if not entries.any() or (entries.dtype == bool and entries.all()):
        return uniform(value)
    return Lookup(to_series(entries), index)


def converted(values: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """Cast within a family of dtypes, and tell which values came through unchanged."""
    values = values.cast(pl.String) if dtypes.is_text(values.dtype) else values
    # Casting text to a Categorical would add it to the user's own categories.
    cast = values if dtypes.is_text(dtype) else values.cast(dtype, strict=False)
    return cast, cast.cast(values.dtype, strict=False).eq_missing(values)


def match(table: pl.DataFrame, keys: tuple[Node, ...]) -> Node:
    """Return the row of `table` that equals the keys, or its height."""
    # The few known values are cast, not the many new ones. One that the new dtype cannot
    # hold exactly can match nothing, so it is dropped: 1.5 must not match 1.
    columns, kept = [], np.ones(table.height, bool)
    for column, key in zip(table, keys, strict=True):
        cast, is_exact = converted(column, key.dtype)
        columns.append(cast)
        kept &= is_exact.to_numpy()
    found = pl.DataFrame(columns).with_row_index("row").filter(kept)
    keys = tuple(map(_missing_as_in, columns, keys, strict=True))
    rows = np.append(found["row"].to_numpy().astype(np.int64), table.height)
    return Match(found.drop("row"), keys, rows)


def _missing_as_in(known_keys: pl.Series, key: Node) -> Node:
    """Take NaN and null as one key, unless training had both: libraries swap one for the other."""
    if not dtypes.is_float(key.dtype):
        return key
    if not known_keys.is_nan().any():
        return where(~key.test("is_nan"), key)
    return key if known_keys.has_nulls() else coalesce(key, Known(math.nan, key.dtype))
