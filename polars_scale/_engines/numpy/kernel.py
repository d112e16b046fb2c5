"""One formula, run on a tile of alike columns at a time."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Flags
from polars_scale._core.errors import Problem
from polars_scale._formula.nodes import Call, Input, Known, Lookup, Node, Rank, Require, in_order
from polars_scale._formula.operations import ON_ARRAYS

type Nulls = Flags | None

_FLOATS = {pl.Float32, pl.Float64}
_INTEGERS = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
DTYPES = {*_FLOATS, *_INTEGERS, pl.Boolean}
_OWN = {"is_null", "coalesce", "cast", "expm1", "log_base"}
# NumPy's rules for these differ from Polars', as on a divisor of 0 or a null among several.
_DIFFERENT = {"floor_divide", "modulo", "maximum", "minimum", "sum"}
# Each is a single call in Float64, which may write straight to a Float32 result.
_ROUNDED_ONCE = {"add", "subtract", "multiply", "divide"}


class BadValuesError(Exception):
    """A rule is broken in some tile. Polars counts the rows for the user's error."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def supports(node: Node, *, across: bool) -> bool:
    if type(node.dtype) not in DTYPES:
        return False
    if isinstance(node, Call):
        if node.operation == "sum" and across:
            return len(node.args) == 1
        if node.operation in ("maximum", "minimum"):
            return len(node.args) <= 2
        if node.operation == "cast":
            return type(node.dtype) in _FLOATS or _is_widening(node.args[0].dtype, node.dtype)
        return node.operation in _OWN or node.operation in ON_ARRAYS.keys() - _DIFFERENT
    if isinstance(node, Rank):
        return all(isinstance(lane, Known) for lane in node.args[1:])
    return isinstance(node, Input | Known | Lookup | Require)


def _is_widening(source: pl.DataType, target: pl.DataType) -> bool:
    return bool(np.can_cast(dtypes.numpy_name(source), dtypes.numpy_name(target)))


class Kernel:
    """A formula of one input. Its `stages` are evaluated in turn, which bounds the recursion.

    With `across`, the input stands for all the positions of an Array, and a sum or maximum
    of it is one over those.
    """

    def __init__(self, stages: Sequence[Node], *, across: bool = False) -> None:
        self.stages, self.dtype, self.across = stages, stages[-1].dtype, across
        self.nodes = list(in_order(stages))
        readers = Counter(arg for node in self.nodes for arg in node.args)
        self.shared = {node for node, count in readers.items() if count > 1}
        self.kept = self.shared.union(stages[:-1])

    @cached_property
    def tables(self) -> dict[Node, Array]:
        return {node: node.table.to_numpy() for node in self.nodes if isinstance(node, Lookup)}

    def run(self, values: Array, nulls: Nulls, lanes: slice, out: Array) -> Nulls:
        """Write a tile's results to `out`, which may be `values`. Return where they are null."""
        evaluation = _Evaluation(self, _Value(values, nulls), lanes)
        for stage in self.stages[:-1]:
            evaluation.of(stage)
        result = evaluation.of(self.stages[-1], out)
        if result.data is not out:
            out[...] = result.data
        return result.nulls


class _Value(NamedTuple):
    data: Array
    nulls: Nulls = None
    is_scratch: bool = False
    """Whether its only reader may write over it, which keeps the work in cache."""


