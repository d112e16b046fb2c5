"""Each node as a Polars expression."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from polars_scale._engines.polars import unstable
from polars_scale._engines.polars.calls import called, literal
from polars_scale._engines.polars.matching import as_text, matching_row, table_entry
from polars_scale._engines.polars.scopes import Scope
from polars_scale._formula.aggregates import Between, Native, Shortcut
from polars_scale._formula.functions import where
from polars_scale._formula.nodes import (
    Call,
    Input,
    Known,
    Lookup,
    Match,
    Node,
    Rank,
    Require,
    in_order,
)
from polars_scale._formula.rewrite import rewritten
from polars_scale._formula.series import DEFINITIONS, bisected

# Naming these would cost more than repeating them on operands that are already named.
_CHEAP = {"add", "subtract", "negate", "abs", "not", "is_null", "is_nan", "less", "cast", "field"}


def lowered(results: Sequence[Node], *, skips_branches: bool = False) -> list[Node]:
    """Replace what Polars lacks, or has only in a slow form, by its definition."""

    def lower(node: Node) -> Node:
        if isinstance(node, Shortcut):
            general, holds, quick = node.args
            return where(holds, quick, general) if skips_branches else general
        if isinstance(node, Call) and node.operation in DEFINITIONS:
            return DEFINITIONS[node.operation](*node.args)
        return bisected(node, *node.args) if isinstance(node, Rank) and node.args[1:] else node

    return rewritten(results, lower)


class Translator:
    """Turns lowered nodes into expressions, and names in `scope` those that several others read.

    With `elementwise`, small tables are looked up in a slower way that Polars allows in filters
    on scans and in join keys.
    """

    def __init__(
        self, scope: Scope, inputs: Mapping[Hashable, pl.Expr], *, elementwise: bool
    ) -> None:
        self._scope, self._inputs, self._elementwise = scope, inputs, elementwise
        self._exprs: dict[Node, pl.Expr] = {}
        self._stages: dict[Node, int] = {}
        """The first stage in which a node's expression can be evaluated."""
        self._references: set[Node] = set()

    def translate(self, results: Sequence[Node]) -> list[pl.Expr]:
        nodes = list(in_order(results))
        readers = Counter(arg for node in nodes for arg in node.args)
        readers.update(results)
        readers.update(
            arg for node in nodes if isinstance(node, Match | Native) for arg in node.args
        )
        for node in nodes:
            if node not in self._exprs:
                self._add(node, is_shared=readers[node] > 1)
        return [self._exprs[result] for result in results]

    def _add(self, node: Node, *, is_shared: bool) -> None:
        expr = self.expression(node, [self._exprs[arg] for arg in node.args])
        stage = max([self._stages[arg] for arg in node.args], default=0)
        if not node.args:
            self._references.add(node)
        elif is_shared and self.is_worth_naming(node):
            expr, stage = self.named(node, expr, stage), stage + 1
            self._references.add(node)
        self._exprs[node], self._stages[node] = expr, stage

    def named(self, node: Node, expr: pl.Expr, stage: int) -> pl.Expr:
        return self._scope.let(expr, stage)

    def is_worth_naming(self, node: Node) -> bool:
        is_cheap = isinstance(node, Call) and node.operation in _CHEAP
        return not (is_cheap and self._references.issuperset(node.args))

    def expression(self, node: Node, args: list[pl.Expr]) -> pl.Expr:
        if isinstance(node, Call):
            return called(node, args)
        if isinstance(node, Known):
            value = node.value
            if node.dtype.is_numeric() and (value is None or isinstance(value, int | float)):
                return _cached_literal(repr(value), value, node.dtype)
            return literal(node)
        if isinstance(node, Input):
            return self._inputs[node.key]
        if isinstance(node, Native):
            return node.expression(args)
        if isinstance(node, Between):
            return args[0].is_between(args[1], args[2])
        if isinstance(node, Lookup):
            return table_entry(node.table, args[0], elementwise=self._elementwise)
        if isinstance(node, Match):
            keys = [(expr, key.dtype) for expr, key in zip(args, node.args, strict=True)]
            return matching_row(node.table, node.rows, keys, elementwise=self._elementwise)
        if isinstance(node, Rank):
            return self._rank(node, args[0])
        assert isinstance(node, Require)
        # The result depends on the alarm, so that Polars cannot drop that.
        return pl.when(_alarm(node, args).is_null()).then(args[0])

    def _rank(self, node: Rank, values: pl.Expr) -> pl.Expr:
        distinct, repeats = np.unique(node.thresholds, return_counts=True)
        if not len(distinct):
            return pl.when(values.is_not_null()).then(pl.lit(0, pl.UInt32))
        count = unstable.count_at_or_below(values, pl.Series(distinct))
        if len(distinct) == len(node.thresholds):
            return count
        totals = pl.Series(np.concatenate([[0], np.cumsum(repeats)]), dtype=pl.UInt32)
        return table_entry(totals, count, elementwise=self._elementwise)


@lru_cache(maxsize=1024)
def _cached_literal(text: str, value: float | None, dtype: pl.DataType) -> pl.Expr:
    """Make a literal once, as Polars goes through a Series. The text tells 0.0 from -0.0."""
    return literal(Known(value, dtype))


def _alarm(node: Require, args: list[pl.Expr]) -> pl.Expr:
    """Return nulls, or raise with the problem's sentence.

    Polars has no assert expression. A strict cast of a message to a number raises with that
    message, streams, and costs next to nothing on rows that pass.
    """
    bad, problem = args[1], node.problem
    if not any(problem.labels):
        return pl.when(bad).then(pl.lit(problem.sentence())).cast(pl.Float64)
    before, _, after = problem.sentence("\0").rpartition("\0")
    pieces = [pl.lit(before + "such as")]
    for label, value, shown in zip(problem.labels, args[2:], node.args[2:], strict=True):
        # Masked, as Polars then makes no text while no row is bad.
        text = as_text(pl.when(bad).then(value), shown.dtype)
        pieces += [pl.lit(f" {label}"), pl.coalesce(text, pl.when(bad).then(pl.lit("null")))]
    return pl.when(bad).then(pl.concat_str(*pieces, pl.lit(after))).cast(pl.Float64)
