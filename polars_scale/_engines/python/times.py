"""Dates and times, which this engine holds as counts of their unit."""

import datetime as dt
from collections.abc import Callable
from zoneinfo import ZoneInfo

import polars as pl

from polars_scale._core import dtypes

EPOCH = dt.datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=dt.UTC)
MICROSECOND = dt.timedelta(microseconds=1)
_EPOCH_DAY = EPOCH.toordinal()
# The calendar repeats after 400 years, which brings any day within Python's range.
_CYCLE_DAYS, _CYCLE_YEARS = 146_097, 400
# Python has no zones before the year 1, and Polars keeps the last offset of 2099 from then on.
_FIRST_SECOND, _LAST_SECOND = -60_000_000_000, 4_102_444_800

_PARTS: dict[str, Callable[[dt.date], int]] = {
    "year": lambda day: day.year,
    "month": lambda day: day.month,
    "day": lambda day: day.day,
    "ordinal_day": lambda day: day.timetuple().tm_yday,
    "weekday": dt.date.isoweekday,
    "week": lambda day: day.isocalendar().week,
    "is_leap_year": lambda day: (dt.date(day.year, 3, 1) - dt.timedelta(1)).day == 29,
}


def date_part(part: str, dtype: pl.DataType) -> Callable[[int], int]:
    read, per_day = _PARTS[part], dtypes.NANOSECONDS_PER_DAY // dtypes.tick(dtype)

    def part_of(ticks: int) -> int:
        cycles, days = divmod(ticks // per_day, _CYCLE_DAYS)
        found = read(dt.date.fromordinal(_EPOCH_DAY + days))
        return found + cycles * _CYCLE_YEARS if part == "year" else found

    return part_of


def wall_time(zone: str, dtype: pl.DataType) -> Callable[[int], int]:
    local, per_second = ZoneInfo(zone), 10**9 // dtypes.tick(dtype)

    def shifted(ticks: int) -> int:
        seconds = min(max(ticks // per_second, _FIRST_SECOND), _LAST_SECOND)
        offset = (UTC_EPOCH + dt.timedelta(0, seconds)).astimezone(local).utcoffset()
        assert offset is not None
        return ticks + int(offset.total_seconds()) * per_second

    return shifted


def as_object(dtype: pl.DataType) -> Callable[[int], object]:
    """Return what turns ticks into Python's own type, which stops at microseconds."""
    tick = dtypes.tick(dtype)

    def span(ticks: int) -> dt.timedelta:
        return ticks * tick // 1000 * MICROSECOND

    if isinstance(dtype, pl.Duration):
        return lambda ticks: span(ticks) if ticks >= 0 else -span(-ticks)
    if isinstance(dtype, pl.Date):
        return lambda ticks: (EPOCH + span(ticks)).date()
    if isinstance(dtype, pl.Time):
        return lambda ticks: (EPOCH + span(ticks)).time()
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        zone = ZoneInfo(dtype.time_zone)
        return lambda ticks: (UTC_EPOCH + span(ticks)).astimezone(zone)
    return lambda ticks: EPOCH + span(ticks)
