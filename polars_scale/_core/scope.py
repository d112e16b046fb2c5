"""Naming an intermediate result, so that it is computed and planned once.

Nesting guarded formulas directly would grow a plan exponentially.
"""

from collections.abc import Sequence
from typing import Protocol

import polars as pl


class Scope(Protocol):
    def let(self, expr: pl.Expr) -> pl.Expr:
        """Return a cheap reference to `expr`."""


class StructScope:
    """Holds intermediate results as fields of a struct, inside one expression."""

    def __init__(self, inputs: Sequence[pl.Expr], *, bind: bool = True) -> None:
        self._first = inputs[0]
        self._struct: pl.Expr | None = None
        self._size = len(inputs)
        self.inputs = list(inputs)
        # A struct is slow to plan on wide frames, so plain columns go without.
        if bind and not all(expr.meta.is_column() for expr in inputs):
            self._struct = pl.struct(expr.alias(f"_{i}") for i, expr in enumerate(inputs))
            self.inputs = [pl.field(f"_{i}") for i in range(len(inputs))]

    def let(self, expr: pl.Expr) -> pl.Expr:
        if self._struct is None:
            # Gives the struct the input's length, should `expr` be a scalar.
            self._struct = pl.struct(self._first.alias("_0"))
        name = f"_{self._size}"
        self._size += 1
        self._struct = self._struct.struct.with_fields(expr.alias(name))
        return pl.field(name)

    def close(self, result: pl.Expr) -> pl.Expr:
        """Turn a result that uses this scope's references into a free expression."""
        if self._struct is None:
            return result
        return self._struct.struct.with_fields(result.alias("_")).struct.field("_")


class StageScope:
    """Holds intermediate results as temporary columns, in as few stages as can be."""

    def __init__(self) -> None:
        self.stages: list[list[pl.Expr]] = []
        self._stage_of: dict[str, int] = {}

    @property
    def names(self) -> list[str]:
        return list(self._stage_of)

    def let(self, expr: pl.Expr) -> pl.Expr:
        stage = 1 + max((self._stage_of.get(n, -1) for n in expr.meta.root_names()), default=-1)
        name = f"__polars_scale_{len(self._stage_of)}"
        self._stage_of[name] = stage
        if stage == len(self.stages):
            self.stages.append([])
        self.stages[stage].append(expr.alias(name))
        return pl.col(name)
