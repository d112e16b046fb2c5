"""What a statistic is, and how it asks for passes over the rows."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Any, ClassVar, Literal, NamedTuple, NewType, Self

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Flags, Integers, map_in_threads
from polars_scale._core.errors import StatisticError
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._formula.records import Entry, Record

# `get_args` reads this, and would find nothing behind a type statement.
Role = Literal["weights", "target", "fold", "by"]
"""The part that a column other than the values plays in a statistic."""

# A record's annotations also tell the saved format what to expect. A plain `Node` is a float.
Count = NewType("Count", Node)


class Shape(NamedTuple):
    """What a statistic must know of the rows to plan its passes.

    Its record gets an entry for each group of the first column, then of the second, and so on.
    """

    in_memory: bool
    lanes: int = 1
    """How many alike columns are learned together."""
    groups: int | None = None

    @property
    def entries(self) -> int:
        return self.lanes * (1 if self.groups is None else self.groups)


@dataclass(frozen=True)
class Rows:
    """One batch, as one aggregator sees it."""

    columns: Sequence[pl.Series]
    group: pl.Series | None = None
    """The number of each row's group."""
    groups: int = 1
    guides: Mapping[Role, pl.Series] = field(default_factory=dict)
    capacity: int = 0
    """How many values the summary of all parts may keep."""
    parts: int = 1
    start: int = 0
    """The position of the first row in its part or, for `needs_positions`, in all parts."""
    names: Sequence[str] = ()

    @property
    def series(self) -> pl.Series:
        return self.columns[0]

    @property
    def height(self) -> int:
        return len(self.columns[0])

    @property
    def frame(self) -> pl.DataFrame:
        """The columns, named by their positions."""
        return pl.DataFrame([column.alias(str(i)) for i, column in enumerate(self.columns)])


class Aggregator[Summary](ABC):
    """A question for one pass. The summaries of any split of the rows merge."""

    keeps_rows: ClassVar[bool] = False
    """Whether the summary grows with the rows, so that a pass takes only one such."""
    takes_short: ClassVar[bool] = False
    """Whether it takes short dtypes as they are, and not widened to Float64."""
    takes_arrays: ClassVar[bool] = False
    """Whether, without groups, it takes an Array in place of a column for each position."""

    @property
    def footprint(self) -> int:
        """About how many values its summary keeps, where that is many."""
        return 0

    @property
    def needs_positions(self) -> bool:
        return False

    def wants_raw(self, column: int) -> bool:
        """Tell whether to get a column in its own dtype, not as Float64 or 64-bit integers."""
        return False

    @abstractmethod
    def summarise(self, rows: Rows) -> Summary: ...

    @abstractmethod
    def merge(self, first: Summary, second: Summary) -> Summary: ...

    @classmethod
    def summarise_all(cls, jobs: list[tuple[Self, Rows]]) -> list[Summary]:
        """Summarise one batch for all the aggregators of this class."""
        values = jobs[0][1].height * len(jobs)
        return map_in_threads(lambda job: job[0]._summarise_naming(job[1]), jobs, values)

    def _summarise_naming(self, rows: Rows) -> Summary:
        """Make an error name its own column, and not the first of several alike ones."""
        try:
            return self.summarise(rows)
        except StatisticError as error:
            raise error.renamed(rows.names[0], rows.names[error.entry // rows.groups]) from None


# Each pass may ask with another kind of aggregator, which no one type describes.
type AnyAggregator = Aggregator[Any]
type Learning[T] = Generator[AnyAggregator, Any, T]
"""Yields an aggregator for each pass that it needs, and is sent the merged summary."""


def summary_of[Summary](aggregator: Aggregator[Summary]) -> Learning[Summary]:
    """Take one pass, as in `summary = yield from summary_of(aggregator)`."""
    summary: Summary = yield aggregator
    return summary


class Statistic[Stats: Record](ABC):
    """Numbers that a transform needs from a column's usable values.

    A group without any gets neutral numbers, which `known` tells from real ones.
    """

    by_group: ClassVar[bool] = True
    """Whether each group has its own. Categories fix the columns, so groups share them."""

    @property
    @abstractmethod
    def record(self) -> type[Stats]: ...

    @abstractmethod
    def learn(self, field: Field, shape: Shape) -> Learning[Stats]: ...

    def known(self, stats: Stats) -> Flags:
        """Tell which entries had a usable value. A record without a `count` needs its own."""
        return vars(stats)["count"].array > 0

    def weighted(self) -> Statistic[Any]:
        """Return the form of the statistic that counts each row by its weight."""
        raise ValueError("it takes no `weights`")

    def takes_lanes(self, *, in_memory: bool) -> bool:
        """Tell whether `learn` can take several alike columns at once."""
        return False

    def inline(self, x: Operand, guides: Mapping[Role, Operand]) -> Stats:
        """Return the statistic as aggregates. One that Python finds has no need of this."""
        raise NotImplementedError

    def overall(self, stats: Stats) -> Stats:
        """Return one entry for all the groups together, as far as a spread needs it."""
        return stats

    def validate(self, stats: Stats) -> None:  # noqa: B027
        """Raise `ValueError` if loaded entries contradict each other."""

    def list_sizes(self, counts: Integers) -> Integers:
        """Return how many breakpoints a group with so many values has."""
        raise NotImplementedError

    def neutral(self, field: Field) -> Stats:
        """Return the statistics of one group without usable values."""
        zero = ExactValue.of(np.zeros(1, dtypes.numpy_name(dtypes.working_dtype(field.dtype))))
        blanks: dict[object, Entry] = {
            Count: known(np.zeros(1, np.int64)),
            Node: known(np.zeros(1)),
            ExactValue: zero,
        }
        if any(entry.type is KnownBreakpoints for entry in fields(self.record)):
            sizes = self.list_sizes(np.zeros(1, np.int64))
            blanks[KnownBreakpoints] = KnownBreakpoints.of_sizes(
                zero[np.zeros(sizes[0], int)], sizes
            )
        return self.record(**{entry.name: blanks[entry.type] for entry in fields(self.record)})


type AnyStatistic = Statistic[Any]


class Mergeable[Stats: Record](Statistic[Stats]):
    """A statistic of old and new rows together follows from those of each."""

    @abstractmethod
    def combine(self, field: Field, old: Stats, new: Stats) -> Stats: ...


def check_ascending(**values: ExactValue) -> None:
    """Raise `ValueError` unless each of these loaded statistics is at most the next."""
    for low, high in pairwise(values):
        if not ((values[high] - values[low]).array >= 0).all():
            raise ValueError(f"{low!r} is above {high!r}")
