"""Fitted statistics that differ from row to row: by group, or by stacked column."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl


class LookUp(pl.Expr):
    """A statistic that is looked up for each row, and so is not a scalar."""


@dataclass(frozen=True, eq=False)
class Stacked:
    """Columns that are laid end to end, and their height if the query is for one height."""

    column: pl.Expr
    """Which of them each value is from."""
    height: int | None = None

    def pick(self, entries: Any) -> Any:
        """Give each column's values its entry, as a literal if the entries are all the same."""
        return entries[:1].item() if (entries == entries[0]).all() else PerColumn(entries, self)


class PerColumn(LookUp):
    """The literals of stacked columns. Results must round as they do with each literal."""

    def __init__(self, entries: Any, stacked: Stacked) -> None:
        self.entries, self.stacked = entries, stacked

    @cached_property
    def _pyexpr(self) -> Any:  # type: ignore[override]
        return pl.lit(to_series(self.entries)).gather(self.stacked.column)._pyexpr

    def __radd__(self, other: Any) -> pl.Expr:
        return self._broadcast(operator.add, other)

    def __rsub__(self, other: Any) -> pl.Expr:
        return self._broadcast(operator.sub, other)

    def __rmul__(self, other: Any) -> pl.Expr:
        return self._broadcast(operator.mul, other)

    def _broadcast(self, operation: Callable[[Any, pl.Expr], pl.Expr], values: Any) -> pl.Expr:
        """Work on the columns as the rows of an Array, which is twice as fast as a look-up."""
        height = self.stacked.height
        if height is None or not isinstance(values, pl.Expr) or self.entries.dtype != float:
            return operation(values, pl.Expr._from_pyexpr(self._pyexpr))
        entries = pl.lit(pl.Series(self.entries))
        return operation(values.reshape((-1, height)), entries).reshape((-1,))


def to_series(values: Any) -> pl.Series:
    """Convert an array, which may hold Python integers."""
    if values.dtype != object:
        return pl.Series(values)
    series = pl.Series(values.tolist(), dtype=pl.Int128)
    narrow = series.cast(pl.Int64, strict=False)
    return series if narrow.has_nulls() else narrow
