"""A linear step on a plain column: its bare formulas, behind tests for which one is right.

Polars skips a branch that no row takes, so ordinary data pays only for the first test. In a group
it computes every branch, so none may raise. Nothing here is named in a struct, which would copy
the frame's schema many times for each column.
"""

import math
from typing import NamedTuple

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.errors import Problem
from polars_scale._core.limits import MAX_RANGE
from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.expressions import Translator
from polars_scale._engines.polars.inline import above_minimum, aggregated
from polars_scale._engines.polars.scopes import FlatScope, fenced, is_finite
from polars_scale._formula.aggregates import AboveMinimum, Aggregate
from polars_scale._formula.nodes import Node
from polars_scale._plan.graph import Step
from polars_scale._plan.shortcuts import Shortcuts
from polars_scale._statistics.moments import SQUARABLE, SUMMABLE_ROWS, MeanAndDeviation, unsquarable
from polars_scale._transforms.linear import MinMax, ZScore

_SAMPLE_ROWS = 2048
# A 64-bit integer may go through Float64 only if the spread is large beside the values.
_LEAST_WHOLE_GAP = 1e-2
_LEAST_FLOAT = 5e-324


def with_shortcuts(step: Step, column: pl.Expr, formulas: Shortcuts) -> pl.Expr:
    """Return the step as the quickest of its formulas that is right for the column."""
    dtype, limits = step.field.dtype, _limits(step)
    ticks = column.to_physical() if dtypes.is_temporal(dtype) else column
    ends = [ticks.head(_SAMPLE_ROWS), ticks.tail(_SAMPLE_ROWS)]
    # With a scalar as the condition, Polars goes group by group, and without any loses the dtype.
    every_row = column.is_null() | column.is_not_null()
    ordinary, varying = _Bare(column, formulas.ordinary), _Bare(column, formulas.varying)
    is_ordinary = _differ(ends, dtype)
    excess = _Bare(column, formulas.excess).result
    if limits and isinstance(step.transform, ZScore):
        excess *= (column.len() / SUMMABLE_ROWS).sqrt().clip(1)
    varies = _is_within(excess, limits) & every_row
    if dtypes.is_float(dtype):
        is_sound = ordinary.is_sound(limits)
        is_ordinary &= is_finite(column.sum()) if is_sound is None else is_sound
        seems_to = _differ([pl.when(is_finite(end)).then(end) for end in ends], dtype)
        if (is_sound := varying.is_sound(limits)) is not None:
            seems_to &= is_sound
        varies = pl.when(seems_to & every_row).then(True).otherwise(varies)
    constant = _Bare(column, formulas.constant).result
    others = pl.when(varies).then(varying.result).otherwise(constant)
    return fenced(pl.when(is_ordinary & every_row).then(ordinary.result).otherwise(others))


class _Limits(NamedTuple):
    """The ranges that a step takes, and what is wrong with others."""

    least: float
    most: float
    problem: Problem


def _limits(step: Step) -> _Limits | None:
    field = step.field
    if not dtypes.is_float(field.dtype):
        return None
    if isinstance(step.statistic, MeanAndDeviation):
        return _Limits(*SQUARABLE, unsquarable(field))
    if not isinstance(step.transform, MinMax):
        return None
    problem = Problem(
        field.name, f"has a range over {MAX_RANGE:g}", "divide it by a constant first"
    )
    return _Limits(_LEAST_FLOAT, MAX_RANGE, problem)


def _differ(ends: list[pl.Expr], dtype: pl.DataType) -> pl.Expr:
    """Tell from the first and last rows that the values differ by far more than rounding."""
    low, high = ends[0].min(), ends[1].max()
    ratio = low / high if dtype == pl.Float64 else low.cast(pl.Float64) / high.cast(pl.Float64)
    least = _LEAST_WHOLE_GAP if dtypes.is_whole(dtype) else 16 * dtypes.epsilon(dtype)
    return (ratio - 1).abs().is_between(least, math.inf, closed="right")


def _is_within(excess: pl.Expr, limits: _Limits | None) -> pl.Expr:
    """Tell whether a range is above 0, and raise if it is past the limits, with one mention."""
    if limits is None:
        return excess > 0
    edges = sorted({_LEAST_FLOAT, limits.least, limits.most})
    # As in any other check, a strict cast of the message raises.
    message = limits.problem.sentence()
    answers = pl.Series(["0", *[message] * (len(edges) - 2), "1", message])
    place = unstable.count_at_or_below(excess, pl.Series(edges))
    return pl.lit(answers).get(place).cast(pl.Int8) == 1


class _Bare(Translator):
    """Writes a short formula out in full."""

    def __init__(self, column: pl.Expr, formula: Node) -> None:
        super().__init__(FlatScope(), {0: column}, elementwise=False)
        self._found: dict[str, pl.Expr] = {}
        (self.result,) = self.translate([formula])

    def is_sound(self, limits: _Limits | None) -> pl.Expr | None:
        """Tell that the formula's aggregates met no infinity, and that they did not overflow."""
        found = self._found
        if limits is None:
            return None
        if "std" in found:
            return found["std"].is_between(limits.least, limits.most)
        return (
            found["mean"] if "mean" in found else found["max"] - found["min"]
        ).abs() < limits.most

    def expression(self, node: Node, args: list[pl.Expr]) -> pl.Expr:
        if isinstance(node, Aggregate):
            return self._found.setdefault(node.reduction, aggregated(node, args[0]))
        if isinstance(node, AboveMinimum):
            return above_minimum(*args)
        return super().expression(node, args)
