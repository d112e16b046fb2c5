"""Arithmetic on one value as Polars does it, where Python would raise or keep more digits."""

import math
import re
import struct
from collections.abc import Callable
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl

_NARROW: dict[type[pl.DataType], struct.Struct] = {
    pl.Float32: struct.Struct("<f"),
    pl.Float16: struct.Struct("<e"),
}
_FLOAT_BITS, _INTEGER_BITS = struct.Struct("<d"), struct.Struct("<q")
_INTEGER_TEXT = re.compile(r"([+-]?)0*([0-9]{1,39})")
_FLOAT_TEXT = re.compile(
    r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII
)


def rounding(dtype: pl.DataType) -> Callable[[float], float]:
    """Return the function that rounds a float to Float32 or Float16."""
    layout = _NARROW[type(dtype)]
    pack, unpack = layout.pack, layout.unpack

    def rounded(x: float) -> float:
        try:
            return unpack(pack(x))[0]
        except OverflowError:
            return math.copysign(math.inf, x)

    return rounded


def to_odd(x: int) -> float:
    """Convert so that rounding to a narrower float afterwards is as good as rounding once."""
    extra = max(x.bit_length() - 53, 0)
    return float((x >> extra | bool(x % (1 << extra))) << extra)


def of_decimal(x: Decimal, scale: int) -> float:
    """Round the digits and then divide them, as Polars does."""
    numerator, denominator = x.as_integer_ratio()
    return float(numerator * 10**scale // denominator) / float(10**scale)


def integer_of_text(text: str) -> int | None:
    found = _INTEGER_TEXT.fullmatch(text)
    return None if found is None else int(found[1] + found[2])


def float_of_text(text: str) -> float | None:
    return float(text) if _FLOAT_TEXT.fullmatch(text) else None


def _as_ieee(function: np.ufunc, *operands: float) -> float:
    """Give the infinity or NaN for which Python raises."""
    with np.errstate(all="ignore"):
        return float(function(*operands))


def _total(usual: Callable[..., float], special: np.ufunc) -> Callable[..., float]:
    def function(*operands: float) -> float:
        try:
            return usual(*operands)
        except ArithmeticError, ValueError:
            return _as_ieee(special, *operands)

    return function


by_zero = partial(_as_ieee, np.divide)
any_log, any_exp = _total(math.log, np.log), _total(math.exp, np.exp)
any_sqrt, power = _total(math.sqrt, np.sqrt), _total(math.pow, np.power)
sin, cos = _total(math.sin, np.sin), _total(math.cos, np.cos)


def _whole(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x


floor, ceil, _nearest = _whole(math.floor), _whole(math.ceil), _whole(round)


def round_to(x: float, factor: float) -> float:
    result = _nearest(x * factor) / factor
    return result if math.isfinite(result) else x


def log_base(x: float, base: float) -> float:
    """Round off the last two bits, which a change of base spoils."""
    result = any_log(x) / math.log(base)
    if not math.isfinite(result):
        return result
    (bits,) = _INTEGER_BITS.unpack(_FLOAT_BITS.pack(result))
    return _FLOAT_BITS.unpack(_INTEGER_BITS.pack((bits + 2) & -4))[0]


def normal_level(score: float) -> float:
    return math.erfc(score * -math.sqrt(0.5)) * 0.5


def extreme(choose: Callable[[list[float]], float], *values: float | None) -> float | None:
    """Take the least or greatest, skipping null and NaN while there is a number."""
    present = [value for value in values if value is not None]
    numbers = [value for value in present if value == value]
    return choose(numbers or present) if present else None
