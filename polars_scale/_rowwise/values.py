"""What the rule for a method is given, and the table of those rules."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_scale._formula.nodes import Known, Node
from polars_scale._rowwise import casts

type Rule = Callable[..., Node]
"""Takes the dtype that Polars gives the result, each operand's `Value`, and the options."""

RULES: dict[str, Rule] = {}

_BLANK = pl.DataFrame(schema={"blank": pl.Null})


def rule[R: Rule](*methods: str) -> Callable[[R], R]:
    """Register a rule. One that serves several methods is told which, before all else."""

    def register(function: R) -> R:
        for method in methods:
            RULES[method] = partial(function, method) if methods[1:] else function
        return function

    return register


@dataclass(frozen=True)
class Value:
    """The result of a term."""

    source: Node | pl.Series
    """A node, or the values of a constant."""
    stand_in: pl.Expr
    """An expression that Polars types as it would the term."""
    trained: pl.DataType
    """The dtype that it had in training."""
    column: str = ""
    """The input that an error about it names."""

    @property
    def dtype(self) -> pl.DataType:
        return self.source.dtype

    @property
    def is_constant(self) -> bool:
        return isinstance(self.source, pl.Series)

    @property
    def node(self) -> Node:
        return self.to(self.dtype)

    def to(self, dtype: pl.DataType) -> Node:
        """Convert as Polars does on its own, which makes null of a number that does not fit."""
        if isinstance(self.source, Node):
            return casts.cast(self.source, dtype, self.column, strict=self.dtype.is_temporal())
        return constant(self.source.cast(dtype))

    def as_trained(self) -> Node:
        """Return the values in the dtype of training, for a method whose meaning rests on that."""
        return casts.exactly(self.node, self.trained, self.column)

    def constants(self, what: str) -> pl.Series:
        if isinstance(self.source, Node):
            raise casts.UnsupportedError(f"a column as {what}", "give a constant")
        return self.source


def constant(value: pl.Series) -> Known:
    dtype = value.dtype
    if dtype.is_decimal() or dtype.is_nested() or isinstance(dtype, pl.Binary | pl.Object):
        raise casts.unsupported("a constant", dtype)
    return Known((value.to_physical() if dtype.is_temporal() else value).item(), dtype)


def column_of(dtype: pl.DataType) -> pl.Expr:
    """Return a stand-in for any column of this dtype."""
    return pl.col("blank").cast(dtype)


def dtype_of(stand_in: pl.Expr) -> pl.DataType:
    """Run on no rows, so that Polars also raises for dtypes that the method does not take."""
    return _BLANK.with_columns(stand_in.alias("blank")).dtypes[0]
