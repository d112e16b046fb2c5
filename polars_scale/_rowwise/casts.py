"""Polars' casts, as the few that every engine has."""

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import BOOLEAN, FLOAT64, INT64, STRING
from polars_scale._core.errors import Problem
from polars_scale._formula.functions import require, where
from polars_scale._formula.nodes import Call, Known, Node


class UnsupportedError(TypeError):
    """An operation that we have for other dtypes only. It holds what was asked, and the remedy."""


def unsupported(what: str, dtype: pl.DataType) -> UnsupportedError:
    if dtype.is_temporal():
        remedy = "make it a number first, as with .dt.total_seconds() or .dt.year()"
    elif dtype.is_decimal():
        remedy = "write .cast(pl.Float64) first"
    else:
        remedy = "do it in a with_columns before ps.fit"
    return UnsupportedError(f"{what} on {dtype}", remedy)


def is_plain_number(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or dtype.is_float()


def ticks(x: Node) -> Node:
    return Known(x.value, INT64) if isinstance(x, Known) else Call("ticks", (x,), INT64)


def truncated_quotient(count: Node, divisor: int) -> Node:
    """Divide integers toward 0, as Polars does for durations."""
    return where(count < 0, (count + (divisor - 1)) // divisor, count // divisor)


def cast(x: Node, dtype: pl.DataType, column: str, *, strict: bool = True) -> Node:
    """Convert as `Expr.cast` does. A value that does not fit raises, or else is null."""
    source = x.dtype
    if source == dtype:
        return x
    if isinstance(source, pl.Null):
        return x.cast(dtype)
    if source.is_temporal() and dtype.is_temporal():
        result, may_fail = _between_times(x, dtype)
    elif source.is_temporal() and is_plain_number(dtype):
        return cast(ticks(x), dtype, column, strict=strict)
    elif is_plain_number(source) and dtype.is_temporal():
        result, may_fail = Call("try_cast", (cast(x, INT64, column, strict=False),), dtype), True
    elif _is_direct(source, dtype):
        may_fail = _may_fail(source, dtype)
        result = Call("try_cast" if may_fail else "cast", (x,), dtype)
    else:
        raise unsupported(f"a cast to {dtype}", source)
    if not (strict and may_fail):
        return result
    finding = f"has values that {dtype.base_type()} cannot hold"
    problem = Problem(column, finding, "cast with strict=False to make them null", ("",))
    bad = result.test("is_null") & ~x.test("is_null")
    return require(result, bad=bad, problem=problem, shown=(x,))


def exactly(x: Node, dtype: pl.DataType, column: str) -> Node:
    """Convert new data to the dtype of training, and raise if that changes a value."""
    if x.dtype == dtype:
        return x
    if x.dtype.is_float():
        x = where(~x.test("is_nan"), x)
    result = cast(x, dtype, column, strict=False)
    back = cast(result, x.dtype, column, strict=False)
    is_same = Call("equal", (comparable(back), comparable(x)), BOOLEAN)
    bad = ~x.test("is_null") & (back.test("is_null") | ~is_same)
    finding = f"was fitted as {dtype.base_type()}, which cannot hold some of its values"
    problem = Problem(column, finding, f"cast it, or fit on {x.dtype.base_type()}", ("",))
    return require(result, bad=bad, problem=problem, shown=(x,))


def comparable(x: Node) -> Node:
    """Return the values as numbers, Booleans or Strings, which engines can compare."""
    if x.dtype.is_temporal():
        return ticks(x)
    return x.cast(STRING) if dtypes.is_text(x.dtype) else x


def is_adaptable(dtype: pl.DataType, trained: pl.DataType) -> bool:
    return pl.Null in (dtype, trained) or dtypes.family(dtype) == dtypes.family(trained)


def adapted(x: Node, trained: pl.DataType, column: str) -> Node:
    """Bring new data to the dtype of training, or to a wider one if that would lose something."""
    dtype = x.dtype
    if dtype == trained or isinstance(trained, pl.Null) or dtype.is_nested():
        return x
    if isinstance(dtype, pl.Null):
        return x.cast(trained)
    if dtypes.is_text(dtype):
        return x.cast(STRING)
    if isinstance(trained, pl.Boolean):
        return exactly(x.cast(FLOAT64), trained, column)
    if dtype.is_temporal():
        if dtypes.tick(dtype) >= dtypes.tick(trained):
            return cast(x, trained, column)
        # The finer unit stays, but dates and hours are those of the zone of training.
        if isinstance(dtype, pl.Datetime) and isinstance(trained, pl.Datetime):
            return cast(x, pl.Datetime(dtype.time_unit, trained.time_zone), column)
        return x
    if dtype.is_decimal() or trained.is_decimal():
        return x.cast(FLOAT64)
    both = pl.DataFrame(schema={"new": dtype, "trained": trained})
    return x.cast(both.select(pl.coalesce(pl.all())).dtypes[0])


def _is_direct(source: pl.DataType, dtype: pl.DataType) -> bool:
    is_whole = source.is_integer() or source == BOOLEAN
    if dtypes.is_text(dtype):
        return dtypes.is_text(source) or (is_whole and dtype == STRING)
    if source.is_decimal():
        return dtype.is_float()
    if source == STRING:
        return is_plain_number(dtype)
    return (is_whole or source.is_float()) and (is_plain_number(dtype) or dtype == BOOLEAN)


def _may_fail(source: pl.DataType, dtype: pl.DataType) -> bool:
    if source.is_integer() and dtype.is_integer():
        loses_sign = source.is_signed_integer() and dtype.is_unsigned_integer()
        return loses_sign or dtypes.bits(dtype) <= dtypes.bits(source)
    if dtype.is_integer():
        return source != BOOLEAN
    return isinstance(dtype, pl.Enum) or (source == STRING and dtype.is_float())


def _between_times(x: Node, dtype: pl.DataType) -> tuple[Node, bool]:
    """Change the unit, and tell whether that can overflow. Polars ignores time zones here."""
    source, count = x.dtype, ticks(x)
    have, want = dtypes.tick(source), dtypes.tick(dtype)
    if isinstance(source, pl.Datetime) and isinstance(dtype, pl.Time):
        return (count % (dtypes.NANOSECONDS_PER_DAY // have) * have).cast(dtype), False
    are_dates = all(isinstance(each, pl.Date | pl.Datetime) for each in (source, dtype))
    if not are_dates and type(source) is not type(dtype):
        raise unsupported(f"a cast to {dtype}", source)
    if have > want:
        limit = (2**63 - 1) // (have // want)
        fitting = where((count >= -limit) & (count <= limit), count)
        return (fitting * (have // want)).cast(dtype), True
    if have < want and isinstance(dtype, pl.Duration):
        return truncated_quotient(count, want // have).cast(dtype), False
    return (count // (want // have) if have < want else count).cast(dtype), False
