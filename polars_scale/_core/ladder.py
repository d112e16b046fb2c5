"""Ascending positions, such as bin edges, and the search for a value among them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.column import Field, Operand
from polars_scale._core.limits import MAX_EDGES
from polars_scale._core.lookup import LookUp, Stacked, to_series
from polars_scale._core.numbers import Number, is_expr, is_literal
from polars_scale._core.point import Point, join, to_integers

Row: TypeAlias = pl.Expr | Stacked | None
"""Which entry of a fitted statistic each value takes: by group, by column, or the only one."""


@dataclass(frozen=True, eq=False)
class Ragged:
    """Fitted positions for each group: group i has `points[offsets[i]:offsets[i + 1]]`."""

    points: Point
    offsets: Any

    @classmethod
    def of_sizes(cls, points: Point, sizes: Any) -> "Ragged":
        return cls(points, np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64))

    @classmethod
    def concatenate(cls, parts: list["Ragged"]) -> "Ragged":
        sizes = np.concatenate([part.sizes for part in parts])
        return cls.of_sizes(join([part.points for part in parts]), sizes)

    @property
    def sizes(self) -> Any:
        return self.offsets[1:] - self.offsets[:-1]

    def __getitem__(self, groups: Any) -> "Ragged":
        """Take groups by their numbers, or a run of them as a slice."""
        if isinstance(groups, slice):
            first, end, _ = groups.indices(len(self.offsets) - 1)
            offsets = self.offsets[first : end + 1]
            return Ragged(self.points[offsets[0] : offsets[-1]], offsets - offsets[0])
        sizes = self.sizes[groups]
        owner, rung = enumerate_ragged(sizes)
        return Ragged.of_sizes(self.points[self.offsets[groups][owner] + rung], sizes)


def enumerate_ragged(sizes: Any) -> tuple[Any, Any]:
    """For lists of these sizes laid end to end, give each item's list and place in it."""
    if sizes.sum() > MAX_EDGES:
        raise ValueError(
            f"{len(sizes):,} groups would need {sizes.sum():,} edges or quantiles, and the "
            f"limit is {MAX_EDGES:,}; use fewer bins or groups"
        )
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]


class Ladder(ABC):
    """Ascending positions as a formula uses them."""

    size: Number

    @abstractmethod
    def at(self, rung: pl.Expr) -> Point:
        """Return the position of each row's rung, counted from 0."""

    @abstractmethod
    def count_below(self, x: Operand, *, or_at: bool) -> pl.Expr:
        """Count the rungs below each value, as UInt32. Missing values get any count."""


@dataclass(eq=False)
class InlineLadder(Ladder):
    """Rungs that are an expression over the rows at hand."""

    rungs: Point
    size: Number

    def at(self, rung: pl.Expr) -> Point:
        return self._each(lambda part: part.gather(rung))

    def shared(self, x: Operand) -> "InlineLadder":
        """Compute the rungs once, by padding them to the length of the column."""
        rows = x.raw.len().cast(pl.Int64)
        # A column of one row holds only the first rung, but then the two are equal.
        kept = pl.int_range(self.size).clip(upper_bound=rows - 1)

        def once(part: pl.Expr) -> pl.Expr:
            padded = x.let(part.gather(pl.int_range(rows), null_on_oob=True))
            return padded.gather(kept, null_on_oob=True)

        return InlineLadder(self._each(once), self.size)

    def _each(self, change: Callable[[pl.Expr], pl.Expr]) -> Point:
        base, rest, whole = self.rungs.base, self.rungs.rest, self.rungs.whole
        return Point(change(base), rest if is_literal(rest, 0) else change(rest), whole)

    def count_below(self, x: Operand, *, or_at: bool) -> pl.Expr:
        rungs = self.rungs.value
        if self.rungs.whole:
            # The least integer that passes each rung, or the greatest that does not. The cast
            # restores the dtype, which a look-up loses in a `group_by` with no groups.
            rest = self.rungs.rest.cast(pl.Float64, strict=False) + 0.0
            rest = rest.ceil() if or_at else rest.floor()
            rungs = self.rungs.base.cast(pl.Int128) + rest.cast(pl.Int128)
            rungs = rungs.cast(dtypes.working_dtype(x.dtype))
        # One chunk: the streaming engine splits the rungs, and then searches 5x slower.
        rungs = rungs.implode().explode()
        count: pl.Expr = rungs.search_sorted(x.point.base, "right" if or_at else "left")
        # Only through `gather` does Polars see that the result is as long as the column.
        return count.cast(pl.UInt32).gather(pl.int_range(x.raw.len(), dtype=pl.UInt32))


