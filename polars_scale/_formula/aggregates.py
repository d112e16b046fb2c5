"""The nodes of inline statistics, which see all the rows. Only Polars runs them."""

from collections.abc import Callable
from typing import ClassVar, Literal, cast

import polars as pl

from polars_scale._core.dtypes import BOOLEAN, FLOAT64, INT64
from polars_scale._formula.nodes import Node, in_order

type Reduction = Literal["min", "max", "sum", "mean", "std", "count", "first"]

_DTYPES = {"mean": FLOAT64, "std": FLOAT64, "count": INT64}


class Aggregate(Node):
    """One value for all the rows. Nulls are skipped, and in `min` and `max` NaN too."""

    __slots__ = ("ddof", "reduction")

    def __init__(self, reduction: Reduction, values: Node, ddof: int = 0) -> None:
        self.reduction, self.args, self.ddof = reduction, (values,), ddof
        self.dtype = _DTYPES.get(reduction, values.dtype)


class Between(Node):
    """Whether a value is within two bounds. Two comparisons would compute an aggregate twice."""

    __slots__ = ()

    def __init__(self, value: Node, low: Node, high: Node) -> None:
        self.args, self.dtype = (value, low, high), BOOLEAN


class Solved(Node):
    """A struct that Python finds from all the rows, as no expression can.

    `solve` gets a List of each group's operands as structs, or of the only operand, and
    returns a struct for each.
    """

    __slots__ = ("solve",)

    def __init__(
        self, solve: Callable[[pl.Series], pl.Series], args: tuple[Node, ...], dtype: pl.DataType
    ) -> None:
        self.solve, self.args, self.dtype = solve, args, dtype


class Native(Node):
    """A node that translates itself, and may see all the rows. Its subclasses are the engine's.

    A subclass sets `args` and `dtype`. It may mention an operand as often as it likes.
    """

    __slots__ = ()
    is_scalar: ClassVar[bool] = False
    """Whether it has one value for all the rows, and not one for each."""

    def expression(self, args: list[pl.Expr]) -> pl.Expr:
        """Return the node's values, in its dtype, given those of its operands."""
        raise NotImplementedError


class Items(Node):
    """The items of a single List value: a list and not a column."""

    __slots__ = ()

    def __init__(self, value: Node) -> None:
        assert isinstance(value.dtype, pl.List)
        self.args, self.dtype = (value,), cast(pl.DataType, value.dtype.inner)


class Steps(Node):
    """The integers from 1 up to, but not including, `end`: a list and not a column."""

    __slots__ = ("end",)

    def __init__(self, end: int) -> None:
        self.end, self.args, self.dtype = end, (), INT64


class Search(Node):
    """How many items of an ascending list are at or below each row's value, or only below."""

    __slots__ = ("or_at",)

    def __init__(self, items: Node, values: Node, *, or_at: bool) -> None:
        self.args, self.or_at, self.dtype = (items, values), or_at, pl.UInt32()


class Pick(Node):
    """The item of a list at each row's position."""

    __slots__ = ()

    def __init__(self, items: Node, position: Node) -> None:
        self.args, self.dtype = (items, position), items.dtype


class AboveMinimum(Node):
    """The Float64 distance of 64-bit integers from their minimum, which is quick and exact."""

    __slots__ = ()

    def __init__(self, values: Node, least: Node) -> None:
        self.args, self.dtype = (values, least), FLOAT64


class Shortcut(Node):
    """A general formula, and a quicker one that may take its place where a test holds."""

    __slots__ = ()

    def __init__(self, general: Node, holds: Node, quick: Node) -> None:
        self.args, self.dtype = (general, holds, quick), general.dtype


def is_inline(node: Node) -> bool:
    """Tell whether a value comes from all the rows at hand, and so is not known to the plan."""
    return any(isinstance(each, Aggregate | Solved) for each in in_order([node]))
