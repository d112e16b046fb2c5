"""Typed records of statistics and of parameters.

Inline, their fields are aggregates. Fitted, they are known arrays with an entry for each group,
or for each of several alike columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from polars_scale._core.arrays import Array
from polars_scale._formula.breakpoints import Breakpoints, KnownBreakpoints, look_up_exact
from polars_scale._formula.exact import ExactValue, joined
from polars_scale._formula.functions import look_up
from polars_scale._formula.nodes import Known, Node, known

type Entry = Node | ExactValue | Breakpoints | pl.Series | pl.DataFrame
"""A Series or a table is the same for all groups, as categories are."""


@dataclass(eq=False)
class Record:
    """Named entries. A record without fields stands for nothing learned, or nothing needed."""

    def items(self) -> Iterator[tuple[str, Entry]]:
        return iter(vars(self).items())

    def mapped(self, change: Callable[[Entry], Entry]) -> Self:
        return type(self)(**{name: change(entry) for name, entry in self.items()})

    def __getitem__(self, entries: Array | slice) -> Self:
        """Take some of the groups or columns."""

        def taken(entry: Entry) -> Entry:
            if isinstance(entry, Node):
                return _taken(entry, entries)
            if isinstance(entry, ExactValue):
                return ExactValue(_taken(entry.base, entries), _taken(entry.rest, entries))
            return entry[entries] if isinstance(entry, KnownBreakpoints) else entry

        return self.mapped(taken)

    def followed_by(self, *others: Self) -> Self:
        """Put the groups or columns of other learned records after these."""
        if not others:
            return self
        parts = [vars(record) for record in (self, *others)]
        return type(self)(**{name: _joined([part[name] for part in parts]) for name in parts[0]})

    def by_row(self, group: Node | None) -> Self:
        """Give each row its group's entries. Without groups, an entry is a column's."""

        def chosen(entry: Entry) -> Entry:
            if isinstance(entry, KnownBreakpoints):
                count = len(entry.offsets) - 1
                by_column = known(np.arange(count)) if count > 1 else None
                return replace(entry, group=by_column if group is None else group)
            if isinstance(entry, ExactValue):
                return look_up_exact(entry, group)
            return look_up(entry, group) if isinstance(entry, Node) else entry

        return self.mapped(chosen)


NOTHING = Record()


def _taken(node: Node, entries: Array | slice) -> Node:
    if isinstance(node, Known) and isinstance(node.value, np.ndarray):
        return Known(node.value[entries], node.dtype)
    return node


def _joined(entries: list[Entry]) -> Entry:
    if lists := [entry for entry in entries if isinstance(entry, KnownBreakpoints)]:
        return KnownBreakpoints.joined(lists)
    if values := [entry for entry in entries if isinstance(entry, ExactValue)]:
        return joined(values)
    if nodes := [entry for entry in entries if isinstance(entry, Node)]:
        return known(np.concatenate([node.array for node in nodes]))
    return entries[0]
