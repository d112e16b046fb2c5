"""What a plan is: steps, and the columns that flow between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

import polars as pl

from polars_scale._formula.operand import Field
from polars_scale._formula.records import NOTHING, Record
from polars_scale._statistics.base import AnyStatistic, Role
from polars_scale._transforms.base import AnyTransform

type Origin = str | tuple[Step, int]
"""The name of an input column, or one of a step's outputs."""


class Column(NamedTuple):
    name: str
    dtype: pl.DataType
    origin: Origin

    @property
    def field(self) -> Field:
        return Field(self.name, self.dtype)

    @property
    def step(self) -> Step | None:
        return None if isinstance(self.origin, str) else self.origin[0]

    def renamed(self, name: str) -> Column:
        return Column(name, self.dtype, self.origin)


type Guides = Mapping[Role, Column]
"""The columns beside the values that a statistic reads, such as weights."""
NO_GUIDES: Guides = MappingProxyType({})


@dataclass(eq=False)
class Groups:
    """Key columns and, once learned, their values in training. A group's number is its row."""

    keys: tuple[Column, ...]
    table: pl.DataFrame = field(default_factory=pl.DataFrame)


@dataclass(eq=False)
class Pool:
    """Columns whose values are learned from as if they were one."""

    columns: tuple[Column, ...]


@dataclass(eq=False)
class Learned:
    """The statistics of one step, or of several alike ones without groups, an entry each."""

    stats: Record
    lanes: int = 1
    rows: int | None = None
    """How many rows they were learned from, usable or not. Format 1 does not say."""
    is_verbatim: bool = False
    """Whether rounding counts as spread, and no group borrows any, as in a fit of format 1."""
    parameters: Record | None = None
    """Those of all the lanes, once they are derived."""


class Step:
    """One use of a transform. Planning makes it, and learning fills in `learned`."""

    # Defaults on the class keep a step quick to make, which frames of thousands of columns feel.
    groups: Groups | None = None
    guides: Guides = NO_GUIDES
    pool: Pool | None = None
    ungrouped: Step | None = None
    """The same step in a chain without groups, whose statistics unseen groups take."""
    learned: Learned | None = None
    lane: int = 0
    """Its entry in `learned`."""
    outputs: Sequence[Column] = ()

    def __init__(
        self, transform: AnyTransform, inputs: tuple[Column, ...], statistic: AnyStatistic | None
    ) -> None:
        self.transform, self.inputs, self.statistic = transform, inputs, statistic

    @classmethod
    def of(
        cls, transform: AnyTransform, inputs: tuple[Column, ...], stats: Record | None = None
    ) -> Step:
        """Make a finished step without groups, outside a plan."""
        step = cls(transform, inputs, statistic_of(transform, inputs, NO_GUIDES))
        step.learned = Learned(stats) if stats and step.statistic else None
        step.name_outputs()
        return step

    @property
    def field(self) -> Field:
        """The column that the statistics describe."""
        name, dtype, _ = self.inputs[0]
        return Field(name, dtype, self.learned is not None and self.learned.is_verbatim)

    @property
    def stats(self) -> Record:
        """What this step learned, with an entry for each group."""
        if self.learned is None:
            return NOTHING
        stats = self.learned.stats
        return stats if self.learned.lanes == 1 else stats[self.lane : self.lane + 1]

    @property
    def reads(self) -> tuple[Column, ...]:
        """The columns that applying the step needs."""
        return self.inputs + self.groups.keys if self.groups else self.inputs

    @property
    def learns_from(self) -> tuple[Column, ...]:
        if not self.guides and not self.pool:
            return self.reads
        return (*self.reads, *self.guides.values(), *(self.pool.columns if self.pool else ()))

    def name_outputs(self) -> None:
        stats = self.stats if self.learned and self.transform.learns_outputs else None
        if stats is not None and self.ungrouped is not None and self.ungrouped.learned:
            stats = stats.followed_by(self.ungrouped.stats)
        fields = self.transform.outputs([column.field for column in self.inputs], stats)
        self.outputs = [Column(f.name, f.dtype, (self, i)) for i, f in enumerate(fields)]


def statistic_of(
    transform: AnyTransform, inputs: Sequence[Column], guides: Guides
) -> AnyStatistic | None:
    statistic = transform.statistic(inputs[0].dtype) if inputs else None
    return statistic.weighted() if statistic and "weights" in guides else statistic


def steps_behind(columns: Iterable[Column], *, to_learn: bool = False) -> list[Step]:
    """Return the steps that these columns depend on, each after those that it reads.

    `to_learn` adds those that only learning needs, such as the steps behind a weight.
    """
    found: dict[Step, None] = {}
    # A stack of our own, as many stages are deeper than Python may recurse.
    pending = [origin[0] for _, _, origin in columns if not isinstance(origin, str)][::-1]
    while pending:
        step, depth = pending[-1], len(pending)
        if step not in found:
            for _, _, origin in reversed(step.learns_from if to_learn else step.reads):
                if not isinstance(origin, str) and origin[0] not in found:
                    pending.append(origin[0])
        if len(pending) == depth:
            found[pending.pop()] = None
    return list(found)


def inputs_behind(columns: Iterable[Column], *, to_learn: bool = False) -> dict[str, pl.DataType]:
    """Return the input columns that these columns depend on."""
    columns = list(columns)
    steps = steps_behind(columns, to_learn=to_learn)
    reads = [read for step in steps for read in (step.learns_from if to_learn else step.reads)]
    return {origin: dtype for _, dtype, origin in reads + columns if isinstance(origin, str)}
