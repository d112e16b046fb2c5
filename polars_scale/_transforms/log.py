"""Logarithms and exponentials. None of them learns from the data."""

import math
from dataclasses import dataclass

from polars_scale._core import arguments
from polars_scale._core.dtypes import FLOAT64, INT128
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.functions import expm1, where
from polars_scale._formula.nodes import Call, Known, Node, known
from polars_scale._formula.operand import Operand
from polars_scale._formula.records import Record
from polars_scale._transforms.base import Invertible, saved_as


@dataclass(frozen=True)
class DomainLimited(Invertible[Record, Record]):
    """A function that is not defined for every number."""

    takes_arrays = True

    strict: bool

    def __post_init__(self) -> None:
        self._settle(strict=arguments.flag("strict", self.strict))

    def within_domain(
        self, x: Operand, result: Node, *, bad: Node, values: str, remedy: str
    ) -> Node:
        function = self.name.removesuffix("_domain")
        return x.require(
            result,
            bad=bad,
            finding=f"has values {values}, outside the domain of {function}",
            remedy=f"pass strict=False to get null for them, or {remedy}",
            strict=self.strict,
        )


@saved_as("log")
@dataclass(frozen=True)
class Log(DomainLimited):
    """`log(x + offset)`, to any base."""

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

    def formula(self, x: Operand, p: Record) -> Node:
        shifted = x - self._zero(x) if self.offset else x.value
        return self.within_domain(
            x,
            shifted.apply("log") if self.base == math.e else shifted.apply("log_base", self.base),
            bad=shifted <= 0,
            values=f"at or below {0 - self.offset:g}",
            remedy="use offset=, log1p() for zeros, or symlog() for negatives",
        )

    def inverse(self, y: Operand, p: Record) -> Node:
        if self.base == math.e:
            return y.value.apply("exp") - float(self.offset)
        return Call("power", (known(self.base), y.value), FLOAT64) - float(self.offset)

    def _zero(self, x: Operand) -> ExactValue:
        if x.exact.is_whole and abs(self.offset) >= 2**52:
            return ExactValue(Known(-int(self.offset), INT128))
        return ExactValue(known(-float(self.offset)))


@saved_as("log1p")
@dataclass(frozen=True)
class Log1p(DomainLimited):
    """`log(1 + x)`."""

    def formula(self, x: Operand, p: Record) -> Node:
        y = x.value.apply("log1p")
        return self.within_domain(
            x, y, bad=x.value <= -1, values="at or below -1", remedy="use symlog()"
        )

    def inverse(self, y: Operand, p: Record) -> Node:
        return expm1(y.value)


@saved_as("logit")
@dataclass(frozen=True)
class Logit(DomainLimited):
    """`log(x / (1 - x))`."""

    def formula(self, x: Operand, p: Record) -> Node:
        rest = 1 - x.value
        return self.within_domain(
            x,
            (x.value / rest).apply("log"),
            bad=(x.value <= 0) | (rest <= 0),
            values="that are not strictly between 0 and 1",
            remedy="clip them first",
        )

    def inverse(self, y: Operand, p: Record) -> Node:
        return 1 / (1 + (-y.value).apply("exp"))


@saved_as("symlog")
@dataclass(frozen=True)
class SymLog(Invertible[Record, Record]):
    """`sign(x) * log(1 + abs(x))`."""

    takes_arrays = True

    def formula(self, x: Operand, p: Record) -> Node:
        return abs(x.value).apply("log1p") * where(x.value < 0, -1.0, 1.0)

    def inverse(self, y: Operand, p: Record) -> Node:
        return expm1(abs(y.value)) * where(y.value < 0, -1.0, 1.0)


@saved_as("exp")
@dataclass(frozen=True)
class Exp(Invertible[Record, Record]):
    """`e ** x`."""

    takes_arrays = True

    def formula(self, x: Operand, p: Record) -> Node:
        return x.value.apply("exp")

    def inverse(self, y: Operand, p: Record) -> Node:
        return y.value.apply("log")

    def unreachable(self, y: Operand, p: Record) -> Node:
        return y.value < 0


@saved_as("expm1")
@dataclass(frozen=True)
class Expm1(Invertible[Record, Record]):
    """`e ** x - 1`."""

    takes_arrays = True

    def formula(self, x: Operand, p: Record) -> Node:
        return expm1(x.value)

    def inverse(self, y: Operand, p: Record) -> Node:
        return y.value.apply("log1p")

    def unreachable(self, y: Operand, p: Record) -> Node:
        return y.value < -1
