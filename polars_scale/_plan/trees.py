"""The only reader of Polars' expression trees, whose JSON is not stable and is never stored.

tests/test_rowwise_shapes.py checks the shapes that we assume. The JSON gives the structure.
Values come from the expressions themselves, as it has no NaN or infinity.
"""

import inspect
import io
import json
import pickle
import re
from contextvars import ContextVar
from dataclasses import dataclass
from typing import SupportsIndex

import polars as pl

from polars_scale._engines.polars import unstable
from polars_scale._plan.recipe import Recipe
from polars_scale._rowwise.terms import MAX_DEPTH, TOO_DEEP, Constant, Setting
from polars_scale._rowwise.values import RULES

type Json = dict[str, Json] | list[Json] | str | int | float | bool | None


@dataclass(frozen=True)
class Selection:
    """Columns by name or by a selector."""

    expr: pl.Expr


@dataclass(frozen=True)
class Scaled:
    """A `.scale` expression within a plain one."""

    expr: pl.Expr


@dataclass(frozen=True)
class Literal:
    constant: Constant
    name: str


@dataclass(frozen=True)
class Operation:
    method: str
    operands: tuple[Tree, ...]
    options: tuple[tuple[str, Setting], ...] = ()


@dataclass(frozen=True)
class Renaming:
    operand: Tree
    how: pl.Expr | str | None
    """The renaming of `pl.all()`, an alias, or None for the name of the first column read."""


@dataclass(frozen=True)
class Fields:
    operand: Tree
    of_all: pl.Expr
    """The same choice of struct fields, from `pl.all()`."""


@dataclass(frozen=True)
class Grouping:
    operand: Tree
    keys: tuple[pl.Expr, ...]
    has_options: bool


type Tree = Selection | Scaled | Literal | Operation | Renaming | Fields | Grouping

_OPERATORS = {
    **{"Plus": "add", "Minus": "sub", "Multiply": "mul", "TrueDivide": "truediv"},
    **{"FloorDivide": "floordiv", "Modulus": "mod", "And": "and_", "Or": "or_", "Xor": "xor"},
    **{"Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtEq": "le", "Gt": "gt", "GtEq": "ge"},
    **{"EqValidity": "eq_missing", "NotEqValidity": "ne_missing"},
}
_NAMESPACES = {
    **{"TemporalExpr": "dt.", "StringExpr": "str.", "StructExpr": "struct.", "ListExpr": "list."},
    **{"ArrayExpr": "arr.", "Categorical": "cat.", "BinaryExpr": "bin.", "Bitwise": "bitwise_"},
    **{"Boolean": "", "Pow": "", "Trigonometry": "", "Range": "", "Agg": ""},
}
# Polars' own names, where they are not the Python method's in another case.
_METHODS = {
    **{"generic": "pow", "negate": "neg", "not": "not_", "log1p": "log1p"},
    **{"dt.week_day": "dt.weekday", "str.lowercase": "str.to_lowercase"},
    **{"str.uppercase": "str.to_uppercase", "str.strptime": "str.to_datetime"},
    **{"str.concat_horizontal": "concat_str", "as_struct": "struct", "dt.time_stamp": "dt.epoch"},
    **{"anonymous_function": "a Python function", "pipe_with_dtype": "a Python function"},
    **{"fill_null_with_strategy": "fill_null with a strategy"},
    **dict.fromkeys(("rolling", "rolling_expr", "rolling_expr_by"), "a rolling window"),
}
_LISTS = {"is_in": (1,), "replace": (1, 2), "replace_strict": (1, 2)}
"""The positions at which a method takes a list."""