class _Evaluation:
    """The values of a formula's nodes on one tile. A branch that no row takes is skipped."""

    def __init__(self, kernel: Kernel, given: _Value, lanes: slice) -> None:
        self._kernel, self._given, self._lanes = kernel, given, lanes
        self._kept: dict[Node, _Value] = {}

    def of(self, node: Node, out: Array | None = None) -> _Value:
        """Return a node's value, in `out` if that saves a copy."""
        if isinstance(node, Known):
            return self._constant(node)
        if node not in self._kernel.kept:
            return self._computed(node, out)
        if (value := self._kept.get(node)) is None:
            data, nulls, is_scratch = self._computed(node, None)
            is_scratch = is_scratch and node not in self._kernel.shared
            value = self._kept[node] = _Value(data, nulls, is_scratch)
        return value

    def _constant(self, node: Known) -> _Value:
        if isinstance(node.value, np.ndarray):
            return _Value(node.value[self._lanes, None])
        data = np.array(node.value or 0, dtypes.numpy_name(node.dtype))
        return _Value(data, np.ones((), bool) if node.value is None else None)

    def _computed(self, node: Node, out: Array | None) -> _Value:
        if isinstance(node, Call):
            return self._call(node, out)
        if isinstance(node, Require):
            # The result comes first, as its arithmetic hides the wait for memory. So it may not
            # overwrite the values, which the check has yet to read.
            is_apart = out is not None and not np.may_share_memory(out, self._given.data)
            result = self.of(node.args[0], out if is_apart else None)
            if _holds(self.of(node.args[1])).any():
                raise BadValuesError(node.problem)
            return result
        if isinstance(node, Lookup):
            index = self.of(node.args[0])
            return _Value(self._kernel.tables[node].take(index.data, mode="clip"), index.nulls)
        return self._rank(node) if isinstance(node, Rank) else self._given

    def _rank(self, node: Rank) -> _Value:
        values, nulls, _ = self.of(node.args[0])
        counts = np.empty(values.shape, np.uint32)
        for i, lane in enumerate(range(self._lanes.start, self._lanes.stop)):
            start, end = node.offsets[lane : lane + 2] if node.args[1:] else node.offsets
            counts[i] = node.thresholds[start:end].searchsorted(values[i], "right")
        return _Value(counts, nulls)

    def _call(self, node: Call, out: Array | None) -> _Value:
        operation = node.operation
        if operation == "where":
            condition, then, otherwise = node.args
            return self._choice(_holds(self.of(condition)), then, otherwise, out)
        if operation == "cast":
            return self._cast(node, out)
        if self._kernel.across and operation == "sum" and _is_square(node.args[0]):
            return _over_positions("squares", self.of(node.args[0].args[0]))
        args = [self.of(arg) for arg in node.args]
        first, nulls = args[0], args[0].nulls
        if operation == "is_null":
            return _Value(np.zeros((), bool) if nulls is None else nulls)
        if self._kernel.across and operation in ("sum", "maximum"):
            args[0] = _over_positions(operation, first)
            return args[0] if len(args) == 1 else _skipping_nulls(operation, args)
        if operation in ("coalesce", "maximum", "minimum"):
            return _skipping_nulls(operation, args)
        if operation in ("and", "or"):
            return _kleene(operation, *args)
        if operation == "clip":
            args = [
                first,
                *(_bound(end, side) for end, side in zip(args[1:], (-1, 1), strict=True)),
            ]
        for arg in args[1:]:
            if arg.nulls is not None and arg.nulls is not nulls:
                nulls = arg.nulls if nulls is None else nulls | arg.nulls
        data, shape = [arg.data for arg in args], self._given.data.shape
        if type(node.dtype) is not pl.Float64 or not any(each.shape == shape for each in data):
            return _Value(_apply(node, data, None), nulls)
        if out is None or (out.dtype != float and operation not in _ROUNDED_ONCE):
            out = next(
                (arg.data for arg in args if arg.is_scratch and arg.data.shape == shape), None
            )
        return _Value(_apply(node, data, out), nulls, True)

    def _cast(self, node: Call, out: Array | None) -> _Value:
        dtype = dtypes.numpy_name(node.dtype)
        if out is None or out.dtype != dtype:
            data, nulls, _ = self.of(node.args[0])
            return _Value(data.astype(dtype), nulls, True)
        data, nulls, _ = self.of(node.args[0], out)
        if data is not out:
            np.copyto(out, data, "unsafe")
        return _Value(out, nulls)

    def _choice(self, condition: Flags, then: Node, otherwise: Node, out: Array | None) -> _Value:
        taken = np.count_nonzero(condition)
        if taken in (0, condition.size):
            return self.of(then if taken else otherwise, out)
        first, second = self.of(then), self.of(otherwise)
        nulls = first.nulls
        if second.nulls is not nulls:
            nulls = condition & (False if nulls is None else nulls)
            nulls = nulls if second.nulls is None else nulls | (~condition & second.nulls)
        return _Value(np.where(condition, first.data, second.data), nulls, True)


