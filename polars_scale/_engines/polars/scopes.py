"""Naming an intermediate result, so that it is computed and planned once.

Nesting guarded formulas directly would grow a plan exponentially.
"""

import math
import re
from collections.abc import Sequence
from typing import Protocol

import polars as pl


def named(name: str) -> pl.Expr:
    """Select a column by a name that Polars might take for a pattern."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{re.escape(name)}$")
    return pl.col(name)


def is_finite(values: pl.Expr) -> pl.Expr:
    # Quicker in a stream than `Expr.is_finite`. NaN compares above infinity in Polars.
    return values.is_between(-math.inf, math.inf, closed="none")


class Scope(Protocol):
    def let(self, expr: pl.Expr, stage: int) -> pl.Expr:
        """Return a cheap reference to `expr`, which reads only those of earlier stages."""


class FlatScope:
    """Names nothing, so that each mention repeats the expression."""

    def let(self, expr: pl.Expr, stage: int) -> pl.Expr:
        return expr


class StageScope:
    """Holds intermediate results as temporary columns, in as few stages as can be."""

    def __init__(self, prefix: str = "__polars_scale_") -> None:
        self.stages: list[list[pl.Expr]] = []
        self.names: list[str] = []
        self._prefix = prefix

    def let(self, expr: pl.Expr, stage: int) -> pl.Expr:
        self.names.append(f"{self._prefix}{len(self.names)}")
        self.stages.extend([] for _ in range(len(self.stages), stage + 1))
        self.stages[stage].append(expr.alias(self.names[-1]))
        return self._reference(self.names[-1])

    def _reference(self, name: str) -> pl.Expr:
        return pl.col(name)


class StructScope(StageScope):
    """Holds the inputs and intermediate results as fields of a struct, in one expression.

    Under an aggregate, a streamed `group_by` cannot find the fields of a struct that is not
    elementwise. Such an expression must be built inside `enclosed`.
    """

    def __init__(self, inputs: Sequence[pl.Expr]) -> None:
        super().__init__("_")
        # Even plain columns are fields: a filter on a scan renames none inside `with_fields`.
        self._given = [expr.alias(f"in{i}") for i, expr in enumerate(inputs)]
        self.inputs = [pl.field(f"in{i}") for i in range(len(inputs))]

    def close(self, result: pl.Expr) -> pl.Expr:
        """Turn a result that uses this scope's references into a free expression."""
        struct = pl.struct(self._given)
        for stage in filter(None, self.stages):
            struct = struct.struct.with_fields(stage)
        return struct.struct.with_fields(result.alias("out")).struct.field("out")

    def _reference(self, name: str) -> pl.Expr:
        return pl.field(name)


class RowScope(StageScope):
    """Holds scalars, and columns as lists, in a struct of one row, so that none is broadcast."""

    def __init__(self) -> None:
        super().__init__("_")
        self._given: list[pl.Expr] = []

    def given(self, column: pl.Expr) -> pl.Expr:
        """Return a cheap reference to an input, for use in any stage."""
        name = f"in{len(self._given)}"
        self._given.append(column.implode().alias(name))
        return pl.field(name).explode(empty_as_null=False)

    def close(self, result: pl.Expr) -> pl.Expr:
        """Turn a column that uses this scope's references into one that a stream must not see."""
        if not self.names and not self._given:
            return result
        first, *stages = filter(None, (self._given, *self.stages))
        struct = pl.struct(first)
        for stage in (*stages, [result.implode().alias("out")]):
            struct = struct.struct.with_fields(stage)
        return struct.struct.field("out").explode(empty_as_null=False)

    def _reference(self, name: str) -> pl.Expr:
        return pl.field(name)


def packed(exprs: Sequence[pl.Expr]) -> tuple[pl.Expr, list[pl.Expr]]:
    """Return the columns as one, and how the body of `enclosed` finds each in that."""
    if len(exprs) == 1:
        return exprs[0], [pl.element()]
    names = [str(i) for i in range(len(exprs))]
    rows = pl.struct(map(pl.Expr.alias, exprs, names, strict=True))
    return rows, [pl.element().struct.field(name) for name in names]


def fenced(values: pl.Expr) -> pl.Expr:
    """Have the in-memory engine compute this, which tests a condition before its branch."""
    return values.implode().explode(empty_as_null=False)


def enclosed(values: pl.Expr, body: pl.Expr) -> pl.Expr:
    """Evaluate `body` with all the values as `pl.element()`, out of sight of the planner."""
    return values.implode().list.eval(body).explode(empty_as_null=False)
