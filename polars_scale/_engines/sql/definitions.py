"""Operations that SQL lacks, or that databases disagree on, in terms of simpler ones."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Integers
from polars_scale._core.dtypes import FLOAT64, INT64
from polars_scale._formula.functions import look_up, where
from polars_scale._formula.nodes import Call, Node, Rank, known
from polars_scale._formula.rewrite import rewritten
from polars_scale._formula.series import DEFINITIONS, floored, is_leap

_SECONDS_PER_DAY = 86_400
# The days from 1970 back to 1830 and on to 2101. Polars knows no change of offset beyond them.
_ZONED_DAYS = (-51_134, 47_847)


def lowered(results: Sequence[Node]) -> list[Node]:
    def lower(node: Node) -> Node:
        if not isinstance(node, Call):
            return node
        x, option = node.args[0], node.option
        match node.operation, option:
            case operation, _ if operation in DEFINITIONS:
                return DEFINITIONS[operation](*node.args)
            case "floor_divide" | "modulo", _ if dtypes.is_float(node.dtype):
                return floored(node)
            case "round", int() if option and dtypes.is_float(node.dtype):
                scale = 10.0 ** min(option, 308)
                whole = (x.cast(FLOAT64) * scale).apply("round")
                rounded = (whole / scale).cast(node.dtype)
                return where(rounded.test("is_finite"), rounded, x)
            case "wall_time", str():
                return _wall_time(x, option).cast(node.dtype)
            case "date_part", str():
                return _date_part(_days(x), option).cast(node.dtype)
        return node

    return rewritten(results, lower)


def _days(x: Node) -> Node:
    ticks, per_day = Call("ticks", (x,), INT64), dtypes.NANOSECONDS_PER_DAY // dtypes.tick(x.dtype)
    return ticks // per_day if per_day > 1 else ticks


def _date_part(days: Node, part: str) -> Node:
    """Reduce a part to the year, month, day or day of the year, of a count of days."""
    weekday = (days + 3) % 7
    if part == "weekday":
        return weekday + 1
    if part == "week":
        # A week belongs to the year of its Thursday.
        return (_date_part(days - weekday + 3, "ordinal_day") + 6) // 7
    if part == "is_leap_year":
        return is_leap(_date_part(days, "year"))
    return Call("date_part", (days,), INT64, part)


def _wall_time(x: Node, zone: str) -> Node:
    """Add the zone's offset as Polars has it, whatever zones the database knows."""
    ticks, per_second = Call("ticks", (x,), INT64), 10**9 // dtypes.tick(x.dtype)
    changes, offsets = _offsets(zone)
    period = Rank(changes * per_second, np.array([0, len(changes)]), (ticks,))
    return ticks + look_up(known(offsets * per_second), period)


@cache
def _offsets(zone: str) -> tuple[Integers, Integers]:
    """Return the seconds at which a zone's offset changes, and its offsets around them."""

    def offset(seconds: Integers) -> Integers:
        instants = pl.Series(seconds * 1000).cast(pl.Datetime("ms", "UTC"))
        wall = instants.dt.convert_time_zone(zone).dt.replace_time_zone(None)
        return wall.to_physical().to_numpy() // 1000 - seconds

    days = np.arange(*_ZONED_DAYS) * _SECONDS_PER_DAY
    daily = offset(days)
    (changed,) = np.nonzero(np.diff(daily))
    last = days[changed]
    for power in reversed(range(_SECONDS_PER_DAY.bit_length())):
        trial = np.minimum(last + 2**power, days[changed + 1])
        last = np.where(offset(trial) == daily[changed], trial, last)
    return last + 1, np.concatenate([daily[:1], daily[changed + 1]])
