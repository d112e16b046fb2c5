"""The nodes of a formula.

A formula is a graph, in which a node may have many readers. Nodes are equal only to themselves.
Operations on known values are done at once, so the same code derives a parameter from learned
arrays and from inline aggregates, and a guard that a fit does not need costs nothing.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Literal

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Integers, to_integers
from polars_scale._core.dtypes import BOOLEAN, FLOAT64, INT64, INT128, UINT32
from polars_scale._core.errors import Problem
from polars_scale._formula.operations import ON_ARRAYS, Operation

type Scalar = bool | int | float | str | None
type Term = Node | float
type Option = str | int | float | None


class Node:
    """A value for each row. A Python number among the operands takes the node's dtype."""

    __slots__ = ("args", "dtype")
    args: tuple[Node, ...]
    dtype: pl.DataType

    def __add__(self, other: Term) -> Node:
        return _arithmetic("add", self, other)

    def __radd__(self, other: float) -> Node:
        return _arithmetic("add", other, self)

    def __sub__(self, other: Term) -> Node:
        return _arithmetic("subtract", self, other)

    def __rsub__(self, other: float) -> Node:
        return _arithmetic("subtract", other, self)

    def __mul__(self, other: Term) -> Node:
        return _arithmetic("multiply", self, other)

    def __rmul__(self, other: float) -> Node:
        return _arithmetic("multiply", other, self)

    def __truediv__(self, other: Term) -> Node:
        """Divide floats. For a divisor that is the same on all rows, use `functions.divide`."""
        return _arithmetic("divide", self.cast(FLOAT64), other)

    def __rtruediv__(self, other: float) -> Node:
        return _arithmetic("divide", other, self.cast(FLOAT64))

    def __floordiv__(self, other: Term) -> Node:
        return _arithmetic("floor_divide", self, other)

    def __mod__(self, other: Term) -> Node:
        return _arithmetic("modulo", self, other)

    def __neg__(self) -> Node:
        return self.apply("negate")

    def __abs__(self) -> Node:
        return self.apply("abs")

    def __lt__(self, other: Term) -> Node:
        return call("less", alike(self, other), BOOLEAN)

    def __le__(self, other: Term) -> Node:
        return call("less_equal", alike(self, other), BOOLEAN)

    def __gt__(self, other: Term) -> Node:
        return call("less", alike(other, self), BOOLEAN)

    def __ge__(self, other: Term) -> Node:
        return call("less_equal", alike(other, self), BOOLEAN)

    def eq(self, other: Term) -> Node:
        return call("equal", alike(self, other), BOOLEAN)

    def __and__(self, other: Node) -> Node:
        return _logical("and", self, other, neutral=True)

    def __or__(self, other: Node) -> Node:
        return _logical("or", self, other, neutral=False)

    def __invert__(self) -> Node:
        return self.apply("not")

    def __bool__(self) -> bool:
        raise TypeError("a node has no truth value; use `where`, or read a known one's `array`")

    def apply(self, operation: Operation, option: Option = None) -> Node:
        """Apply an operation of one operand that keeps the dtype, such as "log"."""
        return call(operation, (self,), self.dtype, option)

    def test(self, operation: Literal["is_null", "is_nan", "is_finite"]) -> Node:
        return call(operation, (self,), BOOLEAN)

    def cast(self, dtype: pl.DataType) -> Node:
        if self.dtype is dtype or self.dtype == dtype:
            return self
        return Call("cast", (self,), dtype)

    def clip(self, low: Term | None = None, high: Term | None = None) -> Node:
        bounds = (Known(None, self.dtype) if end is None else end for end in (low, high))
        return call("clip", alike(self, *bounds), self.dtype)

    def is_exactly(self, constant: float) -> bool:
        """Tell whether the value is known to be `constant` on every row."""
        return False

    @property
    def array(self) -> Array:
        """The entries of a known value."""
        raise TypeError("the value is not known before the rows are read")


