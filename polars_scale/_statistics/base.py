"""What a statistic is, and how it asks for passes over the rows."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.column import Field, Operand
from polars_scale._core.engine import map_in_threads
from polars_scale._core.ladder import Ragged
from polars_scale._core.point import Point, join

T = TypeVar("T")

Stats: TypeAlias = dict[str, Any]
"""Named statistics: aggregations when inline, else arrays with one entry per group."""

Kind: TypeAlias = Literal["flag", "count", "number", "point", "points", "labels"]


@dataclass(frozen=True)
class Source:
    """What a statistic must know of the rows to plan its passes."""

    in_memory: bool
    groups: int | None = None


@dataclass(frozen=True)
class Rows:
    """One batch, as one probe sees it."""

    frame: pl.DataFrame
    columns: tuple[int, ...]
    group: int | None = None
    """Position of the column of group numbers."""
    groups: int = 1
    capacity: int = 0
    """How many values the summary of all parts may keep."""
    parts: int = 1
    start: int = 0
    """Position of the batch's first row in its part or, if a probe needs that, in all parts."""

    def of(self, frame: pl.DataFrame, start: int) -> "Rows":
        return Rows(frame, self.columns, self.group, self.groups, self.capacity, self.parts, start)

    @property
    def series(self) -> pl.Series:
        return self.frame.to_series(self.columns[0])


class Probe(ABC):
    """A question for one pass. The summaries of any split of the rows merge."""

    keeps_rows: ClassVar[bool] = False
    """Whether the summary grows with the rows, so that a pass takes only one such."""
    takes_short: ClassVar[bool] = False
    """Whether it only compares values, so that short dtypes need not be widened for it."""

    @property
    def needs_positions(self) -> bool:
        return False

    def wants_raw(self, column: int) -> bool:
        """Tell whether to get a column as it is, not as Float64 or 64-bit integers."""
        return False

    @abstractmethod
    def summarise(self, rows: Rows) -> Any: ...

    @abstractmethod
    def merge(self, first: Any, second: Any) -> Any: ...

    def summarise_stack(self, values: pl.Series, width: int) -> Any:
        """Summarise `width` columns that are laid end to end, as if each were a group."""
        raise NotImplementedError

    @classmethod
    def summarise_all(cls, jobs: list[tuple[Any, Rows]]) -> list[Any]:
        """Summarise one batch for all probes of this class that share their groups."""
        return map_in_threads(lambda job: job[0].summarise(job[1]), jobs, jobs[0][1].frame.height)


Learning: TypeAlias = Generator[Probe, Any, T]
"""Yields a probe for each pass that it needs, and is sent the merged summary."""


class Statistic(ABC):
    """Numbers that a transform needs from a column's usable values.

    A group without any gets neutral numbers, which `known` tells from real ones.
    """

    @property
    @abstractmethod
    def layout(self) -> dict[str, Kind]: ...

    @abstractmethod
    def inline(self, x: Operand) -> Stats: ...

    @abstractmethod
    def learn(self, field: Field, source: Source) -> Learning[Stats]: ...

    def known(self, stats: Stats) -> Any:
        return stats["count"] > 0

    def view(self, stats: Stats) -> Stats:
        """Turn what is learned and saved into what `inline` gives."""
        return stats

    def sizes(self, stats: Stats) -> Any:
        """Return how many positions each group's list must have."""
        raise NotImplementedError

    def neutral(self, field: Field) -> Stats:
        """Return the statistics of one group without usable values."""
        zero = Point.of(np.zeros(1, numpy_dtype(field.dtype)))
        blanks = {"flag": np.zeros(1, bool), "count": np.zeros(1, int), "number": np.zeros(1)}
        stats: Stats = {name: blanks.get(kind, zero) for name, kind in self.layout.items()}
        for name, kind in self.layout.items():
            if kind == "points":
                sizes = self.sizes(stats)
                stats[name] = Ragged.of_sizes(zero[np.zeros(sizes[0], int)], sizes)
        return stats


class Mergeable(Statistic):
    """A statistic of old and new rows together follows from those of each."""

    @abstractmethod
    def combine(self, field: Field, old: Stats, new: Stats) -> Stats: ...


def numpy_dtype(dtype: pl.DataType) -> Any:
    """Return NumPy's name for the working dtype."""
    return str(dtypes.working_dtype(dtype)).lower()


def take(stats: Stats, groups: Any) -> Stats:
    return {name: values[groups] for name, values in stats.items()}


def stack(*parts: Stats) -> Stats:
    """Put the groups of each part after those of the one before."""

    def concatenate(values: list[Any]) -> Any:
        if isinstance(values[0], Ragged):
            return Ragged.concatenate(values)
        return join(values) if isinstance(values[0], Point) else np.concatenate(values)

    return {name: concatenate([part[name] for part in parts]) for name in parts[0]}
