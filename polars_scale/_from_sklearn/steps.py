"""Our steps as conversions need them: with scikit-learn's own figures, or with its remedies."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.arrays import Flags
from polars_scale._core.dtypes import FLOAT64
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.by_category import ByCategory
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.functions import where
from polars_scale._formula.nodes import ZERO, Node, Require, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record
from polars_scale._statistics.base import AnyStatistic, Count, Learning, Shape, Statistic
from polars_scale._statistics.exponent import PowerFit
from polars_scale._statistics.extent import Extremes
from polars_scale._statistics.moments import Moments
from polars_scale._statistics.quantiles import Knots
from polars_scale._transforms.base import Invertible, saved_as
from polars_scale._transforms.encode import Ordinal
from polars_scale._transforms.log import Log, Log1p
from polars_scale._transforms.power import BoxCox, Curve, Positive, Power, YeoJohnson
from polars_scale._transforms.quantile import Quantile, Ramp
from polars_scale._transforms.spline import Spline

UNCOUNTED = Count(known(np.ones(1, np.int64)))
"""In a verbatim step, a count of 1 says only that there were values."""

FIGURES: dict[str, type[Record]] = {"none": Record, "moments": Moments, "extremes": Extremes}
# scikit-learn takes a value or a level this close to an end as on it, for normal scores.
_BOUND = 1e-7
_WITHOUT_INVERSE = "to get NaN or -inf, convert a FunctionTransformer without an inverse_func"


def _advising(result: Node, remedy: str) -> Node:
    """Replace the remedy of a step's rule, which names options that a conversion does not have."""
    if not isinstance(result, Require):
        return result
    return Require(result.problem._replace(remedy=remedy), result.args)


@dataclass(frozen=True)
class Given[Stats: Record](Statistic[Stats]):
    """Figures that were learned elsewhere. They do not merge, so `updated` refuses them."""

    kind: type[Stats]

    @property
    def record(self) -> type[Stats]:
        return self.kind

    def learn(self, field: Field, shape: Shape) -> Learning[Stats]:
        raise TypeError(f"the figures of column {field.name!r} come from scikit-learn")

    def known(self, stats: Stats) -> Flags:
        return np.ones(1, bool)

    def validate(self, stats: Stats) -> None:
        for name, entry in stats.items():
            if isinstance(entry, KnownBreakpoints):
                points = entry.points.value.array
                if len(points) < 2 or (np.diff(points) < 0).any():
                    raise ValueError(f"{name!r} are not two or more ascending values")
        if isinstance(stats, Line) and not stats.scale.array.all():
            raise ValueError("'scale' is 0")


@saved_as("from_sklearn")
@dataclass(frozen=True)
class Entrance(Invertible[Record, Record]):
    """Where a column enters an estimator. It has what that knew of the column, for `check`."""

    is_inner = True

    figures: str = "none"
    as_float: bool = True

    def __post_init__(self) -> None:
        arguments.choice("figures", self.figures, tuple(FIGURES))
        self._settle(keeps_dtype=not arguments.flag("as_float", self.as_float))

    def check(self, field: Field) -> None:
        if self.as_float:
            super().check(field)

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return FLOAT64 if self.as_float else dtype

    def statistic(self, dtype: pl.DataType) -> Given[Record]:
        return Given(FIGURES[self.figures])

    def report(self, stats: Record, field: Field) -> Mapping[str, Entry]:
        if isinstance(stats, Moments):
            return {"count": stats.count, "mean": stats.mean, "std": stats.deviation}
        return {"min": stats.min, "max": stats.max} if isinstance(stats, Extremes) else {}

    def formula(self, x: Operand, p: Record) -> Node:
        return x.value if self.as_float else x.raw

    def can_undo(self, dtype: pl.DataType) -> bool:
        return dtypes.is_number(dtype)

    def inverse(self, y: Operand, p: Record) -> Node:
        return y.value


@dataclass(eq=False)
class Line(Record):
    shift: Node
    scale: Node


@saved_as("sklearn_scale")
@dataclass(frozen=True)
class Rescale(Invertible[Line, Line]):
    """`(x - shift) / scale` or `x * scale + shift`, to the last bit, as bins may follow."""

    multiplies: bool = False
    clip: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        self._settle(multiplies=arguments.flag("multiplies", self.multiplies))
        if self.clip is not None:
            low, high = self.clip
            self._settle(clip=(arguments.number("clip", low), arguments.number("clip", high)))

    def statistic(self, dtype: pl.DataType) -> Given[Line]:
        return Given(Line)

    def parameters(self, stats: Line, overall: Line, field: Field) -> Line:
        return stats

    def formula(self, x: Operand, p: Line) -> Node:
        if self.multiplies:
            y = x.value * p.scale + p.shift
        else:
            # As long as the column, or an engine might multiply by its reciprocal.
            y = (x.value - p.shift) / (x.value.clip(0.0, 0.0) + p.scale)
        return y if self.clip is None else y.clip(*self.clip)

    def inverse(self, y: Operand, p: Line) -> Node:
        return (y.value - p.shift) / p.scale if self.multiplies else y.value * p.scale + p.shift


