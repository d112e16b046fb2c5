"""Dtypes, options and statistics as standard JSON values. Reading checks as it goes."""

import datetime as dt
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import pairwise
from typing import Literal

import msgspec
import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Node, known
from polars_scale._formula.records import Entry
from polars_scale._statistics.base import Count

_PLAIN_DTYPES = (
    *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64, 128)),
    *("Float16", "Float32", "Float64", "Boolean", "String", "Categorical", "Date", "Time", "Null"),
)
_MICROSECOND = dt.timedelta(microseconds=1)


class _Dtype(msgspec.Struct, tag_field="type", forbid_unknown_fields=True):
    """A dtype with arguments."""


class _Datetime(_Dtype, tag="Datetime"):
    time_unit: Literal["ms", "us", "ns"]
    time_zone: str | None


class _Duration(_Dtype, tag="Duration"):
    time_unit: Literal["ms", "us", "ns"]


class _Decimal(_Dtype, tag="Decimal"):
    precision: int
    scale: int


class _Enum(_Dtype, tag="Enum"):
    categories: list[str]


class _Array(_Dtype, tag="Array"):
    inner: SavedDtype
    size: int


class _Struct(_Dtype, tag="Struct"):
    fields: list[tuple[str, SavedDtype]]


type SavedDtype = str | _Datetime | _Duration | _Decimal | _Enum | _Array | _Struct


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


