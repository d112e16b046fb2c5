"""Arithmetic on statistics, wherever they come from.

Inline, a statistic is an aggregation. Fitted, it is an array with one entry per
group. These helpers and the usual operators work on both, so a transform derives
its parameters once.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_scale._core.lookup import LookUp, PerColumn

Number: TypeAlias = Any
"""A Polars expression, a NumPy array or a Python number."""


def is_expr(value: Number) -> bool:
    return isinstance(value, pl.Expr)


def where(condition: Number, then: Number, otherwise: Number) -> Number:
    if isinstance(condition, bool):
        return then if condition else otherwise
    if is_expr(condition):
        return pl.when(condition).then(then).otherwise(otherwise)
    return np.where(condition, then, otherwise)


def as_float(value: Number) -> Number:
    if is_expr(value):
        return value.cast(pl.Float64)
    return value.astype(float) if isinstance(value, np.ndarray) else float(value)


def as_unbounded(value: Number) -> Number:
    """Widen integers so that the product of two 64-bit values cannot wrap."""
    return value.cast(pl.Int128) if is_expr(value) else np.asarray(value).astype(object)


def replace_zero(value: Number, by: float) -> Number:
    # Names `value` once: eager Polars recomputes an aggregation at every mention.
    return value.replace(0.0, by) if is_expr(value) else np.where(value == 0, by, value)


def larger(first: Number, second: Number) -> Number:
    return pl.max_horizontal(first, second) if is_expr(first) else np.maximum(first, second)


def apply(function: str, value: Number) -> Number:
    """Call an elementary function that Polars and NumPy both have, such as `log`."""
    return getattr(value, function)() if is_expr(value) else getattr(np, function)(value)


def is_literal(value: Number, constant: float) -> bool:
    """Tell whether a term is known to be `constant`, so that it can be left out."""
    return isinstance(value, int | float) and value == constant


def plus(value: Number, term: Number) -> Number:
    return value if is_literal(term, 0) else value + term


def minus(value: Number, term: Number) -> Number:
    return value if is_literal(term, 0) else value - term


def divide(numerator: pl.Expr, divisor: Number, *, exact: bool = True) -> pl.Expr:
    """Divide in order, so that `divisor / divisor` is exactly 1, in a batch of any size.

    Polars divides by a scalar by multiplying with its reciprocal, except on a single row,
    and that makes 49 / 49 less than 1. Without `exact` the result may be off by that
    much, which is quicker.
    """
    known = divisor
    pick: Callable[[Number], Number] = _itself
    if isinstance(divisor, PerColumn):
        known, pick = divisor.entries, divisor.stacked.pick
    elif is_expr(divisor) and exact:
        return 1 / (divisor / numerator)
    elif is_expr(divisor):
        return numerator / divisor if isinstance(divisor, LookUp) else numerator * (1 / divisor)
    is_extreme = (abs(known) <= 1e-300) | (abs(known) >= 1e300)
    reciprocal = 1 / where(is_extreme, 1.0, known)
    quotient: pl.Expr = times(numerator, pick(reciprocal))
    if exact:
        quotient = times(quotient, pick(1 / where(is_extreme, 1.0, known * reciprocal)))
    if (is_extreme := pick(is_extreme)) is not False:
        quotient = where(is_extreme, 1 / (divisor / numerator), quotient)
    return quotient


def _itself(value: Number) -> Number:
    return value


def times(value: Number, factor: Number) -> Number:
    return value if is_literal(factor, 1) else value * factor
