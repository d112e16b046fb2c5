"""The closed set of operations, and what the numeric ones give on arrays.

Each means what it means in Polars: a null operand gives null unless noted, NaN equals itself
and is above every number, a float's overflow or domain error gives inf or NaN, and an integer
wraps around in its dtype. An engine may compute both branches of a choice for every row.
"""

from collections.abc import Callable
from functools import reduce
from typing import Literal

import numpy as np

from polars_scale._core.arrays import Array

type Arithmetic = Literal[
    "add",
    "subtract",
    "multiply",
    "divide",  # of floats
    "floor_divide",  # floor(x / y), and an integer by 0 is null
    "modulo",  # x - y * floor(x / y), so a float by 0 is NaN. An integer by 0 is null
    "negate",
    "abs",
    "sign",  # -1, 0 or 1 in the operand's dtype, and NaN for NaN
    "sqrt",  # of floats, like the next three
    "floor",
    "ceil",
    "round",  # half to even, as round(x * 10**option) / 10**option, or x if that is not finite
    "clip",  # (x, low, high) with low <= high. NaN stays NaN, and a null or NaN bound is none
    "sum",  # of any number of operands: from the left up to 32, and in any order beyond
    "maximum",  # of any number of numbers, skipping null and NaN while there is a number
    "minimum",
]
# `get_args` reads this, and would find nothing behind a type statement.
Transcendental = Literal[
    "power",  # of floats, as C's pow
    "log",
    "log_base",  # to base `option`, and exact on whole powers of 2 and 10
    "log1p",
    "exp",
    "expm1",  # of (x, rate), as expm1(rate * x) / rate, accurate however small the rate
    "sin",
    "cos",
    "normal_score",  # the inverse of `normal_level`, for levels from 1e-12 to 1 - 1e-12
    "normal_level",  # the standard normal distribution function
]
type Logic = Literal[
    "less",  # of numbers, or of Strings by code point, like the next
    "less_equal",
    "equal",  # of numbers, Booleans or Strings
    "and",  # false with null is false
    "or",  # true with null is true
    "not",
    "is_null",  # of any dtype, and never null
    "is_nan",  # of floats, like the next
    "is_finite",
    "where",  # (condition, then, otherwise) of any dtype, where a null condition is false
    "coalesce",  # the first of any number of operands that is not null
]
type Conversion = Literal[
    # To the node's dtype. A value that does not fit raises. The casts are:
    # - among numbers and Booleans. A float loses its fraction, and all but 0 is true;
    # - among String, Enum and Categorical, by the text;
    # - from an integer or Boolean to String, as "-12" and "true";
    # - from String to an integer or float, as "+12", "1e-3", "inf" or "NaN", with no spaces;
    # - from an Int64 count of ticks to a temporal dtype.
    "cast",
    "try_cast",  # the same, but a value that does not fit gives null
    "ticks",  # a temporal value's count of its unit, as Int64. An instant's is in UTC
    "label",  # the Enum value of a code
    "field",  # of a struct, named by `option`
    "item",  # of an Array, at position `option`
    "array",  # of the operands
]
type Calendar = Literal[
    "wall_time",  # an instant's naive time in the zone `option`
    "date_part",  # the `DatePart` that `option` names, of a Date or a naive Datetime
]
type DatePart = Literal[
    "year",
    "month",  # from 1, like all below
    "day",
    "ordinal_day",
    "weekday",  # Monday is 1
    "week",  # as in ISO 8601
    "is_leap_year",  # a Boolean
]
type Text = Literal[
    "length",  # of a String in code points, as UInt32
    "lowercase",  # by Unicode's full mapping, as `str.lower`
    "strip",  # any of the characters in `option`, from both ends
    "slice",  # (x, start, length) in code points, with Int64 bounds that are at least 0
]
type OnStatistics = Literal[
    "tanh",
    "binade",  # the greatest power of two that is not above the absolute value
    "next_up",  # the least Float64 above the value
]
"""These derive parameters, so only arrays and inline expressions ever meet them."""

type Operation = Arithmetic | Transcendental | Logic | Conversion | Calendar | Text | OnStatistics


def _less(first: Array, second: Array) -> Array:
    if not _has_nan(second):
        return np.less(first, second)
    return ~np.greater_equal(first, second) & (first == first)


def _less_equal(first: Array, second: Array) -> Array:
    if not _has_nan(second):
        return np.less_equal(first, second)
    return np.less_equal(first, second) | (second != second)


def _equal(first: Array, second: Array) -> Array:
    if not _has_nan(second):
        return np.equal(first, second)
    return np.equal(first, second) | ((first != first) & (second != second))


def _has_nan(values: Array) -> bool:
    unequal = values != values
    return bool(unequal.any() if isinstance(unequal, np.ndarray) else unequal)


def _binade(values: Array) -> Array:
    return (np.asarray(values).view(np.int64) & (0x7FF << 52)).view(np.float64)


def _folded(function: np.ufunc) -> Callable[..., Array]:
    return lambda *operands: reduce(function, operands)


ON_ARRAYS: dict[Operation, Callable[..., Array]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "floor_divide": np.floor_divide,
    "modulo": np.remainder,
    "negate": np.negative,
    "abs": np.absolute,
    "sign": np.sign,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "clip": np.clip,
    "sum": _folded(np.add),
    "maximum": _folded(np.fmax),
    "minimum": _folded(np.fmin),
    "power": np.power,
    "log": np.log,
    "log1p": np.log1p,
    "exp": np.exp,
    "sin": np.sin,
    "cos": np.cos,
    "less": _less,
    "less_equal": _less_equal,
    "equal": _equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "is_nan": np.isnan,
    "is_finite": np.isfinite,
    "where": np.where,
    "tanh": np.tanh,
    "binade": _binade,
    "next_up": lambda values: np.nextafter(values, np.inf),
}
"""For operands without nulls. Known values are folded with these, and the NumPy engine too."""