@contextmanager
def reading(entry: str) -> Iterator[None]:
    """Name the entry in any error that its values cause."""
    try:
        with np.errstate(over="ignore"):
            yield
    except (ValueError, TypeError, ArithmeticError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{entry} is inconsistent: {error}") from error


def encode_dtype(dtype: pl.DataType) -> SavedDtype:
    match dtype:
        case pl.Datetime():
            return _Datetime(dtype.time_unit, dtype.time_zone)
        case pl.Duration():
            return _Duration(dtype.time_unit)
        case pl.Decimal():
            return _Decimal(dtype.precision or 38, dtype.scale)
        case pl.Enum():
            return _Enum(dtype.categories.to_list())
        case pl.Array():
            return _Array(encode_dtype(dtypes.item_dtype(dtype)), dtype.size)
        case pl.Struct():
            return _Struct([(n, encode_dtype(d)) for n, d in pl.Schema(dtype.to_schema()).items()])
    name = dtype.base_type().__name__
    if name not in _PLAIN_DTYPES:
        raise TypeError(f"a fit that reads a column of {dtype} cannot be saved; leave that out")
    return name


def decode_dtype(saved: SavedDtype) -> pl.DataType:
    match saved:
        case _Datetime(unit, None):
            return pl.Datetime(unit)
        case _Datetime(unit, zone):
            return pl.Series(dtype=pl.Datetime(unit)).dt.replace_time_zone(zone).dtype
        case _Duration(unit):
            return pl.Duration(unit)
        case _Decimal(precision, scale):
            expect(0 <= scale <= precision and 1 <= precision <= 38, "there is no such Decimal")
            return pl.Decimal(precision, scale)
        case _Enum(categories):
            return pl.Enum(categories)
        case _Array(inner, size):
            expect(0 < size <= 2**24, f"an Array cannot have {size} items")
            return pl.Array(decode_dtype(inner), size)
        case _Struct(fields):
            return pl.Struct({name: decode_dtype(inner) for name, inner in fields})
    expect(saved in _PLAIN_DTYPES, f"unknown dtype {saved!r}")
    dtype: pl.DataType = getattr(pl, str(saved))()
    return dtype


def _finite_decimal(text: str) -> Decimal:
    expect(Decimal(text).is_finite(), f"the decimal {text!r} is not a finite number")
    return Decimal(text)


_TAGGED: dict[str, Callable[[str], object]] = {
    "float": float,
    "integer": int,
    "decimal": _finite_decimal,
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
    "time": dt.time.fromisoformat,
    "microseconds": lambda count: int(count) * _MICROSECOND,
}


def encode_value(value: object) -> object:
    """Tag what JSON cannot hold, and integers that some JSON tools would round."""
    if isinstance(value, tuple | list):
        return [encode_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, int) and abs(value) > 2**53:
        return {"integer": str(value)}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    if isinstance(value, dt.timedelta):
        return {"microseconds": str(value // _MICROSECOND)}
    for kind in (dt.datetime, dt.date, dt.time):
        if isinstance(value, kind):
            return {kind.__name__: value.isoformat()}
    return value


def decode_value(data: object) -> object:
    if isinstance(data, list):
        return [decode_value(item) for item in data]
    if not isinstance(data, dict):
        return data
    expect(len(data) == 1 and data.keys() <= _TAGGED.keys(), f"unknown value {data!r}")
    ((tag, text),) = data.items()
    expect(isinstance(text, str), f"the {tag} {text!r} is not given as a string")
    return _TAGGED[tag](text)


def encode_labels(labels: pl.Series) -> list[object]:
    """Write keys or categories. Times are counts of their unit: Python's stop at microseconds."""
    items = dtypes.as_ticks(labels).to_list()
    return items if dtypes.is_text(labels.dtype) else list(map(encode_value, items))


def decode_labels(data: object, dtype: pl.DataType) -> pl.Series:
    """Read keys or categories, with any text as String."""
    items = list(map(decode_value, msgspec.convert(data, list[object])))
    kinds: tuple[type, ...] = (int, float) if dtype.is_float() else (int,)
    if dtypes.is_text(dtype):
        dtype, kinds = dtypes.STRING, (str,)
    kinds = {pl.Boolean: (bool,), pl.Decimal: (Decimal, int), pl.Null: ()}.get(type(dtype), kinds)
    for item in items:
        expect(item is None or type(item) in kinds, f"{item!r} is not a value of {dtype}")
    return pl.Series(items, dtype=pl.Int64 if dtype.is_temporal() else dtype).cast(dtype)


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    columns: list[tuple[str, SavedDtype, list[object]]]


def is_by_group(kind: object) -> bool:
    """Tell whether a statistic of this annotation has an entry for each group."""
    return kind is not pl.Series and kind is not pl.DataFrame


def encode_statistic(entry: Entry) -> list[object]:
    """Return one JSON value for each group, or the only one."""
    if isinstance(entry, pl.Series):
        return [encode_labels(entry)]
    if isinstance(entry, pl.DataFrame):
        return [_Table([(c.name, encode_dtype(c.dtype), encode_labels(c)) for c in entry])]
    if isinstance(entry, KnownBreakpoints):
        flat, ends = encode_statistic(entry.points), entry.offsets.tolist()
        return [flat[start:end] for start, end in pairwise(ends)]
    if isinstance(entry, Node):
        return list(entry.array.tolist())
    assert isinstance(entry, ExactValue)
    bases = entry.base.array.tolist()
    pairs = zip(
        map(encode_value, bases) if entry.is_whole else bases, entry.rests.tolist(), strict=True
    )
    return [{"base": base, "rest": rest} if rest else base for base, rest in pairs]


def decode_statistic(data: list[object], kind: object, dtype: pl.DataType) -> Entry:
    """Read the values of a record's field that has this annotation."""
    if kind is pl.Series:
        return decode_labels(data[0], dtype)
    if kind is pl.DataFrame:
        columns = msgspec.convert(data[0], _Table).columns
        return pl.DataFrame(decode_labels(v, decode_dtype(d)).alias(n) for n, d, v in columns)
    if kind is KnownBreakpoints:
        lists = msgspec.convert(data, list[list[object]])
        points = _exact([item for items in lists for item in items], dtype)
        return KnownBreakpoints.of_sizes(points, [len(items) for items in lists])
    if kind is ExactValue:
        return _exact(data, dtype)
    numbers = _floats(data)
    if kind is Count:
        is_count = (numbers.array >= 0) & (numbers.array < 2**53) & (numbers.array % 1 == 0)
        expect(is_count.all(), "a count is not an integer from 0 up")
        return known(numbers.array.astype(np.int64))
    return numbers


def _exact(data: list[object], dtype: pl.DataType) -> ExactValue:
    pairs = [
        (v["base"], v.get("rest")) if isinstance(v, dict) and "base" in v else (v, 0) for v in data
    ]
    bases, rests = [base for base, _ in pairs], _floats([rest for _, rest in pairs])
    if not dtypes.is_whole(dtype):
        return ExactValue(_floats(bases), rests)
    numbers = msgspec.convert(list(map(decode_value, bases)), list[int | float])
    sums = (n + round(rest) for n, rest in zip(numbers, rests.array.tolist(), strict=True))
    expect(all(-(2**63) <= n <= 2**64 for n in (*numbers, *sums)), "a value is not a 64-bit number")
    wholes = np.array([round(number) for number in numbers], object)
    return ExactValue(
        known(wholes), rests + known(np.array([n - round(n) for n in numbers], float))
    )


def _floats(data: list[object]) -> Node:
    problem = "a statistic is not a finite number"
    expect(all(type(number) in (int, float) for number in data), problem)
    numbers = np.array(data, float)
    expect(np.isfinite(numbers).all(), problem)
    return known(numbers)
