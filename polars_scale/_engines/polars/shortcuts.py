"""A linear step on a plain column: its bare formula if the values differ, or else a constant's.

A stream or a group computes every mention of an aggregate, so these are as few as can be. And no
value is named in a struct's fields, which would copy the frame's schema many times for each column.
"""

from collections.abc import Hashable, Mapping, Sequence

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.errors import Problem
from polars_scale._engines.polars.expressions import Translator
from polars_scale._engines.polars.inline import above_minimum, aggregated
from polars_scale._engines.polars.scopes import FlatScope, packed
from polars_scale._formula.aggregates import AboveMinimum, Aggregate
from polars_scale._formula.nodes import FALSE, Input, Node, Require
from polars_scale._plan.graph import Step
from polars_scale._plan.shortcuts import Shortcuts, varies

_TESTS: dict[Hashable, tuple[pl.Expr, Problem | None]] = {}


def with_shortcuts(step: Step, column: pl.Expr, formulas: Shortcuts) -> pl.Expr:
    """Return the step as the one of its formulas that is right for the column."""
    varying, constant, low, high, count = _written_out(formulas, {0: column})
    if dtypes.epsilon(step.field.dtype):
        test, problem = _test(step, formulas)
        found = pl.concat_list(packed([low, high, count])[0]).list.eval(test).list.first()
        if problem:
            # As in any other check, a strict cast of the message raises.
            found = found.fill_null(problem._replace(column=step.field.name).sentence())
        # Without `first`, a stream would spread the aggregates and then test on every row.
        differ = (found.cast(pl.Int8) == 1).first()
    else:
        differ = low < high
    # On a scalar condition Polars would go group by group, and with no group lose the dtype.
    every_row = column.is_null() | column.is_not_null()
    return pl.when(differ & every_row).then(varying).otherwise(constant)


def _test(step: Step, formulas: Shortcuts) -> tuple[pl.Expr, Problem | None]:
    """Return "1" for floats that vary, "0" for a constant, and null for a range past its limit.

    It names no column, so it is built once for all columns of a dtype.
    """
    key = type(step.transform), step.field.dtype
    if key not in _TESTS:
        extremes = [Input(i, node.dtype) for i, node in enumerate(formulas[2:])]
        fields = {node.key: pl.element().struct.field(str(node.key)) for node in extremes}
        is_real, check = varies(step, *extremes)
        is_bad, problem = (
            (check.args[1], check.problem) if isinstance(check, Require) else (FALSE, None)
        )
        real, bad = _written_out([is_real, is_bad], fields)
        test = pl.when(real).then(pl.when(~bad).then(pl.lit("1"))).otherwise(pl.lit("0"))
        _TESTS[key] = test, problem
    return _TESTS[key]


def _written_out(formulas: Sequence[Node], inputs: Mapping[Hashable, pl.Expr]) -> list[pl.Expr]:
    return _Bare(FlatScope(), inputs, elementwise=False).translate(formulas)


class _Bare(Translator):
    """Writes short formulas out in full."""

    def expression(self, node: Node, args: list[pl.Expr]) -> pl.Expr:
        if isinstance(node, Aggregate):
            return aggregated(node, args[0])
        if isinstance(node, AboveMinimum):
            return above_minimum(*args)
        return super().expression(node, args)
