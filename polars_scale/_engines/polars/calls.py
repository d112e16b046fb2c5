"""Each operation and constant as a Polars expression."""

import math
import operator
from collections.abc import Callable
from functools import reduce

import polars as pl

from polars_scale._core import dtypes
from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.scopes import is_finite
from polars_scale._formula.nodes import Call, Known
from polars_scale._formula.operations import Operation

_MOST_CHAINED = 32


def _bits(values: pl.Expr, change: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
    return change(values.reinterpret(dtype=pl.Int64)).reinterpret(dtype=pl.Float64)


def _next_up(x: pl.Expr) -> pl.Expr:
    return _bits(x + 0.0, lambda bits: bits + pl.when(bits < 0).then(-1).otherwise(1))


def _sum(*terms: pl.Expr) -> pl.Expr:
    # The order of `sum_horizontal` is up to its threads, but a long chain is slow to plan.
    if len(terms) <= _MOST_CHAINED:
        return reduce(operator.add, terms)
    return pl.sum_horizontal(terms, ignore_nulls=False)


_PLAIN: dict[Operation, Callable[..., pl.Expr]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "modulo": operator.mod,
    "negate": operator.neg,
    "abs": pl.Expr.abs,
    "sign": pl.Expr.sign,
    "sqrt": pl.Expr.sqrt,
    "floor": pl.Expr.floor,
    "ceil": pl.Expr.ceil,
    "sum": _sum,
    "maximum": pl.max_horizontal,
    "minimum": pl.min_horizontal,
    "power": pl.Expr.pow,
    "log": pl.Expr.log,
    "exp": pl.Expr.exp,
    "sin": pl.Expr.sin,
    "cos": pl.Expr.cos,
    "normal_level": lambda score: (score * -math.sqrt(0.5)).erfc() * 0.5,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "is_null": pl.Expr.is_null,
    "is_nan": pl.Expr.is_nan,
    "is_finite": is_finite,
    "where": lambda condition, then, otherwise: pl.when(condition).then(then).otherwise(otherwise),
    "coalesce": pl.coalesce,
    "ticks": lambda x: x.to_physical().cast(pl.Int64),
    "array": lambda *items: pl.concat_arr(items),
    "length": lambda x: x.str.len_chars(),
    "lowercase": lambda x: x.str.to_lowercase(),
    "slice": lambda x, start, length: x.str.slice(start, length),
    "tanh": pl.Expr.tanh,
    "binade": lambda x: _bits(x, lambda bits: bits & (0x7FF << 52)),
    "next_up": _next_up,
}


def literal(node: Known) -> pl.Expr:
    value = node.scalar
    if dtypes.is_temporal(node.dtype) and value is not None:
        return pl.lit(value, pl.Int64).cast(node.dtype)
    return pl.lit(value, node.dtype)


def called(node: Call, args: list[pl.Expr]) -> pl.Expr:
    if plain := _PLAIN.get(node.operation):
        return plain(*args)
    x, option = args[0], node.option
    match node.operation, option:
        case "cast" | "try_cast", _:
            return x.cast(node.dtype, strict=node.operation == "cast")
        case "clip", _:
            low, high = (
                None if isinstance(end, Known) and end.value is None else expr
                for end, expr in zip(node.args[1:], args[1:], strict=True)
            )
            return x.clip(low, high)
        case "round", int() | None:
            return x.round(option or 0)
        case "log_base", float():
            # A change of base spoils the last two bits, and log10(1000) must be 3.
            return _bits(x.log(option), lambda bits: (bits + 2) & -4)
        case "label", _:
            return unstable.to_label(x, node.dtype)
        case "field", str():
            return x.struct.field(option)
        case "item", int():
            return x.arr.get(option)
        case "strip", str():
            return x.str.strip_chars(option)
        case "wall_time", str():
            return x.dt.convert_time_zone(option).dt.replace_time_zone(None)
        case "date_part", str():
            part: pl.Expr = getattr(x.dt, option)()
            return part.cast(node.dtype)
    raise AssertionError(f"Polars has no {node.operation} of {option!r}")
