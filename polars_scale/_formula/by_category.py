"""Parameters that have a value for each category."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from polars_scale._core.arrays import Flags, Integers
from polars_scale._core.dtypes import INT64, UINT32
from polars_scale._formula.functions import look_up, match, null, where
from polars_scale._formula.nodes import Known, Lookup, Node, known
from polars_scale._formula.operand import Operand
from polars_scale._formula.records import Record


@dataclass(eq=False)
class ByCategory(Record, ABC):
    """One or more values for each category."""

    @abstractmethod
    def of(self, x: Operand, choice: Node | None = None) -> Node:
        """Return a value of each row's category: the first, or that which `choice` numbers."""

    def of_present(self, x: Operand) -> Node:
        """Return the first value of each row's category, or null where that is missing."""
        return x.null_if_missing(self.of(x))

    @property
    @abstractmethod
    def is_known(self) -> Node:
        """Whether the row's group had anything to learn from."""


@dataclass(eq=False)
class AtHand(ByCategory):
    """Inline values, which each row already has."""

    values: tuple[Node, ...]
    has_rows: Node

    def of(self, x: Operand, choice: Node | None = None) -> Node:
        result = self.values[0]
        for i, value in enumerate(self.values[1:], 1):
            result = result if choice is None else where(choice.eq(i), value, result)
        return result

    @property
    def is_known(self) -> Node:
        return self.has_rows


@dataclass(eq=False)
class Table(ByCategory):
    """Values for each row of `keys`, and then for each group's other categories."""

    keys: pl.DataFrame
    """The `group` and `label` of the categories, in order of group."""
    values: tuple[pl.Series, ...]
    known_groups: Flags
    group: Node | None = None
    """Each row's group, if there are several."""

    def __post_init__(self) -> None:
        # Looking up in a Series of several chunks takes twice as long.
        self.values = tuple(each.rechunk() for each in self.values)

    @classmethod
    def numbering(cls, keys: pl.DataFrame, known_groups: Flags) -> Self:
        """Give each category its position in its group, and the others null."""
        group = keys["group"].to_numpy()
        codes = pl.Series(np.arange(len(group)) - np.searchsorted(group, group), dtype=UINT32)
        return cls(keys, (codes.extend_constant(None, len(known_groups)),), known_groups)

    def by_row(self, group: Node | None) -> Self:
        if group is None and len(self.known_groups) > 1:
            group = known(np.arange(len(self.known_groups)))
        return replace(self, group=group)

    @property
    def is_known(self) -> Node:
        return look_up(known(self.known_groups), self.group)

    def of(self, x: Operand, choice: Node | None = None) -> Node:
        if choice is None:
            return Lookup(self.values[0], self._entry(x))
        values = pl.concat(self.values, rechunk=True)
        return Lookup(values, choice * len(self.values[0]) + self._entry(x))

    def of_present(self, x: Operand) -> Node:
        # Masking the entry is quicker than masking text.
        return Lookup(self.values[0], x.null_if_missing(self._entry(x)))

    def _entry(self, x: Operand) -> Node:
        height = self.keys.height
        if not height:
            # Mentioning x keeps the result as long as the column.
            group = Known(0, UINT32) if self.group is None else self.group
            return x.raw.test("is_null").cast(UINT32) * 0 + group
        if self.group is None:
            return match(self.keys.select("label"), (x.raw,))
        entry = match(self.keys, (self.group, x.raw))
        return where(entry.eq(height), self.group + height, entry)

    def is_position(self, code: Operand) -> Node:
        """Tell which floats are the position of a category in the row's group."""
        value, size = code.value, look_up(known(self._sizes), self.group)
        return (value >= 0) & (value < size) & value.apply("floor").eq(value)

    def label_at(self, code: Operand) -> Node:
        """Return the category at each position, or null."""
        if self.keys.is_empty():
            return where(code.is_present, null(self.keys["label"].dtype))
        start = look_up(known(np.cumsum(self._sizes) - self._sizes), self.group)
        position = where(self.is_position(code), code.value).cast(INT64)
        return Lookup(self.keys["label"], position + start)

    @property
    def _sizes(self) -> Integers:
        return np.bincount(self.keys["group"].to_numpy(), minlength=len(self.known_groups))
