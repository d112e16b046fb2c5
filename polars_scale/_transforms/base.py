"""What a transform is."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.column import Field, Operand
from polars_scale._core.ladder import FrozenLadder, Ragged, Row, look_up, look_up_point
from polars_scale._core.lookup import Stacked
from polars_scale._core.numbers import as_float
from polars_scale._core.point import Point
from polars_scale._stats.base import Statistic, Stats

Parameters: TypeAlias = SimpleNamespace
"""What a formula needs, as aggregations, literals or look-ups by group."""

TRANSFORMS: dict[str, type["Transform"]] = {}
"""Every transform, by its name in saved files."""


@dataclass(frozen=True)
class Transform(ABC):
    """An immutable value, whose fields are its checked options."""

    name: ClassVar[str]
    takes_temporal: ClassVar[bool] = False
    reads_across: ClassVar[bool] = False
    """Whether it works on all its columns together, rather than on each."""
    rereads_inputs: ClassVar[bool] = True
    """Whether an output mentions an input often enough to compute that only once."""
    keeps_dtype: ClassVar[bool] = False
    """Whether the output has the input's dtype, on new data too."""
    needs_statistics: ClassVar[bool] = True
    """Whether a present value has no result in a group that training did not see."""
    searches: ClassVar[bool] = False
    """Whether it looks for each value in a list, such as bin edges."""
    shares_parameters: ClassVar[bool] = False
    """Whether, inline, the statistics are too costly to mention more than once."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            TRANSFORMS[cls.name] = cls

    @property
    def options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self)}

    def _settle(self, **options: Any) -> None:
        """Replace options by their checked values, in `__post_init__`."""
        vars(self).update(options)

    def check(self, field: Field) -> None:
        """Raise `TypeError` if the column's dtype does not suit."""
        dtype = field.dtype
        if dtypes.is_number(dtype) or (self.takes_temporal and dtype.is_temporal()):
            return
        if dtype.is_temporal():
            remedy = "turn it into a number first, as with .dt.epoch() or .dt.total_seconds()"
        elif dtype.is_nested():
            remedy = "scale its items inside .list.eval(), or unnest it"
        else:
            remedy = (
                "cast it with .cast(pl.Float64), encode it with .scale.onehot(), "
                "or leave it out with polars.selectors.numeric()"
            )
        raise self.wrong_dtype(field, "a numeric column", remedy)

    def wrong_dtype(self, field: Field, needed: str, remedy: str) -> TypeError:
        return TypeError(
            f"{self.name} needs {needed}, but column {field.name!r} is {field.dtype}; {remedy}"
        )

    def parts(self, dtype: pl.DataType) -> tuple["Transform", ...]:
        """Return the simple transforms that this one is a chain of."""
        return (self,)

    def for_sides(self, widths: Sequence[int]) -> "Transform":
        """Return the transform for so many columns on each side of its inputs."""
        return self

    def statistic(self, field: Field) -> Statistic | None:
        return None

    def parameters(self, stats: Stats, field: Field) -> dict[str, Any]:
        """Derive what the formula needs, with the helpers of `_core.numbers`."""
        return {}

    def report(self, stats: Stats, field: Field) -> Stats:
        """Return what `Fitted.stats` shows."""
        return stats

    def known_outputs(self) -> Sequence[int] | None:
        """Return every possible output, if those are known without the data."""
        return None

    @abstractmethod
    def outputs(self, inputs: Sequence[Field], stats: Stats) -> list[Field]: ...

    @abstractmethod
    def compute(self, xs: Sequence[Operand], p: Parameters) -> list[pl.Expr]:
        """Return one expression for each output. Floats are Float64 until then."""


@dataclass(frozen=True)
class Mapping(Transform):
    """A transform of one column into one of the same name."""

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtype if self.keeps_dtype else dtypes.float_output(dtype)

    def outputs(self, inputs: Sequence[Field], stats: Stats) -> list[Field]:
        return [Field(inputs[0].name, self.output_dtype(inputs[0].dtype))]

    def compute(self, xs: Sequence[Operand], p: Parameters) -> list[pl.Expr]:
        return [self.formula(xs[0], p)]

    @abstractmethod
    def formula(self, x: Operand, p: Parameters) -> pl.Expr: ...


@dataclass(frozen=True)
class Invertible(Mapping):
    @abstractmethod
    def inverse(self, y: Operand, p: Parameters) -> pl.Expr | Point: ...

    def unreachable(self, y: Operand, p: Parameters) -> pl.Expr | None:
        """Tell which outputs no input maps to."""
        return None


def freeze(parameters: dict[str, Any], group: Row = None, *, small: bool = False) -> Parameters:
    """Turn arrays into literals, or into look-ups by each row's `group`.

    `small` says that Float64 holds every integer in the statistics, which allows a
    quicker subtraction.
    """

    def frozen(value: Any) -> Any:
        if isinstance(value, Ragged):
            assert not isinstance(group, Stacked)
            return FrozenLadder(value, group)
        if isinstance(value, Point) and isinstance(value.base, np.ndarray):
            if small and value.whole:
                value = Point(as_float(value.base), value.rest)
            return look_up_point(value, group)
        return look_up(value, group)

    return Parameters(**{name: frozen(value) for name, value in parameters.items()})


def check_names(outputs: Iterable[str]) -> None:
    repeated = [name for name, count in Counter(outputs).items() if count > 1]
    if repeated:
        raise ValueError(
            f"duplicate output names {repeated[:10]}; give each output its own name, with "
            ".alias, .name.prefix or .name.suffix"
        )


def finish(result: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return result.cast(dtype) if isinstance(dtype, pl.Float32) else result
