"""A linear step inline: the bare formula, a guarded one, or a constant's.

An eager query skips the branches that it does not take. A stream computes every mention of an
aggregate, so the tests between the branches mention as few as they can.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial, reduce

import polars as pl

from polars_scale._core.errors import Problem
from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.expressions import Translator
from polars_scale._engines.polars.inline import above_minimum, aggregated
from polars_scale._engines.polars.scopes import FlatScope, StructScope, enclosed, packed
from polars_scale._formula.aggregates import AboveMinimum, Aggregate
from polars_scale._formula.nodes import Call, Known, Node
from polars_scale._plan.shortcuts import Shortcuts, Test


def on_columns(columns: pl.Expr, formulas: Shortcuts, *, is_wide: bool, is_eager: bool) -> pl.Expr:
    """Return a step on a selection of alike columns, as the formula that is right for each.

    `is_wide` says that the columns are hundreds, so that planning costs more than the rows do.
    """

    def answer(test: Test, statistics: list[pl.Expr]) -> pl.Expr:
        if is_wide:
            return _answer(test, statistics)
        # A struct would take in the whole selection, so each column gets its own in a hook.
        return unstable.with_dtypes(
            statistics, lambda found: _in_a_list(test, [e for e, _ in found])
        )

    def sentence(problem: Problem) -> pl.Expr:
        return unstable.with_dtypes(
            [columns], lambda found: _sentence(problem, found[0][0].meta.output_name())
        )

    parts = _written_out(_guarded_parts(formulas), {0: columns}, _Unshared if is_eager else _Bare)
    guarded = _guarded(columns, formulas.test, parts, answer, sentence)
    if not is_eager:
        # A stream would compute the aggregates of both formulas.
        return guarded
    is_ordinary, ordinary = _written_out(formulas.branches[:2], {0: columns})
    return pl.when(is_ordinary & _every_row(columns.is_null())).then(ordinary).otherwise(guarded)


def on_any_values(source: pl.Expr, name: str, formulas: Shortcuts, *, is_eager: bool) -> pl.Expr:
    """Return a step that mentions its source once, and tests each group of it.

    Within a list Polars computes every branch, but it skips a null list. So the guarded formula
    gets the list or a null.
    """
    scope = StructScope([source.implode() if is_eager else pl.element()])
    (lists,) = scope.inputs
    is_ordinary, ordinary, *parts = _of_element(formulas)
    passes = scope.let(lists.list.agg(is_ordinary).fill_null(False), 0)
    if is_eager:
        # Within a list, each operation would copy its result.
        values = lists.explode(empty_as_null=False)
        quick = _written_out([formulas.branches.ordinary], {0: values})[0].implode()
    else:
        quick = pl.when(passes).then(lists).list.eval(ordinary)
    sentence = partial(_sentence, name=name)
    guarded = _guarded(pl.element(), formulas.test, parts, _in_a_list, sentence)
    careful = pl.when(~passes).then(lists).list.eval(guarded)
    body = scope.close(pl.when(passes).then(quick).otherwise(careful))
    return (body if is_eager else enclosed(source.implode(), body)).explode(empty_as_null=False)


@lru_cache(maxsize=256)
def _of_element(formulas: Shortcuts) -> list[pl.Expr]:
    return _written_out([*formulas.branches[:2], *_guarded_parts(formulas)], {0: pl.element()})


def _guarded_parts(formulas: Shortcuts) -> list[Node]:
    return [*formulas.branches[2:], *formulas.statistics]


def _guarded(
    values: pl.Expr,
    test: Test | None,
    parts: Sequence[pl.Expr],
    answer: Callable[[Test, list[pl.Expr]], pl.Expr],
    sentence: Callable[[Problem], pl.Expr],
) -> pl.Expr:
    """Return the step as it is right on any values."""
    varying, constant, *statistics = parts
    if test is None:
        differ = statistics[0] < statistics[1]
    else:
        found = answer(test, statistics)
        # As in any other check, a strict cast of the message raises.
        found = found.fill_null(sentence(test.problem)) if test.problem else found
        # Without `first`, a stream would spread the aggregates and then test on every row.
        differ = (found.cast(pl.Int8) == 1).first()
    # If both tests read the same mask, a stream would add it as a column and buffer that.
    return pl.when(differ & _every_row(values.is_not_null())).then(varying).otherwise(constant)


def _every_row(mask: pl.Expr) -> pl.Expr:
    # On a scalar condition Polars would go group by group, and with no group lose the dtype.
    return mask.is_not_null()


def _answer(test: Test, statistics: Sequence[pl.Expr]) -> pl.Expr:
    """Return "1" for floats that vary, "0" for a constant, and null for a range past its limit."""
    is_real, is_bad = _written_out([test.is_real, test.is_bad], dict(enumerate(statistics)))
    return pl.when(is_real).then(pl.when(~is_bad).then(pl.lit("1"))).otherwise(pl.lit("0"))


def _in_a_list(test: Test, statistics: list[pl.Expr]) -> pl.Expr:
    """Answer with one mention of each statistic. For a list, Polars copies the frame's schema."""
    row, _ = packed(statistics)
    return pl.concat_list(row).list.eval(_answer_of_element(test, len(statistics))).list.first()


@lru_cache(maxsize=256)
def _answer_of_element(test: Test, fields: int) -> pl.Expr:
    return _answer(test, packed([pl.element()] * fields)[1])


def _sentence(problem: Problem, name: str) -> pl.Expr:
    return pl.lit(problem._replace(column=name).sentence())


class _Bare(Translator):
    """Writes short formulas out in full, in functions that take a selection column by column."""

    def expression(self, node: Node, args: list[pl.Expr]) -> pl.Expr:
        if isinstance(node, Aggregate):
            return aggregated(node, args[0])
        if isinstance(node, AboveMinimum):
            return above_minimum(*args)
        # `pl.coalesce` and `pl.max_horizontal` would go across the selection.
        if isinstance(node, Call) and node.operation == "coalesce":
            return reduce(pl.Expr.fill_null, args)
        if isinstance(node, Call) and node.operation == "maximum":
            return reduce(pl.Expr.clip, args)
        return super().expression(node, args)


class _Unshared(_Bare):
    """Writes masks that Polars will not compute ahead of a branch that it then skips.

    It does so with any repeated part of an eager query, unless that part mentions a null.
    """

    def expression(self, node: Node, args: list[pl.Expr]) -> pl.Expr:
        if isinstance(node, Call) and node.operation == "is_finite":
            lowest = self.expression(Known(-math.inf, node.args[0].dtype), [])
            return args[0].is_between(lowest, math.inf, closed="none")
        expr = super().expression(node, args)
        if node.is_exactly(math.inf) or node.is_exactly(-math.inf):
            return pl.lit(None, node.dtype).fill_null(expr)
        return expr


def _written_out(
    formulas: Sequence[Node], inputs: Mapping[Hashable, pl.Expr], kind: type[_Bare] = _Bare
) -> list[pl.Expr]:
    return kind(FlatScope(), inputs, elementwise=False).translate(formulas)
