"""Plain Polars expressions as steps. They learn nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Record
from polars_scale._rowwise import lowering
from polars_scale._rowwise.terms import Constant, Read, Terms, Use, check_size, written
from polars_scale._statistics.base import Role
from polars_scale._transforms.base import AnyTransform, Invertible, Transform, saved_as


@saved_as("expression")
@dataclass(frozen=True)
class RowWise(Transform[Record, Record]):
    """One column, computed from the same row of any number of others."""

    reads_across = True

    terms: Terms
    dtypes: tuple[pl.DataType, ...]
    """Those of the inputs in training."""

    def __post_init__(self) -> None:
        check_size(self.terms)

    def check(self, field: Field) -> None:
        """Take any dtype. `outputs` checks them all together."""

    def spelt(self, inputs: Sequence[str], guides: Mapping[Role, str]) -> str:
        return written(self.terms, [*inputs, *["…"] * len(self.dtypes)])

    def outputs(self, inputs: Sequence[Field], stats: Record | None) -> list[Field]:
        if tuple(field.dtype for field in inputs) != self.dtypes:
            raise TypeError(f"the expression reads columns of {list(self.dtypes)}")
        name = inputs[0].name if inputs else "literal"
        return [Field(name, lowering.result_dtype(self.terms, inputs))]

    def compute(self, xs: Sequence[Operand], p: Record) -> list[Node]:
        trained = [Field(x.field.name, dtype) for x, dtype in zip(xs, self.dtypes, strict=True)]
        return [lowering.formula(self.terms, trained, [x.raw for x in xs])]


@saved_as("cast")
@dataclass(frozen=True)
class Cast(RowWise, Invertible[Record, Record]):
    """A cast from one dtype of numbers to another, which an inverse passes through."""

    def __post_init__(self) -> None:
        target = _numeric_target(self.terms, self.dtypes)
        if target is None:
            raise ValueError("a cast must turn one column of numbers into another")
        self._settle(is_continuous=target.is_float())

    def formula(self, x: Operand, p: Record) -> Node:
        return self.compute([x], p)[0]

    def inverse(self, y: Operand, p: Record) -> Node:
        return y.value


def only_bounds(transform: AnyTransform) -> bool:
    """Tell whether a step only clips one column, and perhaps casts it among numbers."""
    if not isinstance(transform, RowWise) or not all(d.is_numeric() for d in transform.dtypes):
        return False
    terms = transform.terms
    term = terms[-1]
    while isinstance(term, Use):
        values, *bounds = (terms[i] for i in term.operands)
        is_clip = term.method == "clip" and all(isinstance(end, Constant) for end in bounds)
        if not (is_clip or _numeric_target((Read(0), term), transform.dtypes)):
            return False
        term = values
    return isinstance(term, Read)


def row_wise(terms: Terms, dtypes: tuple[pl.DataType, ...]) -> RowWise:
    return (RowWise if _numeric_target(terms, dtypes) is None else Cast)(terms, dtypes)


def _numeric_target(terms: Terms, dtypes: Sequence[pl.DataType]) -> pl.DataType | None:
    match terms, dtypes:
        case [Read(0, ()), Use("cast", _, options)], [source] if source.is_numeric():
            target = dict(options).get("dtype")
            return target if isinstance(target, pl.DataType) and target.is_numeric() else None
    return None
