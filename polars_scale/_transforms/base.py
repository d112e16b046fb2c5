"""What a transform is."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, cast

import polars as pl

from polars_scale._core import dtypes
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import NOTHING, Entry, Record
from polars_scale._statistics.base import Role, Statistic


@dataclass(frozen=True)
class Transform[Stats: Record, Parameters: Record](ABC):
    """An immutable value, whose fields are its checked options."""

    name: ClassVar[str]
    takes_temporal: ClassVar[bool] = False
    takes_arrays: ClassVar[bool] = False
    """Whether it takes each position of an Array as a column."""
    reads_across: ClassVar[bool] = False
    """Whether it works on all its columns together, rather than on each."""
    keeps_dtype: ClassVar[bool] = False
    """Whether the output has the input's dtype, on new data too."""
    needs_statistics: ClassVar[bool] = True
    """Whether a present value has no result in a group that training did not see."""
    is_continuous: ClassVar[bool] = False
    """Whether an input's last bit moves the output only by rounding, unlike at a bin's edge."""
    learns_outputs: ClassVar[bool] = False
    """Whether its statistic decides the names or dtypes of its outputs."""
    makes_names: ClassVar[bool] = False
    """Whether its outputs get names that the user did not choose."""
    adapts: ClassVar[bool] = False
    """Whether `after` may change it."""
    is_window: ClassVar[bool] = False
    """Whether its statistics differ from row to row, so that nothing can be frozen or pooled."""
    is_inner: ClassVar[bool] = False
    """Whether it is only a part of what the user wrote, as a power's z-score is."""

    @property
    def options(self) -> dict[str, object]:
        return {option.name: getattr(self, option.name) for option in fields(self)}

    def _settle(self, **options: object) -> None:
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
            remedy = "cast it or unnest it, to get a column of numbers"
            if self.takes_arrays and isinstance(dtype, pl.List):
                remedy = "cast it to an Array, as with .list.to_array(width)"
        else:
            remedy = (
                "cast it with .cast(pl.Float64), encode it with .scale.onehot(), "
                "or leave it out with polars.selectors.numeric()"
            )
        raise self.wrong_dtype(field, "a numeric column", remedy)

    def check_guides(self, guides: Mapping[Role, Field]) -> None:
        """Raise `TypeError` if the dtype of a weight, target or fold does not suit."""
        for role, field in guides.items():
            if not dtypes.is_number(field.dtype):
                raise self.wrong_dtype(field, f"numbers as its `{role}`", "cast it first")

    def wrong_dtype(self, field: Field, needed: str, remedy: str) -> TypeError:
        return TypeError(
            f"{self.name} needs {needed}, but column {field.name!r} is {field.dtype}; {remedy}"
        )

    def parts(self, dtype: pl.DataType) -> tuple[AnyTransform, ...]:
        """Return the simple transforms that this one is a chain of."""
        return (self,)

    def after(self, earlier: AnyTransform) -> AnyTransform:
        """Return the transform for a column that another has made."""
        return self

    def for_sides(self, widths: Sequence[int]) -> AnyTransform:
        """Return the transform for so many columns on each side of its inputs."""
        return self

    def statistic(self, dtype: pl.DataType) -> Statistic[Stats] | None:
        """Return what it learns from a column of this dtype, if anything."""
        return None

    def parameters(self, stats: Stats, overall: Stats, field: Field) -> Parameters:
        """Derive what the formula needs, for each group.

        `overall` has the spread of all groups together. Without groups it is `stats` itself,
        and without a statistic both are empty.
        """
        return cast(Parameters, NOTHING)

    def report(self, stats: Stats, field: Field) -> Mapping[str, Entry]:
        """Return what `Fitted.stats` shows."""
        return dict(stats.items())

    def spelt(self, inputs: Sequence[str], guides: Mapping[Role, str]) -> str:
        """Write the step out, given the texts of its inputs and guides."""
        usual = {option.name: option.default for option in fields(self)}
        options = {n: _short(v) for n, v in self.options.items() if v not in (None, usual[n])}
        listed = ", ".join(f"{name}={text}" for name, text in [*options.items(), *guides.items()])
        source = inputs[0] if len(inputs) == 1 else f"[{', '.join(inputs)}]"
        return f"{source}.{self.name}({listed})"

    def known_outputs(self) -> Sequence[int] | None:
        """Return every possible output, if those are known without the data."""
        return None

    @abstractmethod
    def outputs(self, inputs: Sequence[Field], stats: Stats | None) -> list[Field]:
        """Name the outputs. `stats` is given only where it `learns_outputs`."""

    @abstractmethod
    def compute(self, xs: Sequence[Operand], p: Parameters) -> list[Node]:
        """Return one formula for each output. Floats are Float64 until then."""


def _short(value: object) -> str:
    if isinstance(value, tuple) and len(value) > 6:
        return f"({value[0]!r}, …, {value[-1]!r})"
    return repr(value)


# A plan mixes transforms with all kinds of records, which no one type describes.
type AnyTransform = Transform[Any, Any]

TRANSFORMS: dict[str, type[AnyTransform]] = {}
"""Every transform that a saved file can name."""


def saved_as[Kind: type[AnyTransform]](name: str) -> Callable[[Kind], Kind]:
    """Register a transform under the name that it has in saved files and in messages."""

    def register(kind: Kind) -> Kind:
        kind.name, TRANSFORMS[name] = name, kind
        return kind

    return register


@dataclass(frozen=True)
class OneToOne[Stats: Record, Parameters: Record](Transform[Stats, Parameters]):
    """A transform of one column into one of the same name."""

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtype if self.keeps_dtype else dtypes.float_output(dtype)

    def outputs(self, inputs: Sequence[Field], stats: Stats | None) -> list[Field]:
        return [Field(inputs[0].name, self.output_dtype(inputs[0].dtype))]

    def compute(self, xs: Sequence[Operand], p: Parameters) -> list[Node]:
        return [self.formula(xs[0], p)]

    @abstractmethod
    def formula(self, x: Operand, p: Parameters) -> Node: ...


@dataclass(frozen=True)
class Invertible[Stats: Record, Parameters: Record](OneToOne[Stats, Parameters]):
    """A transform that keeps the order of the values, and can be undone."""

    is_continuous = True
    gives_codes: ClassVar[bool] = False
    """Whether its inverse gives categories, behind which nothing more can be undone."""

    def can_undo(self, dtype: pl.DataType) -> bool:
        return True

    @abstractmethod
    def inverse(self, y: Operand, p: Parameters) -> Node | ExactValue: ...

    def unreachable(self, y: Operand, p: Parameters) -> Node | None:
        """Tell which outputs no input maps to."""
        return None


def check_names(outputs: Iterable[str]) -> None:
    names = list(outputs)
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(
            f"duplicate output names {repeated[:10]}; give each output its own name, with "
            ".alias, .name.prefix or .name.suffix"
        )
