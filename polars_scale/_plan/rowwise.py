"""Planning a plain expression: one `RowWise` step for each output that computes anything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_scale._plan import trees
from polars_scale._plan.graph import Column
from polars_scale._rowwise.terms import FUNCTIONS, Constant, Read, Setting, Term, Terms, Use

Keys: TypeAlias = tuple[pl.Expr, ...]
Resolve: TypeAlias = Callable[[trees.Selection | trees.Scaled, Keys], Sequence[Column]]


class _Source(NamedTuple):
    column: Column
    fields: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Applied:
    method: str
    operands: tuple["_Branch", ...]
    options: tuple[tuple[str, Setting], ...]


_Branch: TypeAlias = _Source | Constant | _Applied


class _Output(NamedTuple):
    branch: _Branch
    name: str
    root: str | None
    """The first column that it reads, whose name `.name.keep()` gives."""


def expanded(expr: pl.Expr, keys: Keys, resolve: Resolve) -> list[tuple[str, Terms, list[Column]]]:
    """Return the name, the terms and the inputs of each of the expression's outputs."""
    return [(o.name, *_flattened(o.branch)) for o in _outputs(trees.tree_of(expr), keys, resolve)]


def _outputs(tree: trees.Tree, keys: Keys, resolve: Resolve) -> list[_Output]:
    match tree:
        case trees.Selection() | trees.Scaled():
            return [_Output(_Source(c), c.name, c.name) for c in resolve(tree, keys)]
        case trees.Literal(constant, name):
            return [_Output(constant, name, None)]
        case trees.Grouping(operand, own):
            return _outputs(operand, own + keys, resolve)
        case trees.Renaming(operand, how):
            return _renamed(_outputs(operand, keys, resolve), how)
        case trees.Fields(operand, of_all):
            return [
                f for output in _outputs(operand, keys, resolve) for f in _fields(output, of_all)
            ]
    sides = []
    for operand in tree.operands:
        sides.append(_outputs(operand, keys, resolve))
    return [_applied(tree, operands) for operands in _combinations(tree.method, sides)]


def _combinations(method: str, sides: list[list[_Output]]) -> list[list[_Output]]:
    """Pair the columns of the operands. A horizontal function takes them all at once."""
    if method in FUNCTIONS:
        if not any(sides):
            raise ValueError(f"pl.{method} selects no columns; check its names or selector")
        return [[output for side in sides for output in side]]
    widths = {len(side) for side in sides} - {1}
    if len(widths) > 1:
        raise ValueError(
            f"the operands of {method} select {sorted(widths)} columns; "
            "select one, or as many on each side"
        )
    return [[side[i % len(side)] for side in sides] for i in range(max(widths, default=1))]


def _applied(tree: trees.Operation, operands: list[_Output]) -> _Output:
    branch = _Applied(tree.method, tuple(o.branch for o in operands), tree.options)
    naming = [*operands[1:], operands[0]] if tree.method == "when" else operands
    root = next((output.root for output in naming if output.root is not None), None)
    return _Output(branch, naming[0].name, root)


def _renamed(outputs: list[_Output], how: pl.Expr | str | None) -> list[_Output]:
    if isinstance(how, str):
        return [output._replace(name=how) for output in outputs]
    if how is None:
        return [o if o.root is None else o._replace(name=o.root) for o in outputs]
    old = dict.fromkeys((output.name for output in outputs), pl.Null)
    new = dict(zip(old, pl.LazyFrame(schema=old).select(how).collect_schema(), strict=True))
    return [output._replace(name=new[output.name]) for output in outputs]


def _fields(output: _Output, of_all: pl.Expr) -> list[_Output]:
    source = output.branch
    if not isinstance(source, _Source):
        raise TypeError(
            f"ps.fit cannot freeze a field of the computed struct {output.name!r}; "
            "write .struct.field(...) straight after the column"
        )
    dtype = source.column.dtype
    for name in source.fields:
        assert isinstance(dtype, pl.Struct)
        dtype = pl.Schema(dtype.to_schema())[name]
    if not isinstance(dtype, pl.Struct):
        raise TypeError(f"struct.field needs a struct, but column {output.name!r} is {dtype}")
    names = pl.LazyFrame(schema={"struct": dtype}).select(of_all).collect_schema()
    return [_Output(_Source(source.column, (*source.fields, n)), n, output.root) for n in names]


def _flattened(result: _Branch) -> tuple[Terms, list[Column]]:
    """List each distinct term once, after those that it uses."""
    terms: dict[Term, int] = {}
    inputs: dict[Column, int] = {}

    def add(branch: _Branch) -> int:
        term: Term
        if isinstance(branch, _Source):
            term = Read(inputs.setdefault(branch.column, len(inputs)), branch.fields)
        elif isinstance(branch, _Applied):
            term = Use(branch.method, tuple(map(add, branch.operands)), branch.options)
        else:
            term = branch
        return terms.setdefault(term, len(terms))

    add(result)
    return tuple(terms), list(inputs)
