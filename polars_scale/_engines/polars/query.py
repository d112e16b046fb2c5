"""Formulas as a query: a few stages of temporary columns, and the expressions that read them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

import polars as pl

from polars_scale._core.errors import DataError, Problem
from polars_scale._engines.polars.expressions import Translator, lowered
from polars_scale._engines.polars.matching import as_text
from polars_scale._engines.polars.scopes import StageScope, named
from polars_scale._formula.functions import null
from polars_scale._formula.nodes import Call, Input, Node, Require, in_order
from polars_scale._formula.rewrite import rewritten

# An error with more lines than this gives only the names of the other columns.
_MOST_LINES = 10
_LONGEST_VALUE = 60


class Query:
    """Computes named results on any frame with the columns that their inputs name."""

    def __init__(self, results: Mapping[str, Node]) -> None:
        self._results: Sequence[Node] = list(results.values())
        nodes, self._scope = lowered(self._results), StageScope()
        order = list(in_order(nodes))
        inputs: dict[Hashable, pl.Expr] = {
            node.key: named(str(node.key)) for node in order if isinstance(node, Input)
        }
        exprs = Translator(self._scope, inputs, elementwise=False).translate(nodes)
        self._exprs = [expr.alias(name) for expr, name in zip(exprs, results, strict=True)]
        self._names = list(results)
        varying: set[Node] = set()
        for node in order:
            if isinstance(node, Input) or not varying.isdisjoint(node.args):
                varying.add(node)
        self._has_constants = not varying.issuperset(nodes)

    def applied(self, frame: pl.LazyFrame, remainder: str) -> pl.LazyFrame:
        """Do as `with_columns` would or, with `remainder="drop"`, as `select`."""
        if remainder == "drop":
            return self.select(frame)
        result = self._prepared(frame).with_columns(self._exprs)
        return result.drop(self._scope.names) if self._scope.names else result

    def select(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Return only the results, with the frame's height even if they are all constants."""
        if not self._has_constants:
            return self._prepared(frame).select(self._exprs)
        return self._prepared(frame).with_columns(self._exprs).select(map(named, self._names))

    @contextmanager
    def explaining(self, frame: pl.LazyFrame) -> Iterator[None]:
        """Turn Polars' error about one bad value into a short account of them all."""
        try:
            yield
        except pl.exceptions.InvalidOperationError as error:
            is_ours = any(problem.finding in str(error) for problem in self._checks[1])
            if isinstance(error, DataError) or not is_ours:
                raise
            raise self.account(frame) or error from None

    def account(self, frame: pl.LazyFrame) -> DataError | None:
        """Read the frame again, to count the rows that break each rule."""
        query, problems = self._checks
        assert query is not None
        summaries = []
        for i, problem in enumerate(problems):
            bad = pl.col(f"{i}").fill_null(False)
            shown = (pl.col(f"{i}.{j}").filter(bad).first() for j in range(len(problem.labels)))
            summaries += [bad.sum(), *shown]
        found = query.select(frame).select(summaries).collect(engine="streaming")
        lines: dict[Problem, str] = {}
        for i, problem in enumerate(problems):
            if count := found[f"{i}"].item():
                values = (
                    label + _spelt(found[f"{i}.{j}"]) for j, label in enumerate(problem.labels)
                )
                example = f", such as {' '.join(values)}" if problem.labels else ""
                lines[problem] = problem.sentence(f"{count:,} row{'s' * (count > 1)}{example}")
        others = ", ".join(dict.fromkeys(repr(p.column) for p in list(lines)[_MOST_LINES:]))
        text = "\n".join(list(lines.values())[:_MOST_LINES])
        return DataError(f"{text}\nlikewise {others}" if others else text) if lines else None

    @cached_property
    def _checks(self) -> tuple[Query | None, list[Problem]]:
        """Return a query of each rule's bad rows and their values, and the rules."""
        results: dict[str, Node] = {}
        problems: list[Problem] = []

        def lenient(node: Node) -> Node:
            if not isinstance(node, Require):
                return node
            value, bad, *shown = node.args
            results[f"{len(problems)}"] = bad
            results.update({f"{len(problems)}.{j}": each for j, each in enumerate(shown)})
            problems.append(node.problem)
            return Call("where", (bad, null(value.dtype), value), value.dtype)

        rewritten(self._results, lenient)
        return Query(results) if problems else None, problems

    def _prepared(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        for stage in self._scope.stages:
            frame = frame.with_columns(stage)
        return frame

    def __getstate__(self) -> dict[str, object]:
        # A worker needs only expressions, and a deep formula is more than pickle can recurse.
        return {**vars(self), "_checks": self._checks, "_results": ()}


def _spelt(value: pl.Series) -> str:
    text = value.to_frame().select(as_text(pl.first(), value.dtype)).item()
    text = "null" if text is None else text
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
