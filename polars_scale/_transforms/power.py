"""Box-Cox and Yeo-Johnson.

Both are (size ** lmbda - 1) / lmbda, where size is x, or 1 + |x| with the sign put back and
2 - lmbda below zero. For a large |lmbda| that overflows, or rounds to a constant. So before it
is standardised, the curve is measured from an anchor, the end of the training range where it
is steepest:

    ((size / unit) ** rate - 1) / rate = expm1(rate * log(size / unit)) / rate

Here `unit` is the anchor's size. That only shifts and stretches the curve, and standardising
undoes both. Without `standardize` the unit is 1, and this is the textbook formula.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.errors import Problem
from polars_scale._formula.exact import ExactValue, choose
from polars_scale._formula.functions import divide, expm1, first_nonzero, maximum, require, where
from polars_scale._formula.nodes import FALSE, ONE, TRUE, ZERO, Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record
from polars_scale._formula.series import log_of_sum
from polars_scale._statistics.base import AnyStatistic
from polars_scale._statistics.exponent import NEAR_ZERO, Exponent, PowerFit
from polars_scale._statistics.extent import Extent, Extremes
from polars_scale._transforms.base import AnyTransform, Invertible, saved_as
from polars_scale._transforms.linear import ZScore, report_extremes
from polars_scale._transforms.log import DomainLimited

_REMEDY = "use standardize=True, or another lmbda"


@saved_as("boxcox_domain")
@dataclass(frozen=True)
class Positive(DomainLimited):
    """Box-Cox's domain, as a step of its own so that the statistics see it too."""

    keeps_dtype = is_inner = True
    takes_arrays = False

    def formula(self, x: Operand, p: Record) -> Node:
        return self.within_domain(
            x, x.raw, bad=x.value <= 0, values="at or below 0", remedy="use yeojohnson()"
        )

    def inverse(self, y: Operand, p: Record) -> Node:
        return y.value


@saved_as("standardize")
@dataclass(frozen=True)
class Standardize(ZScore):
    """The z-score after a power, which is where a Float32 column is rounded."""

    is_inner = True

    float32: bool

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtypes.FLOAT32 if self.float32 else dtypes.FLOAT64


@dataclass(eq=False)
class Curve(Record):
    anchor: ExactValue
    blur: Node
    side: Node
    """The anchor's sign."""
    unit: Node
    log_unit: Node
    rate: Node
    far_rate: Node
    far_gain: Node
    far_start: Node
    """On the far side of zero, Yeo-Johnson's other curve starts here, stretched by the gain."""
    is_narrow: Node
    """Whether the training values are so close that a plain logarithm would lose their digits."""


