"""Bins written as intervals, such as `[18, 65)`."""

import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import count, pairwise

import polars as pl

from polars_scale._core import dtypes
from polars_scale._formula.operand import NOISE_ULPS

# Rounding moves a learned edge by at most this share of a bin beside it, and of itself.
_MOST_MOVED = Fraction(1, 200)
# The nanoseconds of the round times that are tried: a minute, a second and so on.
_ROUND_TIMES = (60 * 10**9, 10**9, 10**6, 10**3, 1)
# From here on, floats are written with an exponent.
_HUGE = 10**16


def intervals(edges: Sequence[str], goes_up: Sequence[bool], closed: str, bins: int) -> list[str]:
    """Name so many bins, each differently. `goes_up` tells which edges are in the bin above.

    Bins past the last edge are spare.
    """
    ends = [
        ("-inf", closed == "left"),
        *zip(edges, goes_up, strict=True),
        ("inf", closed == "left"),
    ]
    names = [
        f"{'[' if has_low else '('}{low}, {high}{')' if lacks_high else ']'}"
        for (low, has_low), (high, lacks_high) in pairwise(ends)
    ]
    uses = Counter(names)
    names = [name if uses[name] == 1 else f"{name} #{i}" for i, name in enumerate(names)]
    return names + [f"spare #{i}" for i in range(len(names), bins)]


def given_texts(edges: Sequence[object]) -> list[str]:
    """Write edges that the user chose, in full."""
    if isinstance(edges[0], int | float):
        return [repr(edge).removesuffix(".0") for edge in edges]
    return _time_texts(pl.Series(edges))


def learned_texts(points: Sequence[Fraction], dtype: pl.DataType, closed: str) -> list[str]:
    """Write the edges between a minimum and a maximum, in few digits."""
    distinct = sorted(set(points))
    gaps = [high - low for low, high in pairwise(distinct)]
    room = {
        point: min(gaps[max(i - 1, 0) : i + 1], default=abs(point)) * _MOST_MOVED
        for i, point in enumerate(distinct)
    }
    edges = points[1:-1]
    if dtype.is_temporal():
        ticks = [_round_time(edge, room[edge], dtype, closed) for edge in edges]
        return _time_texts(pl.Series(ticks, dtype=pl.Int64).cast(dtype))
    # An edge that should be 0 carries the rounding of the values that it was computed from.
    noise = Fraction(NOISE_ULPS * dtypes.epsilon(dtype)) * len(points) / _MOST_MOVED
    return [
        _short(edge, min(room[edge], max(abs(edge) * _MOST_MOVED, room[edge] * noise)), dtype)
        for edge in edges
    ]


def _short(edge: Fraction, room: Fraction, dtype: pl.DataType) -> str:
    is_whole = dtype.is_integer() or isinstance(dtype, pl.Boolean)
    if not float(room):
        return repr(float(edge)).removesuffix(".0")
    is_plain = is_whole or abs(edge) < _HUGE
    coarsest = math.floor(-math.log10(room)) - 1
    for places in count(max(coarsest, 0) if is_plain else coarsest):
        rounded = round(edge, places)
        # On whole numbers, the rounded edge must also have the same ones on each side.
        crosses = is_whole and _around(rounded) != _around(edge)
        if abs(rounded - edge) <= room and not crosses:
            break
    if not is_whole:
        return repr(float(rounded)).removesuffix(".0")
    digits = format(Decimal(f"{rounded * 10**places}e-{places}"), "f")
    return digits.rstrip("0").rstrip(".") if places else digits


def _around(value: Fraction) -> tuple[int, int]:
    return math.floor(value), math.ceil(value)


def _round_time(edge: Fraction, room: Fraction, dtype: pl.DataType, closed: str) -> int:
    """Round toward the closed side, which leaves all times that are as round in their bins."""
    toward = math.ceil if closed == "left" else math.floor
    steps = [max(time // dtypes.tick(dtype), 1) for time in _ROUND_TIMES]
    rounded = [toward(edge / step) * step for step in steps]
    end = dtypes.NANOSECONDS_PER_DAY if isinstance(dtype, pl.Time) else 2**63
    return next((t for t in rounded if abs(t - edge) <= room and abs(t) < end), rounded[-1])


def _time_texts(times: pl.Series) -> list[str]:
    dtype = times.dtype
    if isinstance(dtype, pl.Duration | pl.Date):
        return times.dt.to_string("polars" if isinstance(dtype, pl.Duration) else "iso").to_list()
    clock = (times.dt.time() if isinstance(dtype, pl.Datetime) else times).to_physical()
    layout = "%H:%M" if (clock % _ROUND_TIMES[0] == 0).all() else "%H:%M:%S%.f"
    if isinstance(dtype, pl.Datetime):
        zone = "%:z" if dtype.time_zone else ""
        layout = "%Y-%m-%d" if (clock == 0).all() else f"%Y-%m-%d {layout}{zone}"
    return times.dt.to_string(layout).to_list()