_REMEDIES = {
    "mean": ".scale.center() or .scale.impute()",
    "median": '.scale.robust() or .scale.impute("median")',
    "mode": '.scale.impute("mode")',
    "fill_null with a strategy": ".scale.impute(), or give fill_null a value",
    **dict.fromkeys(("std", "var"), ".scale.zscore()"),
    **dict.fromkeys(("min", "max"), ".scale.minmax() or .scale.maxabs()"),
    **dict.fromkeys(("len", "count", "value_counts"), ".scale.frequency()"),
    "quantile": ".scale.robust() or .scale.winsorize()",
    "rank": ".scale.quantile() or .scale.ordinal()",
    "qcut": '.scale.bin(k, method="quantile")',
    "cut": ".scale.bin(edges)",
    "to_physical": ".scale.ordinal(), or .cast(pl.Int64) for a time",
    "mean_horizontal": "pl.sum_horizontal(...) / n",
    "dt.epoch": "(x - pl.datetime(1970, 1, 1)).dt.total_seconds()",
    "str.to_uppercase": ".str.to_lowercase()",
    "str.head": ".str.slice(0, n)",
    "str.tail": ".str.slice(-n)",
    "str.ends_with": ".str.slice(-len(end)) == end",
    "a Python function": "it with Polars' own methods, such as .log() for np.log",
}
# Whether cloudpickle wrote it, and the minor and micro version of Python.
_PICKLE_HEADER = 3
_ALL: Json = {"Selector": "Wildcard"}
_NOTHING = Literal(Constant(pl.Series([None]), "scalar"), "literal")


_lent: ContextVar[list[Lendable] | None] = ContextVar("lent", default=None)


class Lendable:
    """A hook that, while a tree is read, pickles as a mere reference to itself.

    Each hook holds those before it, so whole copies would double the tree at every step.
    """

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if (lent := _lent.get()) is None:
            return super().__reduce_ex__(protocol)
        lent.append(self)
        return _returned, (len(lent) - 1,)


def _returned(index: int) -> Lendable:
    return (_lent.get() or [])[index]


def tree_of(expr: pl.Expr) -> Tree:
    """Read an expression, and refuse whatever a fit cannot freeze."""
    token = _lent.set([])
    try:
        return _read(_json(expr), expr, 1)
    finally:
        _lent.reset(token)


def _json(expr: pl.Expr) -> Json:
    try:
        data: Json = json.loads(expr.meta.serialize(format="json"))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except pl.exceptions.ComputeError as error:
        # Only a Python object in the expression can fail to be written.
        raise _refusal("a Python function", expr) from error
    return data


def _read(data: Json, expr: pl.Expr, depth: int, *, as_list: bool = False) -> Tree:
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    kind, body = _variant(data)
    parts = body if isinstance(body, dict) else {}
    # Polars pops the operands last first.
    inputs = expr.meta.pop()[::-1]
    match kind, body:
        case "Column" | "Selector", _:
            return Selection(expr)
        case "Literal", _:
            return _literal(expr, untyped="Dyn" in parts, as_list=as_list)
        case "Alias", [operand, str(name)]:
            return Renaming(_read(operand, inputs[0], depth + 1), name)
        case "KeepName", _:
            return Renaming(_read(body, inputs[0], depth + 1), None)
        case "RenameAlias", {"expr": operand}:
            how = _expression({kind: parts | {"expr": _ALL}})
            return Renaming(_read(operand, inputs[0], depth + 1), how)
        case "Over", {"function": operand}:
            has_options = bool(parts["order_by"]) or parts["mapping"] != "GroupsToRows"
            return Grouping(_read(operand, inputs[0], depth + 1), tuple(inputs[1:]), has_options)
        case "PipeWithDtype", {"callback": list(callback)} if scaled := _scaled(expr, callback):
            return scaled
        case "Function", {"input": [operand], "function": {"StructExpr": dict(choice)}} if (
            choice.keys() & {"FieldByName", "SelectFields"}
        ):
            of_all = _expression({kind: parts | {"input": [_ALL]}})
            return Fields(_read(operand, inputs[0], depth + 1), of_all)
    method, operands, options = _operation(kind, body)
    if method not in RULES:
        if not _is_constant(expr):
            raise _refusal(method, expr)
        return _literal(expr, untyped=False, as_list=as_list)
    if method == "when":
        inputs = [inputs[2], *inputs[:2]]
    trees = []
    for position, (operand, popped) in enumerate(zip(operands, inputs, strict=True)):
        trees.append(_read(operand, popped, depth + 1, as_list=position in _LISTS.get(method, ())))
    if method == "clip":
        low = trees.pop(1) if options["has_min"] else _NOTHING
        return Operation(method, (trees[0], low, trees[1] if options["has_max"] else _NOTHING))
    return Operation(method, tuple(trees), tuple(options.items()))


