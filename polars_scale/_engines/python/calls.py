"""Each node as a Python expression. The text is ours alone: values enter it only by name."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence

import polars as pl

from polars_scale._core import dtypes
from polars_scale._engines.python import numbers, times
from polars_scale._formula.nodes import Call, Lookup, Match, Node, Rank
from polars_scale._formula.operations import Operation

type Bind = Callable[[object], str]
"""Gives a constant the name by which the source reads it."""

type Tables = dict[int, tuple[pl.DataFrame, dict[object, int]]]
"""The dictionary of each `Match` table by its `id`, as many columns look up the same groups."""

NAMES: dict[str, object] = {
    **vars(numbers),
    **{name: getattr(math, name) for name in ("exp", "isfinite", "log", "nan", "sqrt")},
    "bisect_right": bisect_right,
}
"""The globals of the generated functions."""

_ARITHMETIC: dict[Operation, str] = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1} if {1} else by_zero({0}, {1})",
    "floor_divide": "{0} // {1}",
    "modulo": "{0} % {1}",
    "negate": "-{0}",
    "abs": "abs({0})",
    "sqrt": "sqrt({0}) if {0} >= 0.0 else any_sqrt({0})",
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "power": "power({0}, {1})",
    "log": "log({0}) if {0} > 0.0 else any_log({0})",
    "exp": "exp({0}) if {0} < 709.0 else any_exp({0})",
    "sin": "sin({0})",
    "cos": "cos({0})",
    "normal_level": "normal_level({0})",
}
"""Those whose result may not fit the dtype."""
_PLAIN: dict[Operation, str] = {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
    "sign": "({0} > 0) - ({0} < 0)",
    "not": "not {0}",
    "is_nan": "{0} != {0}",
    "is_finite": "isfinite({0})",
    "ticks": "{0}",
    "length": "len({0})",
    "lowercase": "{0}.lower()",
    "slice": "{0}[{1} : {1} + {2}]",
    "clip": (
        "{1} if {1} is not None and {0} < {1} else {2} if {2} is not None and {0} > {2} else {0}"
    ),
    "and": "{0} and {1} if {1} is not False else False",
    "or": "True if {0} or {1} else None if {0} is None else {1}",
    "is_null": "{0} is None",
    "where": "{1} if {0} else {2}",
}
_ON_FLOATS: dict[Operation, str] = {
    "less": "not {0} >= {1} and {0} == {0}",
    "less_equal": "{0} <= {1} or {1} != {1}",
    "equal": "{0} == {1} or ({0} != {0} and {1} != {1})",
    "sign": "1.0 if {0} > 0.0 else -1.0 if {0} < 0.0 else {0}",
}
_TAKE_NULLS = {"and", "or", "is_null", "where", "coalesce", "maximum", "minimum", "array"}


def needed(node: Node) -> Sequence[Node]:
    """Return the operands whose null makes the result null."""
    if isinstance(node, Call) and node.operation == "clip":
        return node.args[:1]
    takes_nulls = isinstance(node, Match) or (
        isinstance(node, Call) and node.operation in _TAKE_NULLS
    )
    return () if takes_nulls else node.args


def expression(node: Node, args: Sequence[str], bind: Bind, tables: Tables) -> str:
    """Write a node on the named operands, of which the `needed` ones are not null."""
    if isinstance(node, Call):
        return _called(node, args, bind)
    if isinstance(node, Lookup):
        return f"{bind(_entries(node.table))}[{args[0]}]"
    if isinstance(node, Match):
        return _matched(node, args, bind, tables)
    assert isinstance(node, Rank)
    thresholds = bind(node.thresholds.tolist())
    if len(args) == 1:
        return f"bisect_right({thresholds}, {args[0]})"
    offsets = bind(node.offsets.tolist())
    start, end = f"{offsets}[{args[1]}]", f"{offsets}[{args[1]} + 1]"
    return f"bisect_right({thresholds}, {args[0]}, {start}, {end}) - {start}"


def _entries(values: pl.Series) -> list[object]:
    return dtypes.as_ticks(values).to_list()


def _matched(node: Match, args: Sequence[str], bind: Bind, tables: Tables) -> str:
    # A dictionary finds NaN only by identity, so every NaN becomes the same object.
    if id(node.table) not in tables:
        columns = [[math.nan if v != v else v for v in _entries(column)] for column in node.table]
        known = zip(*columns, strict=True) if columns[1:] else columns[0]
        tables[id(node.table)] = node.table, dict(zip(known, node.rows[:-1].tolist(), strict=True))
    keys = [
        f"{arg} if {arg} == {arg} else nan" if dtypes.is_float(key.dtype) else arg
        for arg, key in zip(args, node.args, strict=True)
    ]
    return f"{bind(tables[id(node.table)][1])}.get(({', '.join(keys)}), {bind(int(node.rows[-1]))})"


def _called(node: Call, args: Sequence[str], bind: Bind) -> str:
    operation, dtype, source, x = node.operation, node.dtype, node.args[0].dtype, args[0]
    if operation in _ON_FLOATS and dtypes.is_float(source):
        return _ON_FLOATS[operation].format(*args)
    if operation in _PLAIN:
        return _PLAIN[operation].format(*args)
    if operation in _ARITHMETIC:
        result = _fitting(_ARITHMETIC[operation].format(*args), dtype, bind)
        is_division = operation in ("floor_divide", "modulo")
        return f"({result}) if {args[1]} else None" if is_division else result
    match operation, node.option:
        case "cast" | "try_cast", _:
            return _cast(x, source, dtype, bind)
        case "maximum" | "minimum", _:
            return f"extreme({operation[:3]}, {', '.join(args)})"
        case "coalesce", _:
            return f"{x} if {x} is not None else {args[-1]}"
        case "array", _:
            return f"[{', '.join(args)}]"
        case "round", int() | None as decimals:
            return _fitting(f"round_to({x}, {bind(10.0 ** (decimals or 0))})", dtype, bind)
        case "log_base", base:
            return f"log_base({x}, {bind(base)})"
        case "label", _ if isinstance(dtype, pl.Enum):
            return f"{bind(dtype.categories.to_list())}[{x}]"
        case "field" | "item", key:
            return f"{x}[{bind(key)}]"
        case "strip", characters:
            return f"{x}.strip({bind(characters)})"
        case "wall_time", str(zone):
            return f"{bind(times.wall_time(zone, source))}({x})"
        case "date_part", str(part):
            return f"{bind(times.date_part(part, source))}({x})"
    raise AssertionError(f"Python has no {operation} of {node.option!r}")


def _fitting(value: str, dtype: pl.DataType, bind: Bind) -> str:
    """Round a float, or wrap an integer around, into its dtype."""
    if dtype.is_integer():
        least, most = dtypes.integer_range(dtype)
        low, high, size = bind(least), bind(most), bind(most - least + 1)
        return f"t if {low} <= (t := {value}) <= {high} else (t - {low}) % {size} + {low}"
    return f"{bind(numbers.rounding(dtype))}({value})" if dtypes.is_narrow_float(dtype) else value


def _cast(x: str, source: pl.DataType, dtype: pl.DataType, bind: Bind) -> str:
    """Convert a value, or give null if it does not fit."""
    if isinstance(source, pl.Null) or dtype.is_nested():
        return x
    if dtypes.is_text(dtype):
        if isinstance(dtype, pl.Enum):
            return f"{x} if {x} in {bind(frozenset(dtype.categories))} else None"
        return x if dtypes.is_text(source) else f"str({x}).lower()"
    if isinstance(dtype, pl.Boolean):
        return f"{x} != 0"
    if dtypes.is_float(dtype):
        return _as_float(x, source, dtype, bind)
    if isinstance(source, pl.Boolean):
        return f"1 if {x} else 0"
    low, high = map(bind, _range_of(dtype))
    if source.is_integer():
        return f"{x} if {low} <= {x} <= {high} else None"
    if dtypes.is_text(source):
        is_whole = f"(t := integer_of_text({x})) is not None"
        return f"t if {is_whole} and {low} <= t <= {high} else None"
    return f"t if isfinite({x}) and {low} <= (t := int({x})) <= {high} else None"


def _as_float(x: str, source: pl.DataType, dtype: pl.DataType, bind: Bind) -> str:
    if dtypes.is_text(source):
        return f"None if (t := float_of_text({x})) is None else {_fitting('t', dtype, bind)}"
    if isinstance(source, pl.Decimal):
        x = f"of_decimal({x}, {bind(source.scale)})"
    elif not dtypes.is_float(source):
        x = f"to_odd({x})" if dtypes.is_narrow_float(dtype) else f"float({x})"
    return _fitting(x, dtype, bind)


def _range_of(dtype: pl.DataType) -> tuple[int, int]:
    if isinstance(dtype, pl.Time):
        return 0, dtypes.NANOSECONDS_PER_DAY - 1
    physical = pl.Int32() if isinstance(dtype, pl.Date) else dtypes.INT64
    return dtypes.integer_range(physical if dtype.is_temporal() else dtype)
