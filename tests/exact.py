"""The transforms' definitions in exact fractions, and columns to try them on."""

import math
from fractions import Fraction
from itertools import pairwise

import polars as pl
from hypothesis import assume
from hypothesis import strategies as st
from ways import INF, NAN

_INTEGERS = {
    pl.Int8: (-(2**7), 2**7 - 1),
    pl.UInt32: (0, 2**32 - 1),
    pl.Int64: (-(2**63), 2**63 - 1),
    pl.UInt64: (0, 2**64 - 1),
}


@st.composite
def columns(draw, dtypes=(*_INTEGERS, pl.Float32, pl.Float64)):
    """A column in two chunks, with ties, gaps and large offsets, and two usable values or more."""
    dtype = draw(st.sampled_from(dtypes))
    if dtype in _INTEGERS:
        low, high = _INTEGERS[dtype]
        offset = draw(st.integers(low, high - 50))
        numbers = draw(st.sampled_from([st.integers(low, high), st.integers(offset, offset + 50)]))
        gaps = st.none()
    else:
        offset = draw(st.sampled_from([0.0, 0.0, -1e3, 1e9]))
        sizes = st.floats(-1e6, 1e6).filter(lambda v: v == 0 or abs(v) > 1e-20)
        numbers = (sizes | st.integers(-9, 9)).map(lambda value: offset + value)
        gaps = st.sampled_from([None, NAN, INF, -INF])
    values = draw(st.lists(numbers, min_size=2, max_size=25)) + draw(st.lists(gaps, max_size=3))
    series = pl.Series("x", draw(st.permutations(values)), dtype)
    assume(not is_noise(usable(series), dtype))
    cut = draw(st.integers(0, len(series)))
    return pl.concat([series[:cut], series[cut:]], rechunk=False)


def is_noise(values, dtype):
    """Tell whether floats differ by so few ulps that they may count as a constant."""
    epsilon = 2.0**-23 if dtype == pl.Float32 else 2.0**-52 if dtype == pl.Float64 else 0
    return 0 < max(values) - min(values) <= 8 * epsilon * max(map(abs, values))


def usable(series):
    return [Fraction(value) for value in series if value is not None and math.isfinite(value)]


def where_usable(series, output):
    return [
        y
        for value, y in zip(series, output, strict=True)
        if value is not None and math.isfinite(value)
    ]


def quantile(values, level):
    ordered, position = sorted(values), (len(values) - 1) * Fraction(level)
    lower, upper = ordered[math.floor(position)], ordered[math.ceil(position)]
    return lower + (upper - lower) * (position % 1)


def slack(series, spread):
    """Return how far rounding may move an output: 1e-12, or a few Float64 ulps of the input."""
    ulps = (
        4 * math.ulp(max(map(abs, usable(series))))
        if series.dtype not in (pl.Int64, pl.UInt64)
        else 0
    )
    return (1e-6 if series.dtype == pl.Float32 else 1e-12) + float(ulps / spread)


def in_order(values, outputs, tolerance=0):
    pairs = sorted(zip(values, outputs, strict=True))
    return all(
        y <= next_y + tolerance and (value < next_value or y == next_y)
        for (value, y), (next_value, next_y) in pairwise(pairs)
    )
