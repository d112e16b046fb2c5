"""The rules for comparisons, Boolean logic and choices."""

from functools import reduce

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import BOOLEAN, INT64, INT128, STRING, UINT64
from polars_scale._core.errors import Problem
from polars_scale._formula.functions import converted, require, where
from polars_scale._formula.nodes import FALSE, TRUE, Call, Known, Lookup, Match, Node
from polars_scale._formula.operations import Operation
from polars_scale._rowwise.casts import comparable, is_plain_number, unsupported
from polars_scale._rowwise.values import Value, constant, dtype_of, rule

# Up to this many comparisons are quicker than finding each value in a table.
_FEW_VALUES = 8


def _test(operation: Operation, *args: Node) -> Node:
    return Call(operation, args, BOOLEAN)


def _position(key: Node, values: pl.Series) -> Node:
    """Return where each key is among the values, or their number."""
    return Match(values.to_frame("key"), (key,), np.arange(len(values) + 1))


def _sides(x: Value, y: Value, *, ordered: bool) -> tuple[Node, Node]:
    """Bring two operands to the dtype in which Polars compares them."""
    if not (dtypes.is_text(x.dtype) or dtypes.is_text(y.dtype)):
        dtype = dtype_of(pl.coalesce(x.stand_in, y.stand_in))
        if isinstance(dtype, pl.Null) or (dtype == BOOLEAN and ordered):
            dtype = INT64
        elif dtype == INT64 and UINT64 in (x.dtype, y.dtype):
            dtype = INT128
        if not (is_plain_number(dtype) or dtype.is_temporal() or dtype == BOOLEAN):
            raise unsupported("a comparison", dtype)
        return comparable(x.to(dtype)), comparable(y.to(dtype))
    enum = next((v.trained for v in (x, y) if isinstance(v.trained, pl.Enum)), None)
    if enum is None or not ordered:
        return x.to(STRING), y.to(STRING)

    def code(value: Value) -> Node:
        label = value.as_trained() if value.trained == enum else value.to(enum)
        if isinstance(label, Known):
            return constant(pl.Series([label.value], dtype=enum).to_physical().cast(INT64))
        return where(~label.test("is_null"), _position(label, enum.categories).cast(INT64))

    return code(x), code(y)


@rule("lt", "le", "gt", "ge")
def _order(method: str, dtype: pl.DataType, x: Value, y: Value) -> Node:
    sides = _sides(x, y, ordered=True)
    operation: Operation = "less" if method in ("lt", "gt") else "less_equal"
    return _test(operation, *(sides if method in ("lt", "le") else sides[::-1]))


@rule("eq", "ne", "eq_missing", "ne_missing")
def _equality(method: str, dtype: pl.DataType, x: Value, y: Value) -> Node:
    first, second = _sides(x, y, ordered=False)
    equal = _test("equal", first, second)
    if method.endswith("missing"):
        both_null = _test("and", _test("is_null", first), _test("is_null", second))
        equal = _test("coalesce", equal, both_null)
    return equal if method.startswith("eq") else _test("not", equal)


@rule("is_between")
def _between(dtype: pl.DataType, x: Value, low: Value, high: Value, *, closed: str) -> Node:
    if pl.Null in (low.dtype, high.dtype):
        return Known(None, dtype)
    above = _order("ge" if closed in ("both", "left") else "gt", dtype, x, low)
    below = _order("le" if closed in ("both", "right") else "lt", dtype, x, high)
    return _test("and", above, below)


def _truths(method: str, dtype: pl.DataType, *values: Value) -> list[Node]:
    if dtype != BOOLEAN:
        raise unsupported(f"bitwise {method.rstrip('_')}", dtype)
    return [value.to(BOOLEAN) for value in values]


