"""Operations in terms of simpler ones, for the engines that lack them or are slow at them.

Engines that share these definitions agree to the last bit.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import polars as pl

from polars_scale._core.arrays import to_series
from polars_scale._core.dtypes import UINT32
from polars_scale._formula.functions import look_up, uniform, where
from polars_scale._formula.nodes import Call, Lookup, Node, Rank, Term, known
from polars_scale._formula.operations import Operation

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


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    first, second, *rest = coefficients
    return reduce(lambda total, coefficient: total * x + coefficient, rest, x * first + second)


def log_of_sum(rounded: Node, x: Node, *, near_one: Node, far: Term = 0.0) -> Node:
    """Return log(1 + x) from the rounded sum, by adding back what rounding took.

    Where not `near_one`, return log(rounded) + `far`.
    """
    return rounded.apply("log") + where(near_one, (x - (rounded - 1)) / rounded, far)


def _log1p(x: Node) -> Node:
    # At -1 the correction would be 0 / 0.
    return log_of_sum(x + 1, x, near_one=abs(x) < 1)


def _expm1(x: Node, rate: Node) -> Node:
    power = x * rate
    small = x * 2 / (_polynomial(power * power, _COTH_SERIES) - power)
    return where(abs(power) < 0.25, small, (power.apply("exp") - 1) * (1 / rate))


def _normal_score(level: Node) -> Node:
    offset = level - 0.5
    inner = 0.180625 - offset * offset
    outer = (-where(offset < 0, level, 1 - level).apply("log")).apply("sqrt") - 1.6
    return where(
        inner >= 0,
        offset * _polynomial(inner, _CENTRE[0]) / _polynomial(inner, _CENTRE[1]),
        offset.apply("sign") * _polynomial(outer, _TAIL[0]) / _polynomial(outer, _TAIL[1]),
    )


DEFINITIONS: dict[Operation, Callable[..., Node]] = {
    "log1p": _log1p,
    "expm1": _expm1,
    "normal_score": _normal_score,
}


def floored(node: Call) -> Node:
    """Return `//` or `%` of floats by the steps that give Polars' bits."""
    (x, divisor), dtype = node.args, node.dtype
    whole = Call("floor", (Call("divide", node.args, dtype),), dtype)
    if node.operation == "floor_divide":
        return whole
    return Call("subtract", (x, Call("multiply", (divisor, whole), dtype)), dtype)


def is_leap(year: Node) -> Node:
    return (year % 4).eq(0) & (~(year % 100).eq(0) | (year % 400).eq(0))


def bisected(rank: Rank, x: Node, group: Node) -> Node:
    """Return a `Rank` of these operands as a binary search through look-ups."""
    sizes = np.diff(rank.offsets)
    # With an entry put first, each place holds the threshold that leads to it.
    thresholds = to_series(np.concatenate([np.zeros(1, rank.thresholds.dtype), rank.thresholds]))
    start: Node = Lookup(pl.Series(rank.offsets[:-1]), group)
    found, places = start, sizes + 1
    while places.max() > 1:
        half = places // 2
        trial = found + look_up(uniform(known(half)), group)
        found, places = where(x >= Lookup(thresholds, trial), trial, found), places - half
    return (found - start).cast(UINT32)
