"""A linear step on a plain column: its bare formula if the values differ, or else a constant's.

A stream or a group computes every mention of an aggregate, so these are as few as can be. And no
value is named in a struct's fields, which would copy the frame's schema many times for each column.
"""

from collections.abc import Hashable, Sequence

import polars as pl

from polars_scale._engines.polars.expressions import Translator
from polars_scale._engines.polars.inline import above_minimum, aggregated
from polars_scale._engines.polars.scopes import FlatScope, packed
from polars_scale._formula.aggregates import AboveMinimum, Aggregate
from polars_scale._formula.nodes import Input, Node
from polars_scale._plan.graph import Step
from polars_scale._plan.shortcuts import Shortcuts, varies


def with_shortcuts(step: Step, column: pl.Expr, formulas: Shortcuts) -> pl.Expr:
    """Return the step as the one of its formulas that is right for the column."""
    varying, constant, *statistics = _written_out(formulas, {0: column})
    row, fields = packed(statistics)
    low, high, count = (Input(i, node.dtype) for i, node in enumerate(formulas[2:]))
    (test,) = _written_out([varies(step, low, high, count)], dict(enumerate(fields)))
    # Without the last `first`, a stream would spread the aggregates and then test on every row.
    found = pl.concat_list(row).list.eval(test).list.first().first()
    # On a scalar condition Polars would go group by group, and with no group lose the dtype.
    every_row = column.is_null() | column.is_not_null()
    return pl.when(found & every_row).then(varying).otherwise(constant)


def _written_out(formulas: Sequence[Node], inputs: dict[Hashable, pl.Expr]) -> list[pl.Expr]:
    return _Bare(FlatScope(), inputs, elementwise=False).translate(formulas)


class _Bare(Translator):
    """Writes short formulas out in full."""

    def expression(self, node: Node, args: list[pl.Expr]) -> pl.Expr:
        if isinstance(node, Aggregate):
            return aggregated(node, args[0])
        if isinstance(node, AboveMinimum):
            return above_minimum(*args)
        return super().expression(node, args)
