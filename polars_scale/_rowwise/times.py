"""The rules for methods on dates, times and durations, which mostly count ticks."""

from typing import Literal

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import FLOAT64, INT64, NANOSECONDS_PER_DAY
from polars_scale._formula.nodes import Call, Node
from polars_scale._formula.operations import Operation
from polars_scale._rowwise.casts import cast, ticks, truncated_quotient, unsupported
from polars_scale._rowwise.values import Value, rule

_NANOSECONDS = {
    **{"day": NANOSECONDS_PER_DAY, "hour": 3_600 * 10**9, "minute": 60 * 10**9, "second": 10**9},
    **{"millisecond": 10**6, "microsecond": 10**3, "nanosecond": 1},
}
_WITHIN = {"hour": "day", "minute": "hour", "second": "minute"}


def shifted(operation: Operation, dtype: pl.DataType, x: Value, y: Value) -> Node:
    """Add or subtract times and durations, in the unit of the result."""
    for value in (x, y):
        if not (value.dtype.is_temporal() or isinstance(value.dtype, pl.Null)):
            raise unsupported(f"adding {value.dtype}", dtype)
    unit: Literal["ms", "us", "ns"] = "ms" if pl.Duration("ms") in (x.dtype, y.dtype) else "us"
    if isinstance(dtype, pl.Datetime | pl.Duration):
        unit = dtype.time_unit

    def count(value: Value) -> Node:
        if isinstance(value.dtype, pl.Time):
            return ticks(value.node)
        is_span = isinstance(value.dtype, pl.Duration)
        return ticks(value.to(pl.Duration(unit) if is_span else pl.Datetime(unit)))

    total = Call(operation, (count(x), count(y)), INT64)
    if isinstance(dtype, pl.Date):
        return cast(total.cast(pl.Datetime(unit)), dtype, x.column)
    return total.cast(dtype)


def _wall_time(x: Value) -> Node:
    dtype = x.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return Call("wall_time", (x.node,), pl.Datetime(dtype.time_unit), dtype.time_zone)
    return x.node


def _part(part: str, wall_time: Node, dtype: pl.DataType) -> Node:
    return Call("date_part", (wall_time,), dtype, part)


@rule(*(f"dt.{part}" for part in ("year", "month", "day", "ordinal_day", "weekday", "week")))
@rule("dt.is_leap_year", "dt.quarter", "dt.iso_year")
def _date_part(method: str, dtype: pl.DataType, x: Value) -> Node:
    part, wall_time = method.removeprefix("dt."), _wall_time(x)
    if part == "quarter":
        return (_part("month", wall_time, dtype) + 2) // 3
    if part == "iso_year":
        # A week belongs to the year of its Thursday.
        day = ticks(cast(wall_time, pl.Date(), x.column))
        return _part("year", (day + 4 - _part("weekday", wall_time, INT64)).cast(pl.Date()), dtype)
    return _part(part, wall_time, dtype)


@rule(*(f"dt.{unit}" for unit in _NANOSECONDS if unit != "day"))
def _time_part(method: str, dtype: pl.DataType, x: Value) -> Node:
    unit = method.removeprefix("dt.")
    since_midnight = ticks(cast(_wall_time(x), pl.Time(), x.column))
    within = _NANOSECONDS[_WITHIN.get(unit, "second")]
    return (since_midnight % within // _NANOSECONDS[unit]).cast(dtype)


@rule("dt.date", "dt.time")
def _local(method: str, dtype: pl.DataType, x: Value) -> Node:
    return cast(_wall_time(x), dtype, x.column)


@rule("dt.convert_time_zone")
def _in_zone(dtype: pl.DataType, x: Value, *, time_zone: str) -> Node:
    return x.to(dtype)


@rule(*(f"dt.total_{unit}s" for unit in _NANOSECONDS))
def _total(method: str, dtype: pl.DataType, x: Value, *, fractional: bool) -> Node:
    count, have = ticks(x.node), dtypes.tick(x.dtype)
    want = _NANOSECONDS[method.removeprefix("dt.total_").removesuffix("s")]
    if fractional:
        count = count.cast(FLOAT64)
    if have >= want:
        return count * (have // want)
    return count * (1 / (want // have)) if fractional else truncated_quotient(count, want // have)
