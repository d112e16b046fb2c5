"""The rules for methods on numbers. They use `Call`, as folding would ignore narrow dtypes."""

import math
from functools import partial, reduce

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import BOOLEAN, FLOAT64, INT64
from polars_scale._formula.functions import where
from polars_scale._formula.nodes import Call, Known, Node
from polars_scale._formula.operations import Operation
from polars_scale._rowwise.casts import (
    UnsupportedError,
    cast,
    exactly,
    is_plain_number,
    ticks,
    unsupported,
)
from polars_scale._rowwise.times import shifted
from polars_scale._rowwise.values import Value, constant, rule

_OPERATIONS: dict[str, Operation] = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "neg": "negate", "abs": "abs"},
    **{"truediv": "divide", "floordiv": "floor_divide", "mod": "modulo", "sign": "sign"},
    **{"sqrt": "sqrt", "exp": "exp", "sin": "sin", "cos": "cos", "floor": "floor", "ceil": "ceil"},
    **{"min_horizontal": "minimum", "max_horizontal": "maximum"},
}


def _call(operation: Operation, *args: Node) -> Node:
    return Call(operation, args, args[0].dtype)


def _numbers(method: str, dtype: pl.DataType, *values: Value) -> list[Node]:
    for value in values:
        if not dtypes.is_number(value.dtype):
            raise unsupported(method, value.dtype)
    if not is_plain_number(dtype):
        raise unsupported(method, dtype)
    return [value.to(dtype) for value in values]


def _counts(method: str, dtype: pl.DataType, *values: Value) -> list[Node]:
    """Return numbers for a method that also takes times and Booleans."""
    if dtype.is_temporal():
        return [ticks(value.to(dtype)) for value in values]
    return _numbers(method, INT64 if dtype == BOOLEAN else dtype, *values)


@rule("add", "sub", "mul")
def _arithmetic(method: str, dtype: pl.DataType, x: Value, y: Value) -> Node:
    if dtype.is_temporal() and method != "mul":
        return shifted(_OPERATIONS[method], dtype, x, y)
    return _call(_OPERATIONS[method], *_numbers(method, dtype, x, y))


@rule("truediv", "floordiv", "mod")
def _division(method: str, dtype: pl.DataType, x: Value, y: Value) -> Node:
    numerator, divisor = _numbers(method, dtype, x, y)
    if not (dtype.is_float() and y.is_constant):
        return _call(_OPERATIONS[method], numerator, divisor)
    # Polars multiplies by a constant's reciprocal, unless the batch has one row. Saying so
    # gives the same bits in every batch and on every engine.
    reciprocal = constant(pl.Series([1.0], dtype=dtype) / y.constants("divisor").cast(dtype))
    quotient = _call("multiply", numerator, reciprocal)
    if method == "truediv":
        return quotient
    whole = _call("floor", quotient)
    if method == "floordiv":
        return whole
    return _call("subtract", numerator, _call("multiply", whole, divisor))


@rule("neg", "abs")
def _signed(method: str, dtype: pl.DataType, x: Value) -> Node:
    return _call(_OPERATIONS[method], *_counts(method, dtype, x)).cast(dtype)


@rule("sign", "sqrt", "exp", "sin", "cos")
def _function(method: str, dtype: pl.DataType, x: Value) -> Node:
    return _call(_OPERATIONS[method], *_numbers(method, dtype, x))


@rule("floor", "ceil")
def _whole(method: str, dtype: pl.DataType, x: Value) -> Node:
    (node,) = _numbers(method, dtype, x)
    return _call(_OPERATIONS[method], node) if dtype.is_float() else node


@rule("round")
def _round(dtype: pl.DataType, x: Value, *, decimals: int, mode: str) -> Node:
    (node,) = _numbers("round", dtype, x)
    if not dtype.is_float():
        return node
    if decimals > 22:
        raise UnsupportedError(f"round({decimals})", "round to at most 22 decimals")
    wide = node.cast(FLOAT64)
    if mode != "half_to_even":
        size = abs(wide) * 10.0**decimals
        whole = size.apply("floor")
        if mode == "half_away_from_zero":
            whole = where(size - whole >= 0.5, whole + 1, whole)
        # Rounding again below mends the last bit of this product.
        wide = where(size < 2.0**52, wide.apply("sign") * whole * 10.0**-decimals, wide)
    return wide.apply("round", decimals).cast(dtype)


