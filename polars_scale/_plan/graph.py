"""What a plan is: steps, and the columns that flow between them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import polars as pl

from polars_scale._formula.operand import Field
from polars_scale._plan.learned import Learned
from polars_scale._statistics.base import Role, Statistic
from polars_scale._transforms.base import AnyTransform

Origin: TypeAlias = "str | tuple[Step, int]"
"""The name of an input column, or one of a step's outputs."""


class Column(NamedTuple):
    name: str
    dtype: pl.DataType
    origin: Origin

    @property
    def field(self) -> Field:
        return Field(self.name, self.dtype)

    @property
    def step(self) -> "Step | None":
        return None if isinstance(self.origin, str) else self.origin[0]

    def renamed(self, name: str) -> "Column":
        return Column(name, self.dtype, self.origin)


@dataclass(eq=False)
class Groups:
    """Key columns and, once learned, their values in training. A group's number is its row."""

    keys: tuple[Column, ...]
    table: pl.DataFrame = field(default_factory=pl.DataFrame)


NO_GUIDES: Mapping[Role, Column] = {}


@dataclass(eq=False, slots=True)
class Step:
    """One use of a transform. Planning makes it, and learning fills in `learned`."""

    transform: AnyTransform
    inputs: tuple[Column, ...]
    statistic: Statistic | None = None
    groups: Groups | None = None
    guides: Mapping[Role, Column] = field(default_factory=lambda: NO_GUIDES)
    """The columns beside the values that the statistic reads, such as weights."""
    ungrouped: "Step | None" = None
    """The same step in a chain without groups, whose statistics unseen groups may take."""
    learned: Learned | None = None
    lane: int = 0
    """Its place among the alike steps that were learned together, and so share `learned`."""
    outputs: list[Column] = field(default_factory=list)

    @property
    def reads(self) -> tuple[Column, ...]:
        """The columns that applying the step needs."""
        return self.inputs + self.groups.keys if self.groups else self.inputs

    @property
    def own(self) -> Learned | None:
        """What this step alone learned."""
        return self.learned and self.learned.of_lane(self.lane)

    def name_outputs(self) -> None:
        stats = self.own.stats if self.learned and self.transform.learns_outputs else None
        fields = self.transform.outputs([column.field for column in self.inputs], stats)
        self.outputs = [Column(f.name, f.dtype, (self, i)) for i, f in enumerate(fields)]


def steps_behind(columns: Iterable[Column], *, to_learn: bool = False) -> list[Step]:
    """Return the steps that these columns depend on, each after those that it reads.

    `to_learn` adds those that only learning needs.
    """
    found: dict[Step, None] = {}
    # A stack of our own, as many stages are deeper than Python may recurse.
    pending = [column.origin[0] for column in columns if not isinstance(column.origin, str)][::-1]
    while pending:
        step = pending[-1]
        reads = (*step.reads, *step.guides.values()) if to_learn and step.guides else step.reads
        earlier = [c.origin[0] for c in reads if not isinstance(c.origin, str)]
        if to_learn and step.ungrouped:
            earlier.append(step.ungrouped)
        if waiting := [other for other in earlier if other not in found]:
            pending += waiting[::-1]
        else:
            found[pending.pop()] = None
    return list(found)


def inputs_behind(columns: Iterable[Column]) -> dict[str, pl.DataType]:
    """Return the input columns that these columns depend on."""
    columns = list(columns)
    reads = [read for step in steps_behind(columns) for read in step.reads]
    return {c.origin: c.dtype for c in reads + columns if isinstance(c.origin, str)}
