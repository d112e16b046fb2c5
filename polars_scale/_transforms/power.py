"""Box-Cox and Yeo-Johnson.

Both are (size ** lmbda - 1) / lmbda, where size is x, or 1 + |x| with the sign put
back. For a large |lmbda| that overflows, or rounds to a constant. So before it is
standardised, the curve is measured from an anchor, the end of the training range where
it is steepest. That only shifts and stretches it, and standardising undoes both.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.column import Field, Operand, is_finite
from polars_scale._core.guard import require
from polars_scale._core.numbers import (
    Number,
    apply,
    divide,
    larger,
    plus,
    replace_zero,
    times,
    where,
)
from polars_scale._core.point import Point, choose
from polars_scale._stats.base import Statistic, Stats
from polars_scale._stats.exponent import NEAR_ZERO, Exponent
from polars_scale._stats.extent import Extent
from polars_scale._transforms.base import Invertible, Parameters, Transform
from polars_scale._transforms.elementary import expm1, log1p, log_of_sum
from polars_scale._transforms.linear import ZScore
from polars_scale._transforms.log import Partial

_REMEDY = "use standardize=True, or another lmbda"


@dataclass(frozen=True)
class Positive(Partial):
    """Box-Cox's domain, as a step of its own so that the statistics see it too."""

    name = "boxcox_domain"
    keeps_dtype = True

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        return self.within_domain(
            x, x.raw, bad=x.value <= 0, values="at or below 0", remedy="use yeojohnson()"
        )

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        return y.value


@dataclass(frozen=True)
class Standardize(ZScore):
    """The z-score after a power, which is where a Float32 column is rounded."""

    name = "standardize"

    float32: bool

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtypes.FLOAT32 if self.float32 else dtypes.FLOAT64