@rule("pow")
def _power(dtype: pl.DataType, x: Value, exponent: Value) -> Node:
    (base,) = _numbers("pow", dtype, x)
    power = exponent.constants("exponent").item() if exponent.is_constant else None
    if dtype.is_integer():
        if power is None or power < 0:
            what = "an integer to the power of a column, or to a negative one"
            raise UnsupportedError(what, "write .cast(pl.Float64) first")
        return _by_squaring(base, power)
    # These are the cases that Polars computes without `pow`.
    if power == 0.5:
        return _call("sqrt", base)
    if power is not None and power in range(1, 10):
        return reduce(partial(_call, "multiply"), [base] * int(power))
    return _call("power", base, exponent.to(dtype))


def _by_squaring(base: Node, power: int) -> Node:
    if power < 2:
        return base if power else where(~base.test("is_null"), Known(1, base.dtype))
    half = _by_squaring(base, power // 2)
    square = _call("multiply", half, half)
    return _call("multiply", square, base) if power % 2 else square


@rule("log")
def _log(dtype: pl.DataType, x: Value, base: Value) -> Node:
    node, radix = _numbers("log", dtype, x, base)
    natural, divisor = (n.cast(FLOAT64).apply("log").cast(dtype) for n in (node, radix))
    if radix.is_exactly(math.e):
        return natural
    if not base.is_constant:
        return _call("divide", natural, divisor)
    # As a column, the divisor is not replaced by its reciprocal, which changes the last bit.
    zero = _call("multiply", node.test("is_null").cast(dtype), Known(0.0, dtype))
    return _call("divide", natural, _call("add", zero, divisor))


@rule("log1p")
def _log1p(dtype: pl.DataType, x: Value) -> Node:
    return _numbers("log1p", dtype, x)[0].cast(FLOAT64).apply("log1p").cast(dtype)


@rule("clip")
def _clip(dtype: pl.DataType, x: Value, low: Value, high: Value) -> Node:
    node, least, most = _counts("clip", dtype, x, low, high)
    ends = [end.value for end in (least, most) if isinstance(end, Known)]
    if ends == [None, None]:
        return x.node
    if None in ends or (low.is_constant and high.is_constant and least.array <= most.array):
        return _call("clip", node, least, most).cast(dtype)
    # Where the bounds cross, the lower one is tried first.
    raised, lowered = node.clip(least, None), node.clip(None, most)
    return where(raised.eq(node), lowered, raised).cast(dtype)


@rule("min_horizontal", "max_horizontal")
def _extreme(method: str, dtype: pl.DataType, x: Value, *others: Value) -> Node:
    return _call(_OPERATIONS[method], *_counts(method, dtype, x, *others)).cast(dtype)


@rule("sum_horizontal")
def _sum(dtype: pl.DataType, x: Value, *others: Value, ignore_nulls: bool) -> Node:
    terms = _numbers("sum_horizontal", dtype, x, *others)
    zero = constant(pl.Series([0]).cast(dtype))
    return _call("sum", *([_call("coalesce", t, zero) for t in terms] if ignore_nulls else terms))


@rule("cast")
def _cast(result: pl.DataType, x: Value, *, dtype: pl.DataType, strict: bool) -> Node:
    node = x.node
    if x.dtype.is_temporal() and dtype.is_numeric():
        # A count of ticks depends on the unit.
        node = x.as_trained()
    elif x.dtype.is_float() and x.trained.is_integer() and not dtype.is_float():
        # This cast cut off no fraction in training, and wrote 1 where it would now write 1.0.
        node = exactly(node, x.trained if x.trained == pl.UInt64 else INT64, x.column)
    return cast(node, result, x.column, strict=strict)
