"""Functions that Polars lacks, or has only in a slow form, as native expressions."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

import polars as pl

from polars_scale._core.numbers import Number, times

Let: TypeAlias = Callable[[pl.Expr], pl.Expr]

# The series of x * coth(x / 2) in powers of x², highest first; exact for |x| < 1/4.
_COTH_SERIES = (1 / 23_950_080, -1 / 604_800, 1 / 15_120, -1 / 360, 1 / 6, 2.0)

# Rational approximations from Wichura (1988), Algorithm AS 241, highest power first.
# fmt: off
_CENTRE = (
    (2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4,
     4.5921953931549871457e4, 1.3731693765509461125e4, 1.9715909503065514427e3,
     1.3314166789178437745e2, 3.3871328727963666080),
    (5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4,
     2.1213794301586595867e4, 5.3941960214247511077e3, 6.8718700749205790830e2,
     4.2313330701600911252e1, 1.0),
)
_TAIL = (
    (7.7454501427834140764e-4, 2.2723844989269184583e-2, 2.4178072517745061177e-1,
     1.2704582524523683826, 3.6478483247632046050, 5.7694972214606914055,
     4.6303378461565452959, 1.4234371107496835773),
    (1.0507500716444168432e-9, 5.4759380849953449460e-4, 1.5198666563616457197e-2,
     1.4810397642748007459e-1, 6.8976733498510000455e-1, 1.6763848301838038494,
     2.0531916266377588219, 1.0),
)
# fmt: on


def _polynomial(x: pl.Expr, coefficients: Sequence[float]) -> pl.Expr:
    first, second, *rest = coefficients
    return reduce(lambda total, coefficient: total * x + coefficient, rest, x * first + second)


def log_of_sum(rounded: pl.Expr, x: pl.Expr, *, near_one: pl.Expr, far: Number = 0.0) -> pl.Expr:
    """Return log(1 + x) from the rounded sum, by adding back what rounding took.

    Where not `near_one`, return log(rounded) + `far`.
    """
    return rounded.log() + pl.when(near_one).then((x - (rounded - 1)) / rounded).otherwise(far)


def log1p(x: pl.Expr) -> pl.Expr:
    return log_of_sum(x + 1, x, near_one=x < 1)


def expm1(x: pl.Expr, let: Let, rate: Number = 1.0) -> pl.Expr:
    """Return (exp(rate * x) - 1) / rate, accurate however small the rate or x."""
    power = times(x, rate)
    power = x if power is x else let(power)
    small = x * 2 / (_polynomial(let(power * power), _COTH_SERIES) - power)
    return pl.when(power.abs() < 0.25).then(small).otherwise(times(power.exp() - 1, 1 / rate))


def normal_quantile(level: pl.Expr, let: Let) -> pl.Expr:
    """Return the normal score of levels from 1e-12 to 1 - 1e-12."""
    offset = let(level - 0.5)
    inner = let(0.180625 - offset * offset)
    tail = pl.when(offset < 0).then(level).otherwise(1 - level)
    outer = let((-tail.log()).sqrt() - 1.6)
    return (
        pl.when(inner >= 0)
        .then(offset * _polynomial(inner, _CENTRE[0]) / _polynomial(inner, _CENTRE[1]))
        .otherwise(offset.sign() * _polynomial(outer, _TAIL[0]) / _polynomial(outer, _TAIL[1]))
    )


def normal_level(score: pl.Expr) -> pl.Expr:
    return (score * -math.sqrt(0.5)).erfc() * 0.5
