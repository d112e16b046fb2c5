"""The nodes of inline statistics, which see all the rows. Only Polars runs them."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import polars as pl

from polars_scale._core.dtypes import FLOAT64, INT64
from polars_scale._formula.nodes import Node

Reduction: TypeAlias = Literal["min", "max", "sum", "mean", "std", "count", "first"]

_DTYPES = {"mean": FLOAT64, "std": FLOAT64, "count": INT64}


class Aggregate(Node):
    """One value for all the rows. Nulls are skipped, and in `min` and `max` NaN too."""

    __slots__ = ("ddof", "reduction")

    def __init__(self, reduction: Reduction, values: Node, ddof: int = 0) -> None:
        self.reduction, self.args, self.ddof = reduction, (values,), ddof
        self.dtype = _DTYPES.get(reduction, values.dtype)


class Solved(Node):
    """A list of structs that Python finds from all the rows, as no expression can.

    `solve` gets a List of each group's operands as structs, or of the only operand, and
    returns one list for each. `dtype` is that of the lists' items. With `is_single`, the value is
    each list's only item.
    """

    __slots__ = ("is_single", "solve")

    def __init__(
        self,
        solve: Callable[[pl.Series], pl.Series],
        args: tuple[Node, ...],
        dtype: pl.DataType,
        *,
        is_single: bool,
    ) -> None:
        self.solve, self.args, self.dtype, self.is_single = solve, args, dtype, is_single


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
