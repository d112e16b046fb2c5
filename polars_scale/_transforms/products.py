"""Powers, products and norms. They work in Float64, so integers never wrap."""

import math
import operator
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, combinations_with_replacement, product

from polars_scale._core import arguments, dtypes
from polars_scale._core.dtypes import FLOAT64
from polars_scale._core.limits import check_column_count
from polars_scale._formula.functions import maximum, where
from polars_scale._formula.nodes import Call, Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._transforms.base import AnyTransform, Transform, saved_as

# Any number from 2 up overflows Float64 beyond this power.
_MAX_DEGREE = 1023


@dataclass(frozen=True)
class Products(Transform[Record, Record]):
    """Outputs that are each a product of powers of the inputs."""

    is_continuous = makes_names = True

    @abstractmethod
    def terms(self, width: int) -> Iterable[dict[int, int]]:
        """For each output, give the power of each input in it, by position."""

    def outputs(self, inputs: Sequence[Field], stats: Record | None) -> list[Field]:
        return [
            Field(
                "*".join(inputs[i].name + (f"^{k}" if k > 1 else "") for i, k in term.items()),
                dtypes.float_output(*(inputs[i].dtype for i in term)),
            )
            for term in self.terms(len(inputs))
        ]

    def compute(self, xs: Sequence[Operand], p: Record) -> list[Node]:
        def power(value: Node, k: int) -> Node:
            if k > 4:
                return Call("power", (value, known(float(k))), FLOAT64)
            return reduce(operator.mul, [value] * k)

        return [
            reduce(operator.mul, (power(xs[i].value, k) for i, k in term.items()))
            for term in self.terms(len(xs))
        ]


@saved_as("poly")
@dataclass(frozen=True)
class Poly(Products):
    """The powers of one column."""

    degree: int

    def __post_init__(self) -> None:
        self._settle(degree=arguments.integer("degree", self.degree, 2, _MAX_DEGREE))

    def terms(self, width: int) -> Iterable[dict[int, int]]:
        return ({0: k} for k in range(2, self.degree + 1))


@saved_as("polynomial")
@dataclass(frozen=True)
class Polynomial(Poly):
    """All the products of some columns, up to a degree."""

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


@saved_as("interact")
@dataclass(frozen=True)
class Interact(Products):
    """Each column on the left times each on the right."""

    reads_across = True

    left: int
    """How many of the inputs are on the left."""

    def __post_init__(self) -> None:
        self._settle(left=arguments.integer("left", self.left, 0))

    def for_sides(self, widths: Sequence[int]) -> AnyTransform:
        return Interact(widths[0])

    def terms(self, width: int) -> Iterable[dict[int, int]]:
        right = width - self.left
        if right < 0:
            raise ValueError(f"`left` is {self.left}, but there are only {width} columns")
        check_column_count(self.left * right, f"interact of {self.left:,} with {right:,} columns")
        return ({a: 1, b: 1} for a, b in product(range(self.left), range(self.left, width)))


@saved_as("normalize_rows")
@dataclass(frozen=True)
class NormalizeRows(Transform[Record, Record]):
    """Each row of some columns, divided by its norm."""

    is_continuous = takes_arrays = True
    reads_across = True

    norm: str

    def __post_init__(self) -> None:
        arguments.choice("norm", self.norm, ("l1", "l2", "max"))

    def outputs(self, inputs: Sequence[Field], stats: Record | None) -> list[Field]:
        return [Field(field.name, dtypes.float_output(field.dtype)) for field in inputs]

    def compute(self, xs: Sequence[Operand], p: Record) -> list[Node]:
        values = [x.value for x in xs]
        norm = self._norm(values)
        is_sound = (norm >= 1e-140) & (norm <= 1e140)
        # Engines skip a branch that no row takes, so only hard rows pay for what follows.
        # An infinity is left out of the norm, and in units of the largest value no square
        # overflows or vanishes. Each term is written anew, as a shared one is always computed.

        def finite(value: Node) -> Node:
            return where(abs(value).eq(math.inf), 0.0, value)

        unit = where(is_sound, 1.0, maximum(*(abs(finite(value)) for value in values), 5e-324))
        rescaled = self._norm([finite(value) / unit for value in values]).clip(1)
        norm = where(is_sound, norm, rescaled)
        return [where(is_sound, value, value / unit) / norm for value in values]

    def _norm(self, values: list[Node]) -> Node:
        """Return the norm, which is null or NaN if a value is."""
        if self.norm == "l2":
            squares = (Call("power", (value, known(2.0)), FLOAT64) for value in values)
            return Call("sum", tuple(squares), FLOAT64).apply("sqrt")
        total = Call("sum", tuple(map(abs, values)), FLOAT64)
        return total if self.norm == "l1" else maximum(*map(abs, values)) + total.clip(None, 1) * 0
