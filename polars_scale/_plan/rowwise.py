"""Planning a plain expression, by Polars' rules for expanding selectors and naming outputs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from polars_scale._plan import trees
from polars_scale._plan.graph import Column
from polars_scale._rowwise.terms import FUNCTIONS, Constant, Read, Setting, Term, Terms, Use
from polars_scale._transforms.rowwise import row_wise

if TYPE_CHECKING:
    from polars_scale._plan.planner import Context, Planner


class _Source(NamedTuple):
    column: Column
    fields: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Applied:
    method: str
    operands: tuple[_Branch, ...]
    options: tuple[tuple[str, Setting], ...]


type _Branch = _Source | Constant | _Applied
"""An expression of a single output."""


class _Output(NamedTuple):
    branch: _Branch
    name: str
    root: str | None
    """The first column that it reads, whose name `.name.keep()` gives."""


class RowWisePlanner:
    """Plans one plain expression, and leaves the `.scale` steps within it to `planner`."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self._waiting = planner, len(planner.waiting)

    def columns(self, expr: pl.Expr, context: Context) -> list[Column]:
        outputs = self._outputs(trees.tree_of(expr), context)
        return [c.renamed(o.name) for o in outputs for c in self._planned(o.branch, context)]

    def _outputs(
        self, tree: trees.Tree, context: Context, *, takes_keys: bool = False
    ) -> list[_Output]:
        match tree:
            case trees.Selection(expr) if takes_keys or expr.meta.is_column():
                # As an operand, a key or a weight is a column like any other.
                return self._sources(expr, context._replace(keys=(), guides=()))
            case trees.Selection(expr) | trees.Scaled(expr):
                return self._sources(expr, context)
            case trees.Literal(constant, name):
                return [_Output(constant, name, None)]
            case trees.Grouping(operand, _, has_options=True):
                # A window step within has the better explanation.
                self._outputs(operand, context)
                raise TypeError(
                    "ps.fit cannot freeze `over` with an order or a mapping strategy; give it "
                    "only the keys, or do it in a with_columns before ps.fit"
                )
            case trees.Grouping(operand, keys):
                return self._outputs(operand, self._planner.grouped(context, keys))
            case trees.Renaming(operand, how):
                return _renamed(self._outputs(operand, context, takes_keys=takes_keys), how)
            case trees.Fields(operand, of_all):
                return [f for o in self._outputs(operand, context) for f in _fields(o, of_all)]
        sides, takes_keys = [], takes_keys or tree.method in FUNCTIONS
        for operand in tree.operands:
            sides.append(self._outputs(operand, context, takes_keys=takes_keys))
        # Some columns are absent, either for good or until a step has learned its outputs.
        if self._planner.has_problems or len(self._planner.waiting) > self._waiting:
            return []
        return [_applied(tree, operands) for operands in _combinations(tree.method, sides)]

    def _sources(self, expr: pl.Expr, context: Context) -> list[_Output]:
        return [_Output(_Source(c), c.name, c.name) for c in self._planner.columns(expr, context)]

    def _planned(self, branch: _Branch, context: Context) -> list[Column]:
        if isinstance(branch, _Source) and not branch.fields:
            return [branch.column]
        if isinstance(branch, _Applied) and branch.method == "cast":
            # A last cast is a step of its own, so that an inverse can undo it.
            (operand,) = branch.operands
            if not isinstance(operand, Constant):
                if not (found := self._planned(operand, context)):
                    return []
                branch = _Applied("cast", (_Source(found[0]),), branch.options)
        terms, inputs = _flattened(branch)
        transform = row_wise(terms, tuple([column.dtype for column in inputs]))
        return self._planner.step(transform, inputs, context)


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