class Input(Node):
    """A column that the engine is given. Its `key` is a name, or whatever else it goes by."""

    __slots__ = ("key",)

    def __init__(self, key: Hashable, dtype: pl.DataType) -> None:
        self.key, self.dtype, self.args = key, dtype, ()


class Known(Node):
    """A constant, or an array with an entry for each group or for each of several columns.

    A temporal constant is its count of ticks. Engines meet arrays only when they run several
    columns at once, as statistics by group become a `Lookup`.
    """

    __slots__ = ("value",)

    def __init__(self, value: Scalar | Array, dtype: pl.DataType) -> None:
        self.value, self.dtype, self.args = value, dtype, ()

    def cast(self, dtype: pl.DataType) -> Node:
        value, is_array = self.value, isinstance(self.value, np.ndarray)
        if value is None or type(dtype) is type(self.dtype) is pl.Float64:
            return self if dtype is self.dtype else Known(value, dtype)
        if type(dtype) is pl.Float64 and dtypes.is_number(self.dtype):
            return Known(self.array.astype(float) if is_array else float(value), dtype)
        if dtype.is_integer() and dtypes.is_number(self.dtype):
            if not is_array:
                return Known(int(value), dtype)
            if type(dtype) is not pl.Int128:
                return Known(self.array.astype(dtypes.numpy_name(dtype)), dtype)
            is_float = self.array.dtype.kind == "f"
            return Known(to_integers(self.array) if is_float else self.array.astype(object), dtype)
        return super().cast(dtype)

    def is_exactly(self, constant: float) -> bool:
        return not isinstance(self.value, np.ndarray) and self.value == constant

    @property
    def scalar(self) -> Scalar:
        """The only entry, as a plain Python value."""
        return self.value.item() if isinstance(self.value, np.ndarray | np.generic) else self.value

    @property
    def array(self) -> Array:
        if isinstance(self.value, np.ndarray):
            return self.value
        return np.array([self.value], object if type(self.dtype) is pl.Int128 else None)


class Call(Node):
    """One of the operations, on operands that already have the dtype that it works in."""

    __slots__ = ("operation", "option")

    def __init__(
        self,
        operation: Operation,
        args: tuple[Node, ...],
        dtype: pl.DataType,
        option: Option = None,
    ) -> None:
        self.operation, self.args, self.dtype, self.option = operation, args, dtype, option


class Lookup(Node):
    """The entry of a table at each row's index. A null index gives null."""

    __slots__ = ("table",)

    def __init__(self, table: pl.Series, index: Node) -> None:
        self.table, self.args, self.dtype = table, (index,), table.dtype


class Match(Node):
    """The row of `table` that equals the keys, or else its height. It is never null.

    Null equals null. The columns of `table` have the keys' dtypes, with String for any text.
    The result is the entry of `rows` at that position, so its last entry is for no match.
    """

    __slots__ = ("rows", "table")

    def __init__(self, table: pl.DataFrame, keys: tuple[Node, ...], rows: Integers) -> None:
        self.table, self.rows, self.args, self.dtype = table, rows, keys, UINT32


class Rank(Node):
    """How many ascending thresholds are at or below a value of their dtype.

    List i is `thresholds[offsets[i]:offsets[i + 1]]`. A second operand chooses each row's
    list. A missing value may get any count, or null.
    """

    __slots__ = ("offsets", "thresholds")

    def __init__(self, thresholds: Array, offsets: Integers, args: tuple[Node, ...]) -> None:
        self.thresholds, self.offsets, self.args, self.dtype = thresholds, offsets, args, UINT32


class Require(Node):
    """The first operand, or an error if the second is true on any row.

    The other operands show a bad row in the error, each after one of the problem's labels.
    """

    __slots__ = ("problem",)

    def __init__(self, problem: Problem, args: tuple[Node, ...]) -> None:
        self.problem, self.args, self.dtype = problem, args, args[0].dtype