def _operation(kind: str, body: Json) -> tuple[str, list[Json], dict[str, Setting]]:
    """Return the Python method, its operands and its options."""
    match kind, body:
        case "BinaryExpr", {"left": left, "op": str(sign), "right": right}:
            return _OPERATORS.get(sign, _snake_case(sign)), [left, right], {}
        case "Ternary", {"predicate": condition, "truthy": then, "falsy": otherwise}:
            return "when", [condition, then, otherwise], {}
        case "Cast", {"expr": operand, "dtype": dtype, "options": "Strict" | "NonStrict" as how}:
            return "cast", [operand], {"dtype": _dtype(dtype), "strict": how == "Strict"}
        case "Cast", _:
            return "cast with wrap_numerical", [], {}
        case "Function", {"input": list(operands), "function": function}:
            kind, body = _variant(function)
        case _:
            operands = []
    prefix = _NAMESPACES.get(kind, "")
    if kind in _NAMESPACES:
        kind, body = _variant(body)
    method = prefix + _snake_case(kind)
    method = _METHODS.get(method, method)
    if method not in RULES or not isinstance(body, dict):
        return method, operands, {}
    if method == "dt.convert_time_zone":
        return method, operands, {"time_zone": str(body["inner"])}
    return method, operands, {name: _setting(value) for name, value in body.items()}


def _variant(data: Json) -> tuple[str, Json]:
    return next(iter(data.items())) if isinstance(data, dict) else (str(data), None)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _setting(data: Json) -> Setting:
    if isinstance(data, str):
        return _snake_case(data)
    return data if isinstance(data, int | None) else _dtype(data)


def _dtype(data: Json) -> pl.DataType:
    if _variant(data)[0] != "Literal":
        raise TypeError("ps.fit cannot freeze a dtype expression; name the dtype, as pl.Float32")
    cast = _expression({"Cast": {"expr": _ALL, "dtype": data, "options": "Strict"}})
    return pl.LazyFrame(schema={"x": pl.Null}).select(cast).collect_schema()["x"]


def _expression(data: Json) -> pl.Expr:
    return pl.Expr.deserialize(io.StringIO(json.dumps(data)), format="json")


def _scaled(expr: pl.Expr, callback: list[Json]) -> Scaled | None:
    """Find the recipe of a `.scale` expression in its hook, which Polars has just pickled."""
    pickled = bytes(byte for byte in callback if isinstance(byte, int))
    wrapper = pickle.loads(pickled[_PICKLE_HEADER:])
    recipe = getattr(inspect.getclosurevars(wrapper).nonlocals["function"], "recipe", None)
    if not isinstance(recipe, Recipe):
        return None
    vars(expr := unstable.recast(expr, pl.Expr))["_recipe"] = recipe
    return Scaled(expr)


def _is_constant(expr: pl.Expr) -> bool:
    pending = [expr]
    while pending:
        part = pending.pop()
        inputs = part.meta.pop()
        if not inputs and not part.meta.is_literal():
            return False
        pending += inputs
    return True


def _literal(expr: pl.Expr, *, untyped: bool, as_list: bool) -> Literal:
    values = pl.select(expr).to_series()
    if as_list and isinstance(values.dtype, pl.List) and len(values) == 1:
        return Literal(Constant(values.explode(empty_as_null=False), "list"), values.name)
    if as_list and len(values) != 1:
        return Literal(Constant(values, "list"), values.name)
    if len(values) != 1 or values.dtype.is_nested():
        raise TypeError(
            "ps.fit cannot freeze a Series or a list as a value, since new data has other rows; "
            "add it to the frame as a column"
        )
    return Literal(Constant(values, "untyped" if untyped else "scalar"), values.name)


def _refusal(method: str, expr: pl.Expr) -> TypeError:
    names = ", ".join(map(repr, list(dict.fromkeys(expr.meta.root_names()))[:5]))
    what = (method if " " in method else f"`{method}`") + (f" of {names}" if names else "")
    remedy = "do it in a with_columns before ps.fit"
    if method in _REMEDIES:
        remedy = f"write {_REMEDIES[method]}, or {remedy}"
    return TypeError(
        f"ps.fit cannot freeze {what}, as it keeps only `.scale` steps and the listed operations "
        f"on a single row; {remedy}"
    )
