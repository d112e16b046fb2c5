"""From terms to nodes. Polars gives each term's dtype, and the rule for its method the nodes."""

import operator
from collections.abc import Sequence
from functools import lru_cache, partial

import polars as pl

from polars_scale._formula.functions import coalesce, null, where
from polars_scale._formula.nodes import FALSE, Call, Input, Known, Node, Require, in_order
from polars_scale._formula.operand import Field
from polars_scale._formula.rewrite import rewritten
from polars_scale._rowwise import casts
from polars_scale._rowwise.terms import FUNCTIONS, Constant, Read, Terms, Use
from polars_scale._rowwise.values import RULES, Value, column_of, dtype_of

Dtypes = tuple[pl.DataType, ...]


def formula(terms: Terms, trained: Sequence[Field], inputs: Sequence[Node]) -> Node:
    """Return the terms as a formula of these inputs, which were `trained` in the fit."""

    def bind(node: Node) -> Node:
        if isinstance(node, Input):
            assert isinstance(node.key, int)
            return inputs[node.key]
        if isinstance(node, Require):
            column = trained[int(node.problem.column or 0)].name
            return Require(node.problem._replace(column=column), node.args)
        return _guarded(node) if isinstance(node, Call) and node.operation == "where" else node

    dtypes = tuple([node.dtype for node in inputs])
    return rewritten([_checked(terms, trained, dtypes).node], bind)[0]


def _guarded(choice: Call) -> Node:
    """Let a branch raise only for the rows that take it, as it does in Polars."""
    condition, *branches = choice.args
    checks = {node for node in in_order(branches) if isinstance(node, Require)}
    if not checks or checks.issubset(settled := set(in_order([condition]))):
        return choice

    def on_rows(taken: Node, node: Node) -> Node:
        if not isinstance(node, Require) or node in settled:
            return node
        value, bad, *shown = node.args
        return Require(node.problem, (where(bad, null(value.dtype), value), bad & taken, *shown))

    holds = coalesce(condition, FALSE)
    then, otherwise = (
        rewritten([branch], partial(on_rows, taken))[0]
        for branch, taken in zip(branches, (holds, ~holds), strict=True)
    )
    return Call("where", (condition, then, otherwise), choice.dtype)


def result_dtype(terms: Terms, trained: Sequence[Field]) -> pl.DataType:
    return _checked(terms, trained, tuple([field.dtype for field in trained])).dtype


def _checked(terms: Terms, trained: Sequence[Field], dtypes: Dtypes) -> Value:
    names = ", ".join(repr(field.name) for field in trained[:5])
    try:
        return _values(terms, tuple([field.dtype for field in trained]), dtypes)[-1]
    except casts.UnsupportedError as error:
        what, remedy = error.args
        place = f", in an expression of {names}" if names else ""
        raise TypeError(f"ps.fit cannot freeze {what}{place}; {remedy}") from None
    except _MistypedError as error:
        method, found, reason = error.args
        raise TypeError(
            f"{method} cannot take {found}, in an expression of {names}: {reason}"
        ) from None


class _MistypedError(TypeError):
    """Operands that Polars refuses. It holds the method, their dtypes and Polars' reason."""


# Wide frames apply the same terms to many columns, and a server does to many batches.
@lru_cache(maxsize=1024)
def _values(terms: Terms, trained: Dtypes, dtypes: Dtypes) -> list[Value]:
    """Return each term's value over `Input(position)`. Errors name columns by position too."""
    before = None if dtypes == trained else _values(terms, trained, trained)
    values: list[Value] = []
    for index, term in enumerate(terms):
        was = before[index].dtype if before else None
        if isinstance(term, Constant):
            values.append(Value(term.values, _literal(term), term.values.dtype))
        elif isinstance(term, Read):
            values.append(_read(term, dtypes[term.position], was))
        else:
            operands = [values[i] for i in term.operands]
            try:
                values.append(_used(term, operands, was))
            except pl.exceptions.PolarsError as error:
                found = " and ".join(dict.fromkeys(str(value.dtype) for value in operands))
                raise _MistypedError(term.method, found, str(error).partition("\n")[0]) from None
    # A constant that no engine has is refused here.
    values[-1].to(values[-1].dtype)
    return values


def _literal(term: Constant) -> pl.Expr:
    values = term.values
    if term.form == "list":
        return pl.lit(values.implode()).first()
    if values.dtype.is_temporal():
        return pl.lit(values.to_physical().item(), pl.Int64).cast(values.dtype)
    return pl.lit(values.item(), None if term.form == "untyped" else values.dtype)


def _read(term: Read, dtype: pl.DataType, was: pl.DataType | None) -> Value:
    node: Node = Input(term.position, dtype)
    for name in term.fields:
        if isinstance(node.dtype, pl.Null):
            break
        fields = node.dtype.to_schema() if isinstance(node.dtype, pl.Struct) else {}
        if name not in fields:
            raise _MistypedError("struct.field", node.dtype, f"it has no field {name!r}")
        node = Call("field", (node,), pl.Schema(fields)[name], name)
    if was is not None:
        if not casts.is_adaptable(node.dtype, was):
            raise _MistypedError("the fit", node.dtype, f"it was fitted as {was}; cast it first")
        node = casts.adapted(node, was, str(term.position))
    return Value(node, column_of(node.dtype), was or node.dtype, str(term.position))


def _used(use: Use, operands: list[Value], was: pl.DataType | None) -> Value:
    stand_in = _expression(use, [value.stand_in for value in operands])
    if all(value.is_constant for value in operands):
        result = pl.select(stand_in).to_series()
        return Value(result, stand_in, result.dtype)
    # Polars would refuse to look for new floats among the integers that training had.
    dtype = was if was is not None and use.method == "is_in" else dtype_of(stand_in)
    node: Node = Known(None, dtype)
    if not isinstance(dtype, pl.Null):
        node = RULES[use.method](dtype, *operands, **dict(use.options))
    # An untyped number can leave the result untyped, which only the whole expression shows.
    if use.method == "is_in" or all(v.stand_in.meta.eq(column_of(v.dtype)) for v in operands):
        stand_in = column_of(dtype)
    sources = [*operands[1:], operands[0]] if use.method == "when" else operands
    column = next((value.column for value in sources if value.column), "")
    return Value(node, stand_in, was or dtype, column)


def _expression(use: Use, operands: list[pl.Expr]) -> pl.Expr:
    first, *rest = operands
    options: dict[str, object] = dict(use.options)
    if use.method == "when":
        return pl.when(first).then(rest[0]).otherwise(rest[1])
    if use.method == "replace_strict" and rest[2:]:
        options["default"] = rest.pop()
    is_free = use.method in FUNCTIONS
    method = operator.attrgetter(use.method)(pl if is_free else first)
    result: pl.Expr = method(*(operands if is_free else rest), **options)
    return result
