"""Short columns that take the same steps, laid end to end and worked on as one.

Python and Polars each spend microseconds on a column, however short it is. A stack pays
that once. Its statistics have one entry for each column, as a grouped step's have for
each group, so the formulas are the same.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import polars as pl

from polars_scale._core.column import Field
from polars_scale._core.engine import collect
from polars_scale._core.lookup import Stacked
from polars_scale._fit.evaluate import Evaluator
from polars_scale._fit.graph import Column, Step
from polars_scale._fit.query import Query
from polars_scale._stats.base import Source, Statistic, Stats, take
from polars_scale._transforms.base import Transform

Chain: TypeAlias = tuple[tuple[Transform, Stats], ...]
Member: TypeAlias = tuple[str, str, str]
"""A stacked column's name in the input, in the steps, and in the output."""

_VALUES, _COLUMN = "values", "column"
# From here on, a query for one height is quicker even if the next frame has another.
MANY_VALUES = 50_000


@dataclass(frozen=True, eq=False)
class Stack:
    members: Sequence[Member]
    fitted_dtype: pl.DataType
    dtype: pl.DataType
    """That of the values at hand."""
    chain: Chain = ()
    unseen: str = "raise"
    _latest: dict[int | None, Query] = dataclasses.field(default_factory=dict, init=False)

    def gather(self, columns: Mapping[str, pl.Series]) -> pl.Series:
        return pl.concat([columns[source] for source, _, _ in self.members], rechunk=True)

    def scatter(self, values: pl.Series) -> dict[str, pl.Series]:
        height = len(values) // len(self.members)
        return {
            name: values.slice(i * height, height).alias(name)
            for i, (_, _, name) in enumerate(self.members)
        }

    def apply(self, values: pl.Series) -> pl.Series:
        """Run the chain on gathered values."""
        if not self.chain:
            return values
        rows, height = values.to_frame(_VALUES).lazy(), len(values) // len(self.members)
        if len(values) >= MANY_VALUES:
            streams = not any(stats for _, stats in self.chain)  # a reshape would not
            return _run(self._query(height), rows, len(values) if streams else 0)
        rows = rows.with_row_index(_COLUMN)
        if height > 1:
            rows = rows.with_columns(pl.col(_COLUMN) // height)
        return _run(self._query(None), rows, 0)

    def learn(
        self, transforms: Iterable[Transform], values: pl.Series
    ) -> tuple["Stack", "Stack", pl.Series]:
        """Return the fitted stack, and its last steps with the values that those take."""
        chain: Chain = ()
        pending = self
        for transform in transforms:
            for part in transform.parts(pending.output.field.dtype):
                field, stats = pending.output.field, {}
                part.check(field)
                if (statistic := part.statistic(field)) is not None:
                    values = pending.apply(values)
                    pending = Stack(self.members, field.dtype, field.dtype)
                    stats = pending._stats(statistic, values)
                chain += ((part, stats),)
                pending = replace(pending, chain=(*pending.chain, (part, stats)))
                assert pending.output.step is not None
                _ = pending.output.step.parameters  # raises what would otherwise wait
        return replace(self, chain=chain), pending, values

    def split(self) -> dict[str, Column]:
        """Return each member's own fit."""
        columns = {}
        for i, (source, name, output) in enumerate(self.members):
            own = ((transform, take(stats, slice(i, i + 1))) for transform, stats in self.chain)
            column = _linked(Column(Field(name, self.fitted_dtype), source), own)
            columns[output] = column if output == name else column.renamed(output)
        return columns

    @cached_property
    def output(self) -> Column:
        return _linked(Column(Field(_VALUES, self.fitted_dtype), _VALUES), self.chain)

    def _query(self, height: int | None) -> Query:
        if (query := self._latest.get(height)) is None:
            column = pl.col(_COLUMN) if height is None else pl.int_range(pl.len()) // height
            evaluator, query = self._staged(Stacked(column, height))
            query.exprs.append(evaluator.result(self.output)[0])
            self._latest.clear()
            self._latest[height] = query
        return query

    def _stats(self, statistic: Statistic, values: pl.Series) -> Stats:
        width = len(self.members)
        learning = statistic.learn(self.output.field, Source(in_memory=True, groups=width))
        probe = next(learning)
        if not isinstance(self.dtype, pl.Float64):
            evaluator, query = self._staged(None)
            raw = evaluator.gives_raw(probe, 0, self.output)
            query.exprs.append(evaluator.for_learning(self.output, raw=raw))
            values = _run(query, values.to_frame(_VALUES).lazy(), 0)
        try:
            learning.send(probe.summarise_stack(values, width))
        except StopIteration as done:
            stats: Stats = done.value
            return stats
        raise AssertionError("a statistic takes one pass in memory")

    def _staged(self, stacked: Stacked | None) -> tuple[Evaluator, Query]:
        query, sources = Query(), {_VALUES: (pl.col(_VALUES), self.dtype)}
        return Evaluator(query.scope, sources, self.unseen, stacked), query


def _run(query: Query, rows: pl.LazyFrame, size: int) -> pl.Series:
    return collect(query.select(rows), size).to_series()


def _linked(column: Column, chain: Iterable[tuple[Transform, Stats]]) -> Column:
    for transform, stats in chain:
        (column,) = Step(transform, (column,), stats).outputs
    return column
