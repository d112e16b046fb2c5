"""Checks of arguments, made at the call. Each returns a plain Python value."""

import math
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real

import numpy as np
import polars as pl


def number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise TypeError(f"`{name}` must be a number, got {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"`{name}` must be a finite number, got {value!r}")
    return float(value)


def exact_number(name: str, value: object) -> int | float:
    """Check a number, and keep an integer's digits."""
    rounded = number(name, value)
    return int(value) if isinstance(value, Integral) else rounded


def integer(name: str, value: object, least: int, most: int | None = None) -> int:
    allowed = f"of {least} or more" if most is None else f"from {least} to {most:,}"
    message = f"`{name}` must be an integer {allowed}, got {value!r}"
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(message)
    if int(value) < least or (most is not None and int(value) > most):
        raise ValueError(message)
    return int(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"`{name}` must be True or False, got {value!r}")
    return bool(value)


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        options = ", ".join(map(repr, allowed))
        raise ValueError(f"`{name}` must be one of {options}, got {value!r}")
    return value


def sequence(name: str, values: object, of: str) -> tuple[object, ...]:
    if isinstance(values, np.ndarray):
        values = pl.Series(values)
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise TypeError(f"`{name}` must be a list of {of}, got {values!r}")
    return tuple(v.item() if isinstance(v, np.generic) else v for v in values)


def quantile_pair(values: object) -> tuple[float, float]:
    levels = [number("quantiles", v) for v in sequence("quantiles", values, "two levels")]
    if len(levels) != 2 or not 0 <= levels[0] < levels[1] <= 1:
        raise ValueError(
            f"`quantiles` must be (low, high) with 0 <= low < high <= 1, got {values!r}"
        )
    return levels[0], levels[1]