def known(value: float | Array) -> Known:
    """Wrap a number or an array, in the dtype that it has."""
    if isinstance(value, np.ndarray):
        return Known(value, _DTYPE_OF_KIND[value.dtype.kind])
    return Known(value, _DTYPE_OF_TYPE[type(value)])


_DTYPE_OF_KIND = {"f": FLOAT64, "b": BOOLEAN, "i": INT64, "u": dtypes.UINT64, "O": INT128}
_DTYPE_OF_TYPE = {float: FLOAT64, np.float64: FLOAT64, bool: BOOLEAN, int: INT64}
TRUE, FALSE, ZERO, ONE = known(True), known(False), known(0.0), known(1.0)


def call(
    operation: Operation, args: tuple[Node, ...], dtype: pl.DataType, option: Option = None
) -> Node:
    """Make a node, or the result itself if all the operands are known."""
    values: list[Scalar | Array] = []
    for arg in args:
        if type(arg) is not Known or (arg.value is None and operation != "clip"):
            return Call(operation, args, dtype, option)
        is_unbounded = type(arg.value) is int and type(arg.dtype) is pl.Int128
        values.append(np.array(arg.value, object) if is_unbounded else arg.value)
    if operation not in ON_ARRAYS:
        return Call(operation, args, dtype, option)
    result = _quietly(ON_ARRAYS[operation], values)
    return Known(result if getattr(result, "ndim", 0) else np.asarray(result).item(), dtype)


@np.errstate(all="ignore")
def _quietly(function: Callable[..., Array], values: list[Scalar | Array]) -> Array:
    return function(*values)


def alike(*terms: Term) -> tuple[Node, ...]:
    """Bring terms to one dtype: Float64 if they differ and one is a float, or the widest."""
    for term in terms:
        if isinstance(term, Node) and term.dtype is not FLOAT64:
            break
    else:
        # Nearly every call ends here, and a small fit is mostly such calls.
        if any(type(term) is not int for term in terms):
            return tuple([t if isinstance(t, Node) else Known(float(t), FLOAT64) for t in terms])
    dtype = None
    for term in terms:
        if isinstance(term, Node):
            own = term.dtype
        elif isinstance(term, float):
            own = FLOAT64
        else:
            continue
        if dtype is not None and type(own) is not type(dtype):
            kinds = (type(own), type(dtype))
            if dtypes.is_float(own) or dtypes.is_float(dtype):
                own = FLOAT64
            else:
                own = INT128 if pl.Int128 in kinds or pl.UInt64 in kinds else INT64
        dtype = own
    dtype = INT64 if dtype is None else dtype
    convert = float if dtypes.is_float(dtype) else int
    return tuple(
        [t.cast(dtype) if isinstance(t, Node) else Known(convert(t), dtype) for t in terms]
    )


def _arithmetic(operation: Operation, left: Term, right: Term) -> Node:
    first, second = alike(left, right)
    if operation in ("add", "subtract", "multiply", "divide"):
        neutral = int(operation in ("multiply", "divide"))
        if second.is_exactly(neutral):
            return first
        if first.is_exactly(neutral) and operation in ("add", "multiply"):
            return second
    return call(operation, (first, second), first.dtype)


def _logical(operation: Operation, first: Node, second: Node, *, neutral: bool) -> Node:
    for one, other in ((first, second), (second, first)):
        if one.is_exactly(neutral):
            return other
        if one.is_exactly(not neutral):
            return one
    return call(operation, (first, second), BOOLEAN)


def in_order(results: Iterable[Node]) -> Iterator[Node]:
    """Yield each node that the results depend on once, after its operands."""
    seen: set[Node] = set()
    # A stack of our own, as a long chain is deeper than Python may recurse.
    pending = [(result, False) for result in reversed(list(results))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            pending.extend([(arg, False) for arg in reversed(node.args)])