@saved_as("sklearn_encoder")
@dataclass(frozen=True)
class StrictEncoder(Ordinal):
    """The `ordinal` of an encoder with `handle_unknown="error"`."""

    def formula(self, x: Operand, p: ByCategory) -> Node:
        remedy = "to allow it, give the encoder another handle_unknown, and fit and convert again"
        return _advising(super().formula(x, p), remedy)


@saved_as("sklearn_log")
@dataclass(frozen=True)
class StrictLog(Log):
    """The `log` of a `FunctionTransformer` that has an `inverse_func`."""

    def formula(self, x: Operand, p: Record) -> Node:
        return _advising(super().formula(x, p), _WITHOUT_INVERSE)


@saved_as("sklearn_log1p")
@dataclass(frozen=True)
class StrictLog1p(Log1p):
    """The `log1p` of a `FunctionTransformer` that has an `inverse_func`."""

    def formula(self, x: Operand, p: Record) -> Node:
        return _advising(super().formula(x, p), _WITHOUT_INVERSE)


@saved_as("sklearn_boxcox_domain")
@dataclass(frozen=True)
class StrictPositive(Positive):
    """The domain of a `PowerTransformer` with `method="box-cox"`."""

    def formula(self, x: Operand, p: Record) -> Node:
        remedy = "make them null first, or fit with method='yeo-johnson' and convert again"
        return _advising(super().formula(x, p), remedy)


@dataclass(eq=False)
class Lambda(Record):
    lmbda: Node


@saved_as("sklearn_power")
@dataclass(frozen=True)
class GivenPower(Invertible[Lambda, Curve]):
    """The textbook Box-Cox or Yeo-Johnson curve, without the training range."""

    method: str

    def __post_init__(self) -> None:
        arguments.choice("method", self.method, ("box-cox", "yeo-johnson"))

    @property
    def _curve(self) -> Power:
        is_boxcox = self.method == "box-cox"
        return BoxCox(None, False, 0, True) if is_boxcox else YeoJohnson(None, False, 0)

    def statistic(self, dtype: pl.DataType) -> Given[Lambda]:
        return Given(Lambda)

    def parameters(self, stats: Lambda, overall: Lambda, field: Field) -> Curve:
        origin = ExactValue.of(np.full(len(stats.lmbda.array), 1.0 - self._curve.shift))
        fit = PowerFit(UNCOUNTED, origin, origin, stats.lmbda)
        return self._curve.parameters(fit, fit, field)

    def formula(self, x: Operand, p: Curve) -> Node:
        return _advising(self._curve.formula(x, p), "clip it first")

    def inverse(self, y: Operand, p: Curve) -> Node:
        return self._curve.inverse(y, p)

    def unreachable(self, y: Operand, p: Curve) -> Node:
        return self._curve.unreachable(y, p)


@saved_as("sklearn_quantile")
@dataclass(frozen=True)
class GivenQuantile(Invertible[Knots, Ramp]):
    """A `quantile` whose ends are 0 and 1 even where they are tied, with fixed normal bounds."""

    is_continuous = False

    output: str

    def __post_init__(self) -> None:
        arguments.choice("output", self.output, ("uniform", "normal"))

    def statistic(self, dtype: pl.DataType) -> Given[Knots]:
        return Given(Knots)

    def parameters(self, stats: Knots, overall: Knots, field: Field) -> Ramp:
        return Ramp.of(stats.knots, ZERO, ZERO)

    def report(self, stats: Knots, field: Field) -> Mapping[str, Entry]:
        return {"knots": stats.knots}

    def formula(self, x: Operand, p: Ramp) -> Node:
        level = _LEVELS.formula(x, p)
        low, high = p.knots.at(known(0)).value, p.knots.at(p.knots.size - 1).value
        if self.output == "uniform":
            return x.keep_missing(where(x.value <= low, 0.0, where(x.value >= high, 1.0, level)))
        level = where(x.value - _BOUND < low, 0.0, where(x.value + _BOUND > high, 1.0, level))
        margin = _BOUND - dtypes.epsilon(FLOAT64)
        return x.keep_missing(level.clip(margin, 1 - margin).apply("normal_score"))

    def inverse(self, y: Operand, p: Ramp) -> ExactValue:
        if self.output == "normal":
            level = y.value.apply("normal_level")
            level = where(level < _BOUND, 0.0, where(level + _BOUND > 1, 1.0, level))
            y = Operand(y.field, y.keep_missing(level))
        return _LEVELS.inverse(y, p)


# Its formulas take the number of knots from the knots themselves.
_LEVELS = Quantile(2, "uniform")


@dataclass(eq=False)
class Joints(Record):
    knots: KnownBreakpoints


@saved_as("sklearn_spline")
@dataclass(frozen=True)
class GivenSpline(Spline):
    """A `spline` over knots that need not say anything of the training values."""

    def statistic(self, dtype: pl.DataType) -> AnyStatistic:
        return Given(Joints)

    def parameters(self, stats: Record, overall: Record, field: Field) -> Record:
        assert isinstance(stats, Joints)
        if (stats.knots.sizes != self.knots).any():
            raise ValueError(f"'knots' are not {self.knots} values")
        knots = Knots(UNCOUNTED, stats.knots)
        return super().parameters(knots, knots, field)
