"""Formulas as one generated Python function, with a statement for each node.

Names, categories and learned numbers never enter its source. They are variables of a closure,
so formulas of one shape share their compiled code.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import NoReturn

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.errors import DataError, Problem
from polars_scale._engines.python import calls, numbers, values
from polars_scale._formula.nodes import Call, Input, Known, Match, Node, Require, in_order
from polars_scale._formula.operations import Operation
from polars_scale._formula.rewrite import rewritten
from polars_scale._formula.series import DEFINITIONS, floored

type Function = Callable[[Mapping[str, object], dict[str, object]], None]
"""Reads a record, and writes its results into a dict."""


def compiled(
    inputs: Mapping[str, pl.DataType], results: Mapping[str, Node], tables: calls.Tables
) -> Function:
    """Return the function of these results, which checks all the inputs before anything else."""
    nodes = rewritten(list(results.values()), _lowered)
    body = _Body(inputs, tables)
    for node in in_order(nodes):
        body.add(node)
    for name, node in zip(results, nodes, strict=True):
        body.store(name, node)
    parameters = ", ".join(f"c{i}" for i in range(len(body.constants)))
    lines = [f"def bind({parameters}):", " def run(record, out):"]
    lines += [*(f"  {line}" for line in body.lines), " return run"]
    return _defined("\n".join(lines))(*body.constants)


@lru_cache(maxsize=256)
def _defined(source: str) -> Callable[..., Function]:
    found: dict[str, Callable[..., Function]] = {}
    exec(compile(source, "<polars_scale record>", "exec"), calls.NAMES, found)
    return found["bind"]


def _lowered(node: Node) -> Node:
    """Replace an operation by the simpler ones through which Polars gets its bits."""
    if not isinstance(node, Call):
        return node
    operation, args, dtype = node.operation, node.args, node.dtype
    if operation in DEFINITIONS:
        return DEFINITIONS[operation](*args)
    if operation in ("sum", "coalesce"):
        of_two: Operation = "add" if operation == "sum" else operation
        return reduce(lambda left, right: Call(of_two, (left, right), dtype), args)
    if operation in ("floor_divide", "modulo") and dtypes.is_float(dtype):
        return floored(node)
    return node


class _Body:
    """The statements of a function, and the constants that they name."""

    def __init__(self, inputs: Mapping[str, pl.DataType], tables: calls.Tables) -> None:
        self.lines: list[str] = []
        self.constants: list[object] = []
        self._tables = tables
        self._names: dict[Node, str] = {}
        self._never_null: set[str] = set()
        self._inputs = {name: self._read(name, dtype) for name, dtype in inputs.items()}

    def bind(self, value: object) -> str:
        self.constants.append(value)
        return f"c{len(self.constants) - 1}"

    def add(self, node: Node) -> None:
        args = [self._names[arg] for arg in node.args]
        if isinstance(node, Input):
            name, is_never_null = self._inputs[str(node.key)], False
        elif isinstance(node, Known):
            name, is_never_null = self.bind(_constant(node)), node.value is not None
        elif isinstance(node, Require):
            refuse = self.bind(partial(_refuse, node.problem, [a.dtype for a in node.args[2:]]))
            self.lines.append(f"if {args[1]}: {refuse}({', '.join(args[2:])})")
            name, is_never_null = args[0], False
        else:
            value = calls.expression(node, args, self.bind, self._tables)
            needed = dict.fromkeys(self._names[arg] for arg in calls.needed(node))
            if nulls := [f"{arg} is None" for arg in needed if arg not in self._never_null]:
                value = f"None if {' or '.join(nulls)} else ({value})"
            name, is_never_null = self._assign(value), isinstance(node, Match)
        self._names[node] = name
        if is_never_null:
            self._never_null.add(name)

    def store(self, name: str, node: Node) -> None:
        value = self._names[node]
        if write := values.writer(name, node.dtype):
            value = f"{self.bind(write)}({value})"
        self.lines.append(f"out[{self.bind(name)}] = {value}")

    def _assign(self, value: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {value}")
        return name

    def _read(self, name: str, dtype: pl.DataType) -> str:
        x = self._assign(f"record.get({self.bind(name)}, {self.bind(values.ABSENT)})")
        line = f"{x} = {self.bind(values.reader(name, dtype))}({x})"
        # The commonest values are right as they come, which saves a call.
        if dtype.is_integer():
            low, high = map(self.bind, dtypes.integer_range(dtype))
            line = f"if type({x}) is not int or not {low} <= {x} <= {high}: {line}"
        elif isinstance(dtype, pl.Float64 | pl.String):
            line = f"if type({x}) is not {'float' if dtype.is_float() else 'str'}: {line}"
        self.lines.append(line)
        return x


def _constant(node: Known) -> object:
    value = node.scalar
    if value is None or not dtypes.is_float(node.dtype):
        return value
    is_narrow = dtypes.is_narrow_float(node.dtype)
    return numbers.rounding(node.dtype)(float(value)) if is_narrow else float(value)


def _refuse(problem: Problem, kinds: Sequence[pl.DataType], *shown: object) -> NoReturn:
    texts = []
    for label, dtype, value in zip(problem.labels, kinds, shown, strict=True):
        write = values.writer(problem.column, dtype)
        texts.append(label + values.spelt(write(value) if write else value))
    raise DataError(problem.sentence(f"got {' '.join(texts)}" if texts else ""))
