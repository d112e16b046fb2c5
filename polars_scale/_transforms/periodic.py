"""Positions within a cycle, taken on local wall time."""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.dtypes import FLOAT64, INT64, INT128
from polars_scale._core.dtypes import NANOSECONDS_PER_DAY as DAY
from polars_scale._core.limits import MAX_BINS, MAX_COLUMNS
from polars_scale._formula.functions import divide
from polars_scale._formula.nodes import Call, Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._formula.series import is_leap
from polars_scale._transforms.base import OneToOne, Transform, saved_as

_CALENDAR_DTYPES = {
    "day": (pl.Datetime, pl.Time, pl.Duration),
    "week": (pl.Datetime, pl.Date, pl.Duration),
    "year": (pl.Datetime, pl.Date),
}


def _wall_time(x: Operand) -> Operand:
    """Return naive local time, in the time zone that the transform was fitted in."""
    fitted = x.field.dtype
    if isinstance(fitted, pl.Datetime) and fitted.time_zone and isinstance(x.dtype, pl.Datetime):
        naive = pl.Datetime(x.dtype.time_unit)
        return Operand(x.field, Call("wall_time", (x.raw,), naive, fitted.time_zone))
    return x


def _since_midnight(wall_time: Operand) -> Node:
    """Return the nanoseconds since the start of each value's day."""
    tick = dtypes.tick(wall_time.dtype)
    return wall_time.ticks % (DAY // tick) * tick


@saved_as("cyclic")
@dataclass(frozen=True)
class Cyclic(Transform[Record, Record]):
    """The sine and cosine of how far through its cycle a value is."""

    is_continuous = makes_names = True

    period: str | float
    harmonics: int

    def __post_init__(self) -> None:
        self._settle(harmonics=arguments.integer("harmonics", self.harmonics, 1, MAX_COLUMNS // 2))
        message = f"`period` must be a number above 0, 'day', 'week' or 'year', got {self.period!r}"
        if isinstance(self.period, str):
            if self.period not in _CALENDAR_DTYPES:
                raise ValueError(message)
        elif arguments.number("period", self.period) <= 0:
            raise ValueError(message)
        else:
            self._settle(period=arguments.exact_number("period", self.period))

    def check(self, field: Field) -> None:
        if isinstance(self.period, str):
            allowed = _CALENDAR_DTYPES[self.period]
            if not isinstance(field.dtype, allowed):
                needed = f"{' or '.join(map(str, allowed))} for period {self.period!r}"
                raise self.wrong_dtype(field, needed, "cast it, or give another period")
        elif field.dtype.is_temporal():
            remedy = "give 'day', 'week' or 'year' as the period"
            raise self.wrong_dtype(field, f"a numeric column for period {self.period!r}", remedy)
        else:
            super().check(field)

    def outputs(self, inputs: Sequence[Field], stats: Record | None) -> list[Field]:
        (field,) = inputs
        return [
            Field(f"{field.name}_{wave}{k if k > 1 else ''}", dtypes.float_output(field.dtype))
            for k in range(1, self.harmonics + 1)
            for wave in ("sin", "cos")
        ]

    def compute(self, xs: Sequence[Operand], p: Record) -> list[Node]:
        (x,), period = xs, self.period
        turns = _calendar_turns(x, period) if isinstance(period, str) else _turns(x, period)
        angles = [turns * (math.tau * k) for k in range(1, self.harmonics + 1)]
        return [wave for angle in angles for wave in (angle.apply("sin"), angle.apply("cos"))]


def _turns(x: Operand, period: float) -> Node:
    """Return how far through its cycle each number is."""
    length, scale = period.as_integer_ratio()
    if dtypes.is_whole(x.dtype) and length < 2**63:
        rest = x.ticks % length
        if scale > 1:
            rest = rest.cast(INT128) * (scale % length) % length
        return divide(rest, float(length))
    cycles = divide(x.value, float(period)).apply("floor")
    return divide(x.value - cycles * float(period), float(period))


def _calendar_turns(x: Operand, period: str) -> Node:
    if isinstance(x.dtype, pl.Duration):
        return _turns(x, (7 if period == "week" else 1) * DAY // dtypes.tick(x.dtype))
    wall_time = _wall_time(x)

    def part(name: str) -> Node:
        return Call("date_part", (wall_time.raw,), INT64, name)

    day = divide(_since_midnight(wall_time), float(DAY))
    if period == "day":
        return day
    if period == "week":
        return divide(part("weekday") - 1 + day, 7.0)
    days = is_leap(part("year")).cast(FLOAT64) + 365
    return (part("ordinal_day") - 1 + day) / days


@saved_as("time_of_day")
@dataclass(frozen=True)
class TimeOfDay(OneToOne[Record, Record]):
    """The slot of the day that a time falls in."""

    every: str | dt.timedelta

    def __post_init__(self) -> None:
        if not DAY / MAX_BINS <= self._nanoseconds <= DAY:
            raise ValueError(
                f"`every` must be at most a day, and make at most {MAX_BINS:,} slots, "
                f"got {self.every!r}"
            )

    @property
    def _nanoseconds(self) -> int:
        if isinstance(self.every, dt.timedelta):
            return self.every // dt.timedelta(microseconds=1) * 1000
        message = f"`every` must be a timedelta or a duration such as '15m', got {self.every!r}"
        if not isinstance(self.every, str):
            raise TypeError(message)
        try:
            later = pl.Series([0], dtype=pl.Datetime("ns")).dt.offset_by(self.every)
        except pl.exceptions.PolarsError:
            raise ValueError(message) from None
        return int(later.to_physical().item())

    def check(self, field: Field) -> None:
        if not isinstance(field.dtype, pl.Time | pl.Datetime):
            remedy = "parse or cast it first, as with .str.to_datetime()"
            raise self.wrong_dtype(field, "a Time or Datetime column", remedy)

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.UInt32()

    def known_outputs(self) -> Sequence[int]:
        return range(-(-DAY // self._nanoseconds))

    def formula(self, x: Operand, p: Record) -> Node:
        return (_since_midnight(_wall_time(x)) // self._nanoseconds).cast(dtypes.UINT32)
