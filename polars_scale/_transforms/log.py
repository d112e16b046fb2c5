"""Logarithms and exponentials. None of them learns from the data."""

import math
from dataclasses import dataclass

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.column import Operand
from polars_scale._core.guard import require
from polars_scale._core.numbers import minus
from polars_scale._core.point import Point
from polars_scale._transforms.base import Invertible, Parameters
from polars_scale._transforms.elementary import expm1, log1p


@dataclass(frozen=True)
class Partial(Invertible):
    """A function that is not defined for every number."""

    strict: bool

    def __post_init__(self) -> None:
        self._settle(strict=arguments.flag("strict", self.strict))

    def within_domain(
        self, x: Operand, result: pl.Expr, *, bad: pl.Expr, values: str, remedy: str
    ) -> pl.Expr:
        message = (
            f"column {x.field.name!r} has values {values}, "
            f"outside the domain of {self.name.removesuffix('_domain')}; "
            f"pass strict=False to get null for them, or {remedy}"
        )
        return require(result, bad=bad, message=message, strict=self.strict)


def _rounded(y: pl.Expr) -> pl.Expr:
    """Round off the last two bits, which a change of base spoils: log10(1000) must be 3."""
    return ((y.reinterpret(dtype=pl.Int64) + 2) & -4).reinterpret(dtype=pl.Float64)


@dataclass(frozen=True)
class Log(Partial):
    name = "log"

    base: float
    offset: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(
            base=arguments.number("base", self.base),
            offset=arguments.exact_number("offset", self.offset),
        )
        if self.base <= 0 or self.base == 1:
            raise ValueError(f"`base` must be above 0 and not 1, got {self.base!r}")

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        shifted = x.let(x - self._zero(x)) if self.offset else x.value
        y = shifted.log() if self.base == math.e else _rounded(shifted.log(self.base))
        return self.within_domain(
            x,
            y,
            bad=shifted <= 0,
            values=f"at or below {0 - self.offset:g}",
            remedy="use offset=, log1p() for zeros, or symlog() for negatives",
        )

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        power = y.value.exp() if self.base == math.e else pl.lit(self.base).pow(y.value)
        original: pl.Expr = minus(power, float(self.offset))
        return original

    def _zero(self, x: Operand) -> Point:
        if x.point.whole and abs(self.offset) >= 2**52:
            return Point(-int(self.offset), whole=True)
        return Point(-float(self.offset))


@dataclass(frozen=True)
class Log1p(Partial):
    name = "log1p"

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return self.within_domain(
            x, log1p(x.value), bad=x.value <= -1, values="at or below -1", remedy="use symlog()"
        )

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        return expm1(y.value, y.let)


@dataclass(frozen=True)
class Logit(Partial):
    name = "logit"

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return self.within_domain(
            x,
            (x.value / (1 - x.value)).log(),
            bad=(x.value <= 0) | ((x.value >= 1) & x.is_present),
            values="that are not strictly between 0 and 1",
            remedy="clip them first",
        )

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        return 1 / (1 + (-y.value).exp())


@dataclass(frozen=True)
class SymLog(Invertible):
    name = "symlog"

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        size = log1p(x.value.abs())
        return size * pl.when(x.value < 0).then(-1.0).otherwise(1.0)

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        return y.value.sign() * expm1(y.value.abs(), y.let)


@dataclass(frozen=True)
class Exp(Invertible):
    name = "exp"

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return x.value.exp()

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        return y.value.log()

    def unreachable(self, y: Operand, p: Parameters) -> pl.Expr:
        return y.value < 0


@dataclass(frozen=True)
class Expm1(Invertible):
    name = "expm1"

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return expm1(x.value, x.let)

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        return y.value.log1p()

    def unreachable(self, y: Operand, p: Parameters) -> pl.Expr:
        return y.value < -1