@dataclass(frozen=True)
class Power(Invertible):
    shares_parameters = True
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

    def parts(self, dtype: pl.DataType) -> tuple[Transform, ...]:
        if not self.standardize:
            return (self,)
        return self, Standardize(self.ddof, dtypes.is_narrow_float(dtype))

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtypes.FLOAT64 if self.standardize else dtypes.float_output(dtype)

    def statistic(self, field: Field) -> Statistic:
        return Exponent(self.shift) if self.lmbda is None else Extent()

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        low, high = stats["min"], stats["max"]
        lmbda = stats.get("lmbda", self.lmbda)
        steepness = [
            self._exponent(lmbda, end.value) * self._log_size(end.value) for end in (low, high)
        ]
        if not self.standardize:
            lmbda = self._if_representable(lmbda, larger(*steepness), low.base != high.base, field)
            rates = {"rate": self._exponent(lmbda, 1.0), "far_rate": self._exponent(lmbda, -1.0)}
            plain = {"side": 1.0, "unit": 1.0, "log_unit": 0.0, "far_gain": 1.0, "far_start": 0.0}
            return {"anchor": Point(1.0 - self.shift), **rates, **plain}
        anchor = choose(steepness[1] > steepness[0], high, low)
        side = where(anchor.value < 0, -1.0, 1.0)
        rate, log_unit = self._exponent(lmbda, side), self._log_size(anchor.value)
        with np.errstate(over="ignore"):
            gain, half = apply("exp", -rate * log_unit), apply("tanh", -rate * log_unit / 2)
            far_start = half * (gain + 1) / rate  # expm1 by an identity: Polars has none
        return {
            "anchor": anchor,
            "side": side,
            "unit": replace_zero(abs(anchor.value) + self.shift, 1.0),
            "log_unit": log_unit,
            "rate": rate,
            # Yeo-Johnson has another curve on the far side of zero from the anchor.
            "far_rate": self._exponent(lmbda, -side),
            "far_gain": gain.clip(1e-300),
            "far_start": far_start,
        }

    def formula(self, x: Operand, p: Parameters) -> pl.Expr:
        step = divide(times(x - p.anchor, p.side), p.unit)
        size, rate, log_unit = x.value, p.rate, p.log_unit
        if self.shift:
            far = x.let(times(x.value, p.side) < 0)
            size = x.value.abs()
            step, size = where(far, size, step), size + 1
            rate, log_unit = x.let(where(far, p.far_rate, rate)), where(far, 0.0, log_unit)
        step = x.let(step)
        close = x.let(step.abs() < 0.5)
        ratio = x.let(where(close, step + 1, size))
        y = expm1(x.let(log_of_sum(ratio, step, near_one=close, far=-log_unit)), x.let, rate)
        if self.shift:
            y = x.let(y)
            y = times(where(far, plus(-times(y, p.far_gain), p.far_start), y), p.side)
        return self._keep_infinities(x, y) if self.standardize else self._if_finite(x, y)

    def inverse(self, y: Operand, p: Parameters) -> pl.Expr:
        far, rate, scaled = self._unfold(y, p)
        log_size = y.let(log1p(scaled) * (1 / rate) + where(far, 0.0, p.log_unit))
        size = expm1(log_size, y.let) if self.shift else log_size.exp()
        x: pl.Expr = times(where(far, -1.0, 1.0), p.side) * size
        return self._keep_infinities(y, x) if self.standardize else x

    def unreachable(self, y: Operand, p: Parameters) -> pl.Expr:
        beyond = self._unfold(y, p)[2] < -1
        return beyond & is_finite(y.value) if self.standardize else beyond

    def _unfold(self, y: Operand, p: Parameters) -> tuple[Number, Number, pl.Expr]:
        """Return whether `y` is on the far side, its rate, and its size ** rate - 1."""
        value = times(y.value, p.side)
        far = y.let(value < p.far_start) if self.shift else pl.lit(False)
        rate = y.let(where(far, p.far_rate, p.rate)) if self.shift else p.rate
        return far, rate, y.let(where(far, (p.far_start - value) * (1 / p.far_gain), value) * rate)

    def _exponent(self, lmbda: Number, at: Number) -> Number:
        return replace_zero(where(at < 0, 2 - lmbda, lmbda), NEAR_ZERO)

    def _log_size(self, value: Number) -> Number:
        return apply("log1p", abs(value)) if self.shift else apply("log", replace_zero(value, 1.0))

    def _if_representable(
        self, lmbda: Number, steepest: Number, varies: Number, field: Field
    ) -> Number:
        limits = np.finfo(np.float32 if dtypes.is_narrow_float(field.dtype) else np.float64)
        collapses = varies & (steepest < math.log(256 * limits.eps))
        return field.checked(
            lmbda + steepest * 0.0,
            bad=collapses | (steepest > math.log(limits.max)),
            problem=f"would overflow or collapse to a constant under {self.name}; {_REMEDY}",
        )

    def _if_finite(self, x: Operand, y: pl.Expr) -> pl.Expr:
        y = x.let(y)
        overflows = x.is_usable & ~is_finite(y.cast(dtypes.float_output(x.dtype)))
        message = f"column {x.field.name!r} would overflow under {self.name}; {_REMEDY}"
        return require(y, bad=overflows, message=message)

    @staticmethod
    def _keep_infinities(x: Operand, y: pl.Expr) -> pl.Expr:
        # A finite limit would count toward the mean and deviation that follow.
        return pl.when(x.is_usable).then(y).otherwise(x.value) if x.dtype.is_float() else y


@dataclass(frozen=True)
class BoxCox(Power):
    name = "boxcox"
    shift = 0

    strict: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(strict=arguments.flag("strict", self.strict))

    def parts(self, dtype: pl.DataType) -> tuple[Transform, ...]:
        return Positive(self.strict), *super().parts(dtype)


@dataclass(frozen=True)
class YeoJohnson(Power):
    name = "yeojohnson"
    shift = 1
