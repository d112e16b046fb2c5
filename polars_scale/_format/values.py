"""Dtypes, options and statistics as standard JSON values. Reading checks as it goes."""

import datetime as dt
import math
from collections.abc import Callable
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.column import Field
from polars_scale._core.ladder import Ragged
from polars_scale._core.point import Point
from polars_scale._stats.base import Kind

_PLAIN_DTYPES = (
    *(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64, 128)),
    *("Float16", "Float32", "Float64", "Boolean", "String", "Categorical", "Date", "Time", "Null"),
)
_DTYPE_OPTIONS = {
    "Datetime": ("time_unit", "time_zone"),
    "Duration": ("time_unit",),
    "Decimal": ("precision", "scale"),
    "Enum": ("categories",),
}
_MICROSECOND = dt.timedelta(microseconds=1)
_TAGGED: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "integer": int,
    "decimal": Decimal,
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
    "time": dt.time.fromisoformat,
    "microseconds": lambda count: int(count) * _MICROSECOND,
}


def expect(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def encode_dtype(dtype: pl.DataType) -> Any:
    name = dtype.base_type().__name__
    if name in _PLAIN_DTYPES:
        return name
    if isinstance(dtype, pl.Enum):
        return {"type": name, "categories": dtype.categories.to_list()}
    return {"type": name, **{option: getattr(dtype, option) for option in _DTYPE_OPTIONS[name]}}


def decode_dtype(data: Any) -> pl.DataType:
    name = data if isinstance(data, str) else data["type"]
    expect(name in _PLAIN_DTYPES or name in _DTYPE_OPTIONS, f"unknown dtype {name!r}")
    options = {option: data[option] for option in _DTYPE_OPTIONS.get(name, ())}
    dtype: pl.DataType = getattr(pl, name)(**options)
    return dtype


def encode_value(value: Any) -> Any:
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


def decode_value(data: Any) -> Any:
    if isinstance(data, list):
        return [decode_value(item) for item in data]
    if not isinstance(data, dict):
        return data
    expect(len(data) == 1 and data.keys() <= _TAGGED.keys(), f"unknown value {data!r}")
    ((tag, text),) = data.items()
    return _TAGGED[tag](text)


def encode_labels(labels: pl.Series) -> Any:
    """Write keys or categories. Times are counts of their unit: Python's stop at microseconds."""
    return encode_value((labels.to_physical() if labels.dtype.is_temporal() else labels).to_list())


def decode_labels(data: Any, dtype: pl.DataType) -> pl.Series:
    expect(isinstance(data, list), "keys and categories must be lists")
    return pl.Series(decode_value(data), dtype=pl.Int64 if dtype.is_temporal() else dtype).cast(
        dtype
    )


def encode_statistic(values: Any) -> list[Any]:
    """Return one JSON value for each group."""
    if isinstance(values, pl.Series):
        return [encode_labels(values)]
    if isinstance(values, Ragged):
        flat, ends = encode_statistic(values.points), values.offsets.tolist()
        return [flat[start:end] for start, end in pairwise(ends)]
    if not isinstance(values, Point):
        return values.tolist()
    bases = encode_value(values.base.tolist()) if values.whole else values.base.tolist()
    rests = np.broadcast_to(values.rest, len(bases)).tolist()
    return [{"base": b, "rest": r} if r else b for b, r in zip(bases, rests, strict=True)]


def decode_statistic(data: list[Any], kind: Kind, field: Field) -> Any:
    if kind == "labels":
        labels = decode_labels(data[0], field.dtype)
        expect(
            not labels.has_nulls() and labels.is_unique().all(), "categories are repeated or null"
        )
        return labels
    if kind == "flag":
        expect(all(isinstance(flag, bool) for flag in data), "a flag is not true or false")
        return np.array(data, bool)
    if kind == "count":
        expect(all(type(n) is int and n >= 0 for n in data), "a count is not an integer from 0 up")
        return np.array(data, np.int64)
    if kind == "number":
        return _floats(data)
    if kind == "points":
        points = decode_statistic([item for items in data for item in items], "point", field)
        return Ragged.of_sizes(points, [len(items) for items in data])
    pairs = [
        (v["base"], v["rest"]) if isinstance(v, dict) and "base" in v else (v, 0) for v in data
    ]
    bases, rests = [base for base, _ in pairs], _floats([rest for _, rest in pairs])
    if not dtypes.is_whole(field.dtype):
        return Point(_floats(bases), rests)
    bases = decode_value(bases)
    expect(
        all(type(n) is int and abs(n) <= 2**64 for n in bases), "a position is not a 64-bit integer"
    )
    return Point(np.array(bases, object), rests, whole=True)


def _floats(data: list[Any]) -> Any:
    expect(
        all(type(n) in (int, float) and math.isfinite(n) for n in data),
        "a statistic is not a finite number",
    )
    return np.array(data, float)