def _apply(node: Call, data: list[Array], out: Array | None) -> Array:
    if node.operation == "expm1":
        x, rate = data
        if not rate.ndim and rate == 1:
            return np.expm1(x, out=out)
        power = np.multiply(x, rate, out=None if out is rate else out)
        return np.multiply(np.expm1(power, out=power), 1 / rate, out=power)
    if node.operation == "log_base":
        if node.option in (2, 10):
            return (np.log2 if node.option == 2 else np.log10)(data[0], out=out)
        # A change of base spoils the last two bits.
        bits = (np.log(*data) / math.log(float(node.option or 0))).view(np.int64)
        return ((bits + 2) & -4).view(float)
    if node.operation == "power" and node.args[0].is_exactly(2):
        return np.exp2(data[1], out=out)
    if _is_square(node):
        return np.square(data[0], out=out)
    function = ON_ARRAYS[node.operation]
    return function(*data) if out is None else function(*data, out=out)


def _is_square(node: Node) -> bool:
    return isinstance(node, Call) and node.operation == "power" and node.args[1].is_exactly(2)


def _holds(condition: _Value) -> Flags:
    return condition.data if condition.nulls is None else condition.data & ~condition.nulls


def _bound(end: _Value, side: int) -> _Value:
    """Make a null or NaN bound one that no value passes."""
    data = end.data
    is_none = data != data if end.nulls is None else (data != data) | end.nulls
    if not is_none.any():
        return _Value(data)
    limits = None if data.dtype.kind == "f" else np.iinfo(data.dtype)
    farthest = side * np.inf if limits is None else limits.max if side > 0 else limits.min
    return _Value(np.where(is_none, farthest, data).astype(data.dtype))


def _over_positions(operation: str, value: _Value) -> _Value:
    data, nulls = np.asfortranarray(value.data), value.nulls
    if operation != "maximum":
        total = data.sum(axis=0) if operation == "sum" else np.einsum("ij,ij->j", data, data)
        return _Value(total[None], None if nulls is None else np.asarray(nulls.any(axis=0)))
    data = data if nulls is None else np.where(nulls, np.nan, data)
    missing = None if nulls is None else np.asarray(nulls.all(axis=0))
    return _Value(np.fmax.reduce(data, keepdims=True), missing)


def _skipping_nulls(operation: str, args: list[_Value]) -> _Value:
    data, nulls, _ = args[0]
    for other, other_nulls, _ in args[1:]:
        both = data
        if operation != "coalesce":
            both = (np.fmax if operation == "maximum" else np.fmin)(data, other)
            both = both if other_nulls is None else np.where(other_nulls, data, both)
        data = both if nulls is None else np.where(nulls, other, both)
        nulls = None if nulls is None or other_nulls is None else nulls & other_nulls
    return _Value(data, nulls)


def _kleene(operation: str, first: _Value, second: _Value) -> _Value:
    """Combine two conditions, of which one can decide though the other is null."""
    data = first.data & second.data if operation == "and" else first.data | second.data
    if first.nulls is second.nulls:
        return _Value(data, first.nulls)
    deciding = [
        _holds(v._replace(data=~v.data) if operation == "and" else v) for v in (first, second)
    ]
    is_decided = deciding[0] | deciding[1]
    nulls = reduce(np.logical_or, (v.nulls for v in (first, second) if v.nulls is not None))
    return _Value(~is_decided if operation == "and" else is_decided, nulls & ~is_decided)
