"""A record's values, from what JSON, Python or NumPy gives to what formulas work on, and back.

Text of any dtype is a `str`, a time is its count of ticks, a struct a dict and an array a list.
"""

import datetime as dt
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Context, Decimal
from functools import partial

import msgspec
import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.errors import DataError, Problem
from polars_scale._engines.python import numbers, times

type Convert = Callable[[object], object]

ABSENT = object()
"""Stands for the value of a key that the record lacks."""
_NANOSECOND_DIGITS = re.compile(r"(?<=[.,][0-9]{6})[0-9]+")
_LONGEST_VALUE, _MOST_DIGITS = 60, 38


class MisfitError(Exception):
    """A good value that the dtype cannot hold without loss. It names a dtype that can."""

    def __init__(self, wider: pl.DataType) -> None:
        self.wider = wider


class _UnreadableError(Exception):
    """A value of the wrong kind. It says what was expected."""


def spelt(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge integer"
    if value is None:
        return "null"
    text = reprlib.repr(value) if isinstance(value, str | list | dict) else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def reader(name: str, dtype: pl.DataType) -> Convert:
    """Return what reads a field. That raises `MisfitError` or `DataError` if it cannot."""
    convert = _converter(name, dtype)

    def read(value: object) -> object:
        if value is None:
            return None
        if value is ABSENT:
            remedy = "give None for a missing value, or name it in skip="
            raise DataError(Problem(name, "is absent from the record", remedy).sentence())
        if isinstance(value, np.generic) and not isinstance(value, np.datetime64 | np.timedelta64):
            value = value.item()
        try:
            return convert(value)
        except _UnreadableError as expected:
            # NumPy and pandas mark missing text and times with NaN or NaT.
            if isinstance(value, float | dt.date | np.generic) and value != value:
                return None
            finding = f"was fitted as {dtype.base_type()}, but got {spelt(value)}"
            raise DataError(Problem(name, finding, f"give {expected}").sentence()) from None

    return read


def writer(name: str, dtype: pl.DataType) -> Convert | None:
    """Return what turns a result into the value that a frame's row has, unless it is that."""
    if isinstance(dtype, pl.Struct):
        fields = {key: writer(name, inner) for key, inner in pl.Schema(dtype.to_schema()).items()}
        return partial(_write_struct, fields) if any(fields.values()) else None
    if isinstance(dtype, pl.Array | pl.List):
        item = writer(name, _inner(dtype))
        return item and (lambda items: list(map(item, items)) if isinstance(items, list) else None)
    return partial(_write_time, name, times.as_object(dtype)) if dtype.is_temporal() else None


def _write_struct(fields: Mapping[str, Convert | None], value: object) -> object:
    if not isinstance(value, dict):
        return None
    return {key: write(value[key]) if write else value[key] for key, write in fields.items()}


def _write_time(name: str, convert: Callable[[int], object], ticks: object) -> object:
    try:
        return convert(ticks) if isinstance(ticks, int) else None
    except OverflowError:
        problem = Problem(name, "gives a time that Python cannot hold", "use transform on a frame")
        raise DataError(problem.sentence()) from None


def _inner(dtype: pl.Array | pl.List) -> pl.DataType:
    return pl.Series(dtype=dtype.inner).dtype


def _converter(name: str, dtype: pl.DataType) -> Convert:
    if dtypes.is_narrow_float(dtype):
        return partial(_narrow, numbers.rounding(dtype))
    if dtypes.is_float(dtype):
        return _float
    if dtype.is_integer():
        return partial(_integer, *dtypes.integer_range(dtype))
    if dtypes.is_text(dtype):
        return partial(_text, frozenset(dtype.categories) if isinstance(dtype, pl.Enum) else None)
    if dtype.is_temporal():
        return partial(_ticks, dtype, dtypes.tick(dtype))
    match dtype:
        case pl.Boolean():
            return lambda value: bool(_integer(0, 1, value))
        case pl.Decimal():
            return partial(_decimal, dtype)
        case pl.Struct():
            schema = pl.Schema(dtype.to_schema())
            fields = {key: reader(f"{name}.{key}", inner) for key, inner in schema.items()}
            return partial(_struct, schema, fields)
        case pl.Array() | pl.List():
            size = dtype.size if isinstance(dtype, pl.Array) else None
            return partial(_items, size, reader(name, _inner(dtype)))
        case pl.Null():
            return _of_any_dtype
    return lambda value: value


def _float(value: object) -> float:
    if isinstance(value, float | int | Decimal):
        with suppress(OverflowError, ValueError):
            return float(value)
    raise _UnreadableError("a number")


def _narrow(rounded: Callable[[float], float], value: object) -> float:
    result = rounded(number := _float(value))
    if math.isinf(result) and math.isfinite(number):
        raise MisfitError(dtypes.FLOAT64)
    return result


def _integer(low: int, high: int, value: object) -> int:
    number = _float(value)
    if not (math.isfinite(number) and isinstance(value, int | float | Decimal)):
        raise MisfitError(dtypes.FLOAT64)
    if (whole := int(value)) != value or not -(2**127) <= whole < 2**127:
        raise MisfitError(dtypes.FLOAT64)
    if low <= whole <= high:
        return whole
    is_int64 = -(2**63) <= whole < 2**63
    raise MisfitError(dtypes.INT64 if is_int64 and high < 2**63 else dtypes.INT128)


def _decimal(dtype: pl.Decimal, value: object) -> Decimal:
    """Read a number, or the text that JSON writers make of a Decimal."""
    if isinstance(value, str) and numbers.float_of_text(value) is not None:
        exact = Decimal(value, Context(traps=[]))
    else:
        exact = Decimal(value if isinstance(value, int | Decimal) else repr(_float(value)))
    # The size comes first, as the exact ratio of 1e-999999 would take long to find.
    if exact.is_finite() and (not exact or abs(exact.adjusted()) < _MOST_DIGITS):
        numerator, denominator = exact.as_integer_ratio()
        # Text may ask for a finer Decimal. A number that does not fit goes on as a float.
        finest = _MOST_DIGITS - 1 if isinstance(value, str) else dtype.scale
        for scale in range(dtype.scale, finest + 1):
            digits, rest = divmod(numerator * 10**scale, denominator)
            if not rest and scale == dtype.scale and abs(digits) < 10 ** (dtype.precision or 38):
                return Decimal(f"{digits}e-{scale}")
            if not rest and abs(digits) < 10**_MOST_DIGITS:
                raise MisfitError(pl.Decimal(_MOST_DIGITS, scale))
    if isinstance(value, str):
        raise _UnreadableError(f"a number of at most {_MOST_DIGITS} digits")
    raise MisfitError(dtypes.FLOAT64)


def _text(categories: frozenset[str] | None, value: object) -> str:
    if not isinstance(value, str):
        raise _UnreadableError("text")
    if categories is not None and value not in categories:
        raise MisfitError(dtypes.STRING)
    return str.__str__(value)


def _of_any_dtype(value: object) -> object:
    """Read a column that had no value in training, and so no dtype."""
    if isinstance(value, str | int | float | Decimal):
        raise MisfitError(dtypes.STRING if isinstance(value, str) else dtypes.FLOAT64)
    raise _UnreadableError("a number or text")


def _struct(schema: pl.Schema, fields: Mapping[str, Convert], value: object) -> object:
    if not isinstance(value, Mapping):
        raise _UnreadableError("a mapping of its fields")
    found = {}
    for key, read in fields.items():
        try:
            found[key] = read(value.get(key, ABSENT))
        except MisfitError as misfit:
            raise MisfitError(pl.Struct({**schema, key: misfit.wider})) from None
    return found


def _items(size: int | None, read: Convert, value: object) -> object:
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(items, list | tuple) or size not in (None, len(items)):
        raise _UnreadableError("a list" if size is None else f"a list of {size} items")
    try:
        return list(map(read, items))
    except MisfitError as misfit:
        wider = misfit.wider
        raise MisfitError(pl.List(wider) if size is None else pl.Array(wider, size)) from None


def _ticks(dtype: pl.DataType, tick: int, value: object) -> int:
    nanoseconds = _nanoseconds(dtype, value)
    ticks, rest = divmod(nanoseconds, tick)
    if not rest and -(2**63) <= ticks < 2**63:
        return ticks
    if abs(nanoseconds) >= 2**63 * (1 if nanoseconds % 1000 else 1000):
        raise _UnreadableError("a time that 64 bits can hold")
    if isinstance(dtype, pl.Duration):
        raise MisfitError(pl.Duration("ns" if nanoseconds % 1000 else "us"))
    zone = dtype.time_zone if isinstance(dtype, pl.Datetime) else None
    raise MisfitError(pl.Datetime("ns" if nanoseconds % 1000 else "us", zone))


def _nanoseconds(dtype: pl.DataType, value: object) -> int:
    """Count from 1970 in UTC, from midnight, or for a duration from 0."""
    if isinstance(value, np.datetime64):
        value = value if np.isnat(value) else str(np.datetime_as_string(value))
    elif isinstance(value, np.timedelta64) and isinstance(dtype, pl.Duration):
        with suppress(TypeError):
            if not np.isnat(value):
                seconds, rest = divmod(value, np.timedelta64(1, "s"))
                return int(seconds) * 10**9 + int(rest // np.timedelta64(1, "ns"))
    # Python's own types stop at microseconds, so further digits are read apart from them.
    finer: int = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    if isinstance(value, str):
        value, finer = _parsed(dtype, value)
    return _since_start(dtype, value) // times.MICROSECOND * 1000 + finer


def _parsed(dtype: pl.DataType, text: str) -> tuple[object, int]:
    """Read ISO 8601 as a value and its nanoseconds, or leave the text as it is."""
    digits = _NANOSECOND_DIGITS.search(text)
    finer = int(digits[0][:3].ljust(3, "0")) if digits else 0
    coarse = _NANOSECOND_DIGITS.sub("", text) if digits else text
    try:
        if isinstance(dtype, pl.Duration):
            return msgspec.convert(coarse, dt.timedelta), -finer if text[0] == "-" else finer
        return (dt.time if isinstance(dtype, pl.Time) else dt.datetime).fromisoformat(coarse), finer
    except ValueError, msgspec.ValidationError:
        return text, 0


def _since_start(dtype: pl.DataType, value: object) -> dt.timedelta:
    if isinstance(dtype, pl.Duration):
        if isinstance(value, dt.timedelta):
            return value
        raise _UnreadableError("a timedelta, or ISO text such as 'PT1H30M'")
    if isinstance(dtype, pl.Time):
        if isinstance(value, dt.time) and value.tzinfo is None:
            return dt.datetime.combine(times.EPOCH, value) - times.EPOCH
        raise _UnreadableError("a time, or ISO text such as '14:30:00'")
    if isinstance(value, dt.date) and not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    is_instant = isinstance(dtype, pl.Datetime) and dtype.time_zone is not None
    # pandas' NaT is a datetime too, and unequal to itself.
    if isinstance(value, dt.datetime) and value == value and bool(value.tzinfo) == is_instant:
        return value - (times.UTC_EPOCH if is_instant else times.EPOCH)
    if is_instant:
        raise _UnreadableError("a time with an offset, such as '2024-03-31T14:30:00Z'")
    raise _UnreadableError("a date or a time without an offset, such as '2024-03-31'")