class FrozenLadder(Ladder):
    """Rungs that are known numbers: one list, or one for each group."""

    def __init__(self, ragged: Ragged, group: pl.Expr | None = None) -> None:
        self._ragged = ragged
        self._start = None if group is None else look_up(ragged.offsets, group)
        self.size = look_up(ragged.sizes, group)

    def at(self, rung: pl.Expr) -> Point:
        row = rung if self._start is None else self._start + rung
        return look_up_point(self._ragged.points, row)

    def count_below(self, x: Operand, *, or_at: bool) -> pl.Expr:
        same_units = x.point.whole == self._ragged.points.whole and is_literal(x.point.rest, 0)
        if self._start is None and same_units:
            return self._count_natively(x, or_at)
        return self._bisect(x, or_at)

    def _count_natively(self, x: Operand, or_at: bool) -> pl.Expr:
        points, dtype = self._ragged.points, dtypes.working_dtype(x.dtype)
        rungs, passed = points.value, 0
        if points.whole:
            rest = np.ceil(points.rest) if or_at else np.floor(points.rest)
            rungs = points.base + to_integers(rest)
            limits = np.iinfo(np.uint64 if isinstance(dtype, pl.UInt64) else np.int64)
            passed = int(np.sum(rungs < limits.min))
            rungs = rungs[(rungs >= limits.min) & (rungs <= limits.max)].astype(limits.dtype)
        distinct, repeats = np.unique(rungs, return_counts=True)
        count: pl.Expr = x.point.base.bin_intervals(
            pl.Series(distinct), labels=False, right_closed=not or_at
        )
        if passed or len(distinct) < len(rungs):
            totals = passed + np.concatenate([[0], np.cumsum(repeats)])
            count = look_up(totals.astype(np.uint32), count)
        return count

    def _bisect(self, x: Operand, or_at: bool) -> pl.Expr:
        size = self.size if self._start is None else x.let(self.size)
        count = pl.lit(0, pl.Int64)
        for power in reversed(range(int(self._ragged.sizes.max()).bit_length())):
            trial = (count + 2**power).clip(upper_bound=size)
            passed = x.point.is_past(self.at(trial - 1), or_at=or_at)
            count = x.let(pl.when(passed).then(trial).otherwise(count))
        return count.cast(pl.UInt32)


def evenly_spaced(field: Field, low: Point, high: Point, parts: int) -> InlineLadder | Ragged:
    """Return the inner positions that cut a range into equal parts."""
    if is_expr(low.base):
        steps = pl.int_range(1, parts)
        return InlineLadder(field.between(low, high, steps, steps * 0 + parts), parts - 1)
    sizes = np.full(len(low.base), parts - 1)
    owner, step = enumerate_ragged(sizes)
    return Ragged.of_sizes(field.between(low[owner], high[owner], step + 1, parts), sizes)


def look_up(values: Any, row: Row) -> Number:
    """Freeze an array: each row's entry, or without rows the only one as a literal."""
    if not isinstance(values, np.ndarray):
        return values
    if row is None:
        return values.item()
    if isinstance(row, Stacked):
        return row.pick(values)
    return LookUp._from_pyexpr(pl.lit(to_series(values)).gather(row)._pyexpr)


def look_up_point(point: Point, row: Row) -> Point:
    rest = look_up(point.rest, row) if np.any(point.rest) else 0.0
    return Point(look_up(point.base, row), rest, point.whole)
