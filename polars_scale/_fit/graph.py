"""What a fit is: steps with their statistics, and the columns that flow between them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_scale._core.column import Field
from polars_scale._core.ladder import Ragged, Row
from polars_scale._core.point import Point
from polars_scale._stats.base import Statistic, Stats, stack, take
from polars_scale._transforms.base import Parameters, Transform, freeze

Origin: TypeAlias = "str | tuple[Step, int]"
"""The name of an input column, or one of a step's outputs."""


@dataclass(frozen=True, eq=False)
class Column:
    field: Field
    origin: Origin

    def renamed(self, name: str) -> "Column":
        return Column(Field(name, self.field.dtype), self.origin)

    @property
    def step(self) -> "Step | None":
        return None if isinstance(self.origin, str) else self.origin[0]


@dataclass(frozen=True, eq=False)
class Groups:
    """The keys seen in training. A group's number is its row in `table`."""

    keys: tuple[Column, ...]
    table: pl.DataFrame


@dataclass(frozen=True, eq=False)
class Step:
    transform: Transform
    inputs: tuple[Column, ...]
    stats: Stats
    groups: Groups | None = None
    pooled: Stats | None = None
    """The statistics of all rows, for groups that have none of their own."""

    @property
    def field(self) -> Field:
        return self.inputs[0].field

    @property
    def reads(self) -> tuple[Column, ...]:
        return self.inputs + (self.groups.keys if self.groups else ())

    @cached_property
    def statistic(self) -> Statistic | None:
        return self.transform.statistic(self.field)

    @cached_property
    def outputs(self) -> list[Column]:
        fields = self.transform.outputs([column.field for column in self.inputs], self.stats)
        return [Column(field, (self, i)) for i, field in enumerate(fields)]

    @cached_property
    def known(self) -> Any:
        """Whether each group has statistics. With groups, the last entry is for unseen ones."""
        return self.statistic.known(self._complete) if self.statistic else np.ones(1, bool)

    def frozen(self, group: Row) -> Parameters:
        return freeze(self.parameters, group, small=self.is_small)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        stats = self.statistic.view(self._complete) if self.statistic else {}
        return self.transform.parameters(stats, self.field)

    @cached_property
    def _complete(self) -> Stats:
        if self.groups is None or self.statistic is None:
            return self.stats
        stats = stack(self.stats, self.pooled or self.statistic.neutral(self.field))
        if self.pooled is None:
            return stats
        rows = np.arange(self.groups.table.height + 1)
        return take(stats, np.where(self.statistic.known(stats), rows, rows[-1]))

    @cached_property
    def is_small(self) -> bool:
        """Whether Float64 holds every integer in the statistics."""
        points = (v.points if isinstance(v, Ragged) else v for v in self._complete.values())
        return all(np.all(abs(p.value) < 2**52) for p in points if isinstance(p, Point) and p.whole)


def steps_behind(columns: Iterable[Column]) -> list[Step]:
    """Return the steps that these columns depend on, each after those that it reads."""
    found: dict[Step, None] = {}

    def visit(column: Column) -> None:
        if column.step is not None and column.step not in found:
            for read in column.step.reads:
                visit(read)
            found[column.step] = None

    for column in columns:
        visit(column)
    return list(found)


def inputs_behind(columns: Iterable[Column]) -> dict[str, pl.DataType]:
    """Return the input columns that these columns depend on."""
    columns = list(columns)
    reads = [read for step in steps_behind(columns) for read in step.reads]
    return {c.origin: c.field.dtype for c in reads + columns if isinstance(c.origin, str)}
