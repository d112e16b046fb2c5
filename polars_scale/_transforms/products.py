"""Powers, products and norms. They work in Float64, so integers never wrap."""

import math
import operator
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, combinations_with_replacement, product

import polars as pl

from polars_scale._core import arguments, dtypes
from polars_scale._core.column import Field, Operand
from polars_scale._core.limits import check_column_count
from polars_scale._core.numbers import replace_zero, where
from polars_scale._stats.base import Stats
from polars_scale._transforms.base import Parameters, Transform

# Any number from 2 up overflows Float64 beyond this power.
_MAX_DEGREE = 1023


@dataclass(frozen=True)
class Products(Transform):
    rereads_inputs = False

    @abstractmethod
    def terms(self, width: int) -> Iterable[dict[int, int]]:
        """For each output, give the power of each input in it, by position."""

    def outputs(self, inputs: Sequence[Field], stats: Stats) -> list[Field]:
        return [
            Field(
                "*".join(inputs[i].name + (f"^{k}" if k > 1 else "") for i, k in term.items()),
                dtypes.float_output(*(inputs[i].dtype for i in term)),
            )
            for term in self.terms(len(inputs))
        ]

    def compute(self, xs: Sequence[Operand], p: Parameters) -> list[pl.Expr]:
        def power(value: pl.Expr, k: int) -> pl.Expr:
            return reduce(operator.mul, [value] * k) if k <= 4 else value.pow(float(k))

        return [
            reduce(operator.mul, (power(xs[i].value, k) for i, k in term.items()))
            for term in self.terms(len(xs))
        ]


@dataclass(frozen=True)
class Poly(Products):
    name = "poly"

    degree: int

    def __post_init__(self) -> None:
        self._settle(degree=arguments.integer("degree", self.degree, 2, _MAX_DEGREE))

    def terms(self, width: int) -> Iterable[dict[int, int]]:
        return ({0: k} for k in range(2, self.degree + 1))


@dataclass(frozen=True)
class Polynomial(Poly):
    name = "polynomial"
    reads_across = True

    interaction_only: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(interaction_only=arguments.flag("interaction_only", self.interaction_only))

    def terms(self, width: int) -> Iterable[dict[int, int]]:
        degrees = range(2, self.degree + 1)
        count = sum(
            math.comb(width if self.interaction_only else width + k - 1, k) for k in degrees
        )
        check_column_count(count, f"a polynomial of degree {self.degree} in {width:,} columns")
        choose = combinations if self.interaction_only else combinations_with_replacement
        return (Counter(factors) for k in degrees for factors in choose(range(width), k))


@dataclass(frozen=True)
class Interact(Products):
    name = "interact"
    reads_across = True

    left: int
    """How many of the inputs are on the left."""

    def __post_init__(self) -> None:
        self._settle(left=arguments.integer("left", self.left, 0))

    def for_sides(self, widths: Sequence[int]) -> Transform:
        return Interact(widths[0])

    def terms(self, width: int) -> Iterable[dict[int, int]]:
        right = width - self.left
        check_column_count(self.left * right, f"interact of {self.left:,} with {right:,} columns")
        return ({a: 1, b: 1} for a, b in product(range(self.left), range(self.left, width)))


@dataclass(frozen=True)
class NormalizeRows(Transform):
    name = "normalize_rows"
    reads_across = True

    norm: str

    def __post_init__(self) -> None:
        arguments.choice("norm", self.norm, ("l1", "l2", "max"))

    def outputs(self, inputs: Sequence[Field], stats: Stats) -> list[Field]:
        return [Field(field.name, dtypes.float_output(field.dtype)) for field in inputs]

    def compute(self, xs: Sequence[Operand], p: Parameters) -> list[pl.Expr]:
        let, values = xs[0].let, [x.value for x in xs]
        norm = let(self._norm(values))
        is_sound = let(norm.is_between(1e-140, 1e140))
        # Polars skips a branch that no row takes, so only hard rows pay for what follows,
        # unless it lifts a repeated term out. An infinity is left out of the norm, and in
        # units of the largest value no square overflows or vanishes.
        finite = [pl.when(value.abs() == math.inf).then(0.0).otherwise(value) for value in values]
        peak = pl.max_horizontal(value.abs() for value in finite)
        unit = let(pl.when(is_sound).then(1.0).otherwise(replace_zero(peak, 1.0)))
        rescaled = self._norm([value / unit for value in finite]).clip(lower_bound=1)
        norm = let(pl.when(is_sound).then(norm).otherwise(rescaled))
        return [where(is_sound, value, value / unit) / norm for value in values]

    def _norm(self, values: list[pl.Expr]) -> pl.Expr:
        """Return the norm, which is null or NaN if a value is."""
        terms = (value.pow(2) if self.norm == "l2" else value.abs() for value in values)
        total = pl.sum_horizontal(terms, ignore_nulls=False)
        if self.norm == "max":
            return (
                pl.max_horizontal(value.abs() for value in values) + total.clip(upper_bound=1) * 0
            )
        return total.sqrt() if self.norm == "l2" else total
