"""What the rows at hand say of each row's category, as native expressions."""

from collections.abc import Sequence

import polars as pl

from polars_scale._core.dtypes import BOOLEAN, FLOAT64, STRING
from polars_scale._engines.polars.matching import as_text
from polars_scale._engines.polars.scopes import enclosed
from polars_scale._formula.aggregates import Native
from polars_scale._formula.nodes import Node

TIE = 1e-10
"""Sums of weights that differ by less than this share of them differ only by rounding."""


def is_commonest(label: pl.Expr, weight: pl.Expr, keep: int) -> pl.Expr:
    """Tell which rows have one of the `keep` heaviest labels, the least of them on a tie.

    A label may have many rows, each with the label's whole weight.
    """
    weights = weight.filter(label.is_first_distinct())
    last = weights.top_k(keep).min()
    low, high = last * (1 - TIE), last * (1 + TIE)
    places = keep - (weights > high).sum().cast(pl.Int64)
    tied = pl.when(weight.is_between(low, high)).then(label).rank("dense")
    return (weight > 0) & ((weight > high) | (tied <= places).fill_null(False))


def _ordered(labels: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return labels.to_physical() if isinstance(dtype, pl.Enum) else labels


class CategorySums(Native):
    """A struct of the sums of some values over the rows with the same label, by position."""

    __slots__ = ()

    def __init__(self, labels: Node, values: Sequence[Node]) -> None:
        self.args = (labels, *values)
        self.dtype = pl.Struct({str(i): FLOAT64 for i in range(len(values))})

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        # A window cannot read the fields of an enclosing struct, so it gets a struct of its own.
        names = ["label", *map(str, range(len(args) - 1))]
        rows = pl.struct(arg.alias(name) for arg, name in zip(args, names, strict=True))
        label, *values = (pl.element().struct.field(name) for name in names)
        sums = pl.struct(v.sum().alias(str(i)) for i, v in enumerate(values)).over(label)
        # Only through `gather` does Polars see that the result is as long as the column.
        return enclosed(rows, sums).gather(pl.int_range(args[0].len()))


class Commonest(Native):
    """Whether each row's label is among the heaviest, given each label's weight."""

    __slots__ = ("keep",)

    def __init__(self, labels: Node, weights: Node, keep: int) -> None:
        self.args, self.dtype, self.keep = (labels, weights), BOOLEAN, keep

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        return is_commonest(_ordered(args[0], self.args[0].dtype), args[1], self.keep)


class FirstWhere(Native):
    """The first value for which a condition holds, or null."""

    __slots__ = ()
    is_scalar = True

    def __init__(self, values: Node, condition: Node) -> None:
        self.args, self.dtype = (values, condition), values.dtype

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        return args[0].filter(args[1]).first()


class Position(Native):
    """On a label's first row, how many labels are below it, `also` among them. Elsewhere null.

    Sorting only the distinct labels is ten times quicker than ranking all the rows.
    """

    __slots__ = ("also",)

    def __init__(self, labels: Node, also: str | None) -> None:
        self.args, self.dtype, self.also = (labels,), FLOAT64, also

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        labels = pl.when(args[0].is_first_distinct()).then(args[0])
        position = labels.rank("dense").cast(pl.Float64) - 1
        if self.also is None:
            return position
        return position + ((labels > self.also) & ~(labels == self.also).any()).cast(pl.Float64)


class Text(Native):
    """Each label written out."""

    __slots__ = ()

    def __init__(self, labels: Node) -> None:
        self.args, self.dtype = (labels,), STRING

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        return as_text(args[0], self.args[0].dtype)