@rule("and_", "or_", "all_horizontal", "any_horizontal")
def _connective(method: str, dtype: pl.DataType, x: Value, *others: Value) -> Node:
    operation: Operation = "and" if method in ("and_", "all_horizontal") else "or"
    truths = _truths(method, dtype, x, *others)
    # Pairing keeps the formula shallow, however many columns there are.
    while truths[1:]:
        pairs = [truths[i : i + 2] for i in range(0, len(truths), 2)]
        truths = [_test(operation, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
    return truths[0]


@rule("xor")
def _xor(dtype: pl.DataType, x: Value, y: Value) -> Node:
    return _test("not", _test("equal", *_truths("xor", dtype, x, y)))


@rule("not_")
def _not(dtype: pl.DataType, x: Value) -> Node:
    return _test("not", *_truths("not", dtype, x))


@rule("is_null", "is_not_null")
def _is_null(method: str, dtype: pl.DataType, x: Value) -> Node:
    is_null = _test("is_null", x.node)
    return is_null if method == "is_null" else _test("not", is_null)


@rule("is_nan", "is_not_nan", "is_finite", "is_infinite")
def _float_test(method: str, dtype: pl.DataType, x: Value) -> Node:
    node = x.node
    if not node.dtype.is_float():
        always = TRUE if method in ("is_not_nan", "is_finite") else FALSE
        return where(~_test("is_null", node), always)
    if method == "is_infinite":
        return _test("equal", Call("abs", (node,), node.dtype), Known(np.inf, node.dtype))
    test = _test("is_finite" if method == "is_finite" else "is_nan", node)
    return _test("not", test) if method == "is_not_nan" else test


@rule("when")
def _when(dtype: pl.DataType, condition: Value, then: Value, otherwise: Value) -> Node:
    return Call("where", (condition.to(BOOLEAN), then.to(dtype), otherwise.to(dtype)), dtype)


@rule("fill_null", "coalesce")
def _coalesce(method: str, dtype: pl.DataType, x: Value, *others: Value) -> Node:
    return Call("coalesce", tuple(value.to(dtype) for value in (x, *others)), dtype)


def _mapped(method: str, x: Node, old: pl.Series, new: pl.Series, default: Node) -> Node:
    """Give each of the distinct `old` values its `new` one, and all others the default."""
    if not dtypes.is_label(x.dtype) or x.dtype.is_decimal():
        raise unsupported(method, x.dtype)
    old = old.cast(STRING) if dtypes.is_text(old.dtype) else old
    if len(old) > _FEW_VALUES:
        position = _position(x, old)
        table = new.cast(STRING) if dtypes.is_text(new.dtype) else new
        entry = Lookup(table.extend_constant(None, 1), position).cast(new.dtype)
        return Call("where", (position < len(old), entry, default), new.dtype)
    key = comparable(x)
    old = old.to_physical().cast(INT64) if old.dtype.is_temporal() else old

    def choose(rest: Node, index: int) -> Node:
        value = constant(old[index : index + 1])
        is_it = _test("is_null", x) if value.value is None else _test("equal", key, value)
        return Call("where", (is_it, constant(new[index : index + 1]), rest), new.dtype)

    return reduce(choose, range(len(old)), default)


@rule("is_in")
def _is_in(dtype: pl.DataType, x: Value, values: Value, *, nulls_equal: bool) -> Node:
    given, is_exact = converted(values.constants("the values of is_in"), x.dtype)
    old = given.filter(is_exact).unique(maintain_order=True)
    found = _mapped("is_in", x.node, old, pl.repeat(True, len(old), eager=True), FALSE)
    return found if nulls_equal else where(~_test("is_null", x.node), found)


def _pairs(x: Value, old: Value, new: Value, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    before, after = (v.constants("the values to replace") for v in (old, new))
    after = after.cast(dtype)
    after = after.new_from_index(0, len(before)) if len(after) == 1 else after
    return before.cast(STRING if dtypes.is_text(x.dtype) else x.dtype), after


@rule("replace")
def _replace(dtype: pl.DataType, x: Value, old: Value, new: Value) -> Node:
    return _mapped("replace", x.node, *_pairs(x, old, new, dtype), x.node)


@rule("replace_strict")
def _replace_strict(
    dtype: pl.DataType,
    x: Value,
    old: Value,
    new: Value,
    default: Value | None = None,
    *,
    return_dtype: pl.DataType | None,
) -> Node:
    before, after = _pairs(x, old, new, dtype)
    if default is not None:
        return _mapped("replace_strict", x.node, before, after, default.to(dtype))
    result = _mapped("replace_strict", x.node, before, after, Known(None, dtype))
    is_listed = _mapped("replace_strict", x.node, before, pl.Series([True] * len(before)), FALSE)
    problem = Problem(x.column, "has values that replace_strict lacks", "give it a default", ("",))
    bad = ~is_listed & ~_test("is_null", x.node)
    return require(result, bad=bad, problem=problem, shown=(x.node,))