@dataclass(frozen=True)
class Power(Invertible[PowerFit | Extremes, Curve]):
    """The curve that Box-Cox and Yeo-Johnson share."""

    shift: ClassVar[int]

    lmbda: float | None
    standardize: bool
    ddof: int

    def __post_init__(self) -> None:
        self._settle(
            lmbda=None if self.lmbda is None else arguments.number("lmbda", self.lmbda),
            standardize=arguments.flag("standardize", self.standardize),
            ddof=ZScore(self.ddof).ddof,
        )

    def parts(self, dtype: pl.DataType) -> tuple[AnyTransform, ...]:
        if not self.standardize:
            return (self,)
        return self, Standardize(self.ddof, dtypes.is_narrow_float(dtype))

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtypes.FLOAT64 if self.standardize else dtypes.float_output(dtype)

    def statistic(self, dtype: pl.DataType) -> AnyStatistic:
        return Exponent(self.shift) if self.lmbda is None else Extent()

    def report(self, stats: PowerFit | Extremes, field: Field) -> Mapping[str, Entry]:
        return report_extremes(stats, field) if isinstance(stats, Extremes) else dict(stats.items())

    def parameters(
        self, stats: PowerFit | Extremes, overall: PowerFit | Extremes, field: Field
    ) -> Curve:
        low, high, blur = stats.min, stats.max, field.blur(stats.min, stats.max)
        lmbda = stats.lmbda if isinstance(stats, PowerFit) else known(self.lmbda or 0.0)
        at_low, at_high = (
            _rate(lmbda, end.value) * self._log_size(end.value) for end in (low, high)
        )
        if not self.standardize:
            lmbda = self._if_representable(
                lmbda, maximum(at_low, at_high), high - low > blur, field
            )
            rate, far_rate = _rate(lmbda, ONE), _rate(lmbda, -ONE)
            anchor = ExactValue(known(1.0 - self.shift))
            return Curve(anchor, ZERO, ONE, ONE, ZERO, rate, far_rate, ONE, ZERO, TRUE)
        anchor = choose(at_high > at_low, high, low)
        side = where(anchor.value < 0, -1.0, 1.0)
        rate, log_unit = _rate(lmbda, side), self._log_size(anchor.value)
        gain = (-rate * log_unit).apply("exp")
        least, most = (self._signed_log(end.value) for end in (low, high))
        return Curve(
            anchor=anchor,
            blur=blur,
            side=side,
            unit=first_nonzero(abs(anchor.value) + self.shift, 1.0),
            log_unit=log_unit,
            rate=rate,
            far_rate=_rate(lmbda, -side),
            far_gain=gain.clip(1e-300),
            # This is expm1(-rate * log_unit) / rate, by an identity that needs no series.
            far_start=(-rate * log_unit / 2).apply("tanh") * (gain + 1) / rate,
            is_narrow=TRUE if field.is_verbatim else (most - least) * 64 < abs(log_unit) + 1,
        )

    def formula(self, x: Operand, p: Curve) -> Node:
        is_far = x.value * p.side < 0 if self.shift else FALSE
        size = abs(x.value) + 1 if self.shift else x.value
        # This is size / unit - 1, which keeps the digits of values close to the anchor.
        step = where(is_far, abs(x.value), divide(x.distance(p.anchor, p.blur) * p.side, p.unit))
        is_close = p.is_narrow & (abs(step) < 0.5)
        log_ratio = log_of_sum(
            where(is_close, step + 1, size),
            step,
            near_one=is_close,
            far=-where(is_far, 0.0, p.log_unit),
        )
        y = expm1(log_ratio, where(is_far, p.far_rate, p.rate))
        if self.shift:
            y = where(is_far, p.far_start - y * p.far_gain, y) * p.side
        return _keep_infinities(x, y) if self.standardize else self._if_finite(x, y)

    def inverse(self, y: Operand, p: Curve) -> Node:
        is_far, rate, rise = self._unfold(y, p)
        log_size = rise.apply("log1p") * (1 / rate) + where(is_far, 0.0, p.log_unit)
        size = expm1(log_size) if self.shift else log_size.apply("exp")
        x = size * where(is_far, -p.side, p.side)
        return _keep_infinities(y, x) if self.standardize else x

    def unreachable(self, y: Operand, p: Curve) -> Node:
        is_beyond = self._unfold(y, p)[2] < -1
        return is_beyond & y.is_usable if self.standardize else is_beyond

    def _unfold(self, y: Operand, p: Curve) -> tuple[Node, Node, Node]:
        """Return whether `y` is on the far side, its rate, and its (size / unit) ** rate - 1."""
        value = y.value * p.side
        is_far = value < p.far_start if self.shift else FALSE
        rate = where(is_far, p.far_rate, p.rate)
        return is_far, rate, where(is_far, (p.far_start - value) * (1 / p.far_gain), value) * rate

    def _log_size(self, value: Node) -> Node:
        return abs(value).apply("log1p") if self.shift else first_nonzero(value, 1.0).apply("log")

    def _signed_log(self, value: Node) -> Node:
        return where(value < 0, -1.0, 1.0) * self._log_size(value)

    def _if_representable(self, lmbda: Node, steepest: Node, varies: Node, field: Field) -> Node:
        limits = np.finfo(np.float32 if dtypes.is_narrow_float(field.dtype) else np.float64)
        collapses = varies & (steepest < math.log(256 * limits.eps))
        finding = f"would overflow or collapse to a constant under {self.name}"
        return require(
            lmbda,
            bad=collapses | (steepest > math.log(limits.max)),
            problem=Problem(field.name, finding, _REMEDY),
        )

    def _if_finite(self, x: Operand, y: Node) -> Node:
        overflows = x.is_usable & ~y.cast(dtypes.float_output(x.dtype)).test("is_finite")
        finding = f"would overflow under {self.name}"
        return x.require(y, bad=overflows, finding=finding, remedy=_REMEDY)


def _rate(lmbda: Node, at: Node) -> Node:
    return first_nonzero(where(at < 0, 2 - lmbda, lmbda), NEAR_ZERO)


def _keep_infinities(x: Operand, y: Node) -> Node:
    # A finite limit would count toward the mean and deviation that follow.
    return where(x.is_usable, y, x.value) if dtypes.is_float(x.dtype) else y


@saved_as("boxcox")
@dataclass(frozen=True)
class BoxCox(Power):
    """The power of positive values."""

    shift = 0

    strict: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(strict=arguments.flag("strict", self.strict))

    def parts(self, dtype: pl.DataType) -> tuple[AnyTransform, ...]:
        return Positive(self.strict), *super().parts(dtype)


@saved_as("yeojohnson")
@dataclass(frozen=True)
class YeoJohnson(Power):
    """The power of 1 + |x|, for values of either sign."""

    shift = 1
