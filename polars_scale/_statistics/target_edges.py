"""Bin edges that follow a target, from rows in memory or from passes over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from polars_scale._core.arrays import Array, Floats, enumerate_ragged
from polars_scale._core.errors import DataError, Problem
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import known
from polars_scale._formula.operand import Field
from polars_scale._statistics.base import Aggregator, Count, Learning, Rows, Shape, summary_of
from polars_scale._statistics.ordered import AtOnce
from polars_scale._statistics.partition import FINE_GRID, Partition
from polars_scale._statistics.quantiles import Edges, EdgeStatistic
from polars_scale._statistics.ranks import CHANGED_SOURCE, extremes_of
from polars_scale._statistics.target_cells import Cells
from polars_scale._statistics.weights import checked_weights


@dataclass(eq=False)
class UsedEdges(Edges):
    """Only the first `used` bins get values. The edges of the others repeat the maximum."""

    used: Count


class _Labelled(NamedTuple):
    """The rows with a usable value, a usable target and some weight."""

    values: Array
    targets: Floats
    weights: Floats | None = None
    groups: Array | None = None

    @property
    def height(self) -> int:
        return len(self.values)

    def mapped(self, change: Callable[[Array], Array]) -> _Labelled:
        weights, groups = (None if column is None else change(column) for column in self[2:])
        return _Labelled(change(self.values), change(self.targets), weights, groups)

    def taken(self, rows: Array) -> _Labelled:
        return self.mapped(lambda column: column[rows])

    def by_group(self, groups: int) -> Iterator[_Labelled]:
        if self.groups is None:
            yield self
            return
        order = np.argsort(self.groups, kind="stable")
        ends = np.cumsum(np.bincount(self.groups, minlength=groups)).tolist()
        yield from (self.taken(order[start:end]) for start, end in pairwise([0, *ends]))

    def extremes(self) -> _Labelled:
        """Return two rows, of each column's least and greatest values."""
        return self.mapped(extremes_of)

    def cells(self, extremes: _Labelled) -> Cells:
        """Sort the rows. Targets and weights shrink to about 1, so that squares stay finite."""
        values, targets, weights, _ = self.taken(np.argsort(self.values))
        origin = np.clip(0, *extremes.targets)
        targets -= origin
        targets /= np.abs(extremes.targets - origin).max() or 1
        if weights is None or extremes.weights is None:
            return Cells(values, values, np.broadcast_to(1.0, len(values)), targets, targets**2)
        weights = (weights / extremes.weights[1]).clip(np.finfo(float).tiny)
        sums = weights * targets
        return Cells(values, values, weights, sums, sums * targets)


def _joined(pieces: list[_Labelled]) -> _Labelled:
    values, targets, *optional = zip(*pieces, strict=True)
    weights, groups = (None if each[0] is None else np.concatenate(each) for each in optional)
    return _Labelled(np.concatenate(values), np.concatenate(targets), weights, groups)


@dataclass(frozen=True)
class _Survey:
    """What a first look at the rows finds."""

    target: str
    has_values: bool
    target_extremes: Floats
    """Over the rows without a value too, so that one sparse column cannot fail a fit."""
    count: int
    pieces: list[_Labelled]
    """All `count` rows if they fit the `capacity`, and otherwise their extremes."""
    capacity: float = np.inf

    @classmethod
    def of(cls, rows: Rows) -> _Survey:
        series, target = rows.series, rows.guides["target"]
        values = series.fill_null(0).to_numpy()
        targets = target.cast(pl.Float64).to_numpy()
        weights = checked_weights(rows.guides["weights"]) if "weights" in rows.guides else None
        has_value = np.isfinite(values) & series.is_not_null().to_numpy()
        has_target = (
            np.isfinite(targets) if weights is None else np.isfinite(targets) & (weights > 0)
        )
        groups = None if rows.group is None else rows.group.to_numpy()
        kept, is_used = _Labelled(values, targets, weights, groups), has_value & has_target
        if not is_used.all():
            kept, targets = kept.taken(is_used), targets[has_target]
        return cls(target.name, bool(has_value.any()), extremes_of(targets), kept.height, [kept])

    def copied(self) -> _Survey:
        """Return the survey without views, each of which would keep a whole batch alive."""
        return replace(self, pieces=[_joined(self.pieces)])

    def check_target(self) -> None:
        ends = self.target_extremes
        if self.has_values and (not len(ends) or ends[0] == ends[1]):
            finding = f"has only one value, {ends[0]:g}," if len(ends) else "has no usable value"
            remedy = "give a target that varies, or bin with `method`"
            raise DataError(Problem(self.target, f"{finding} to bin by", remedy).sentence())


@dataclass(frozen=True)
class _Surveyor(Aggregator[_Survey]):
    """Keeps the rows while they are few."""

    def summarise(self, rows: Rows) -> _Survey:
        # A row is up to three values, and each part stays within its share.
        room = max(rows.capacity // 3, FINE_GRID)
        survey = _Survey.of(rows)
        if survey.count <= max(room // rows.parts, FINE_GRID):
            return replace(survey.copied(), capacity=room)
        return replace(survey, pieces=[survey.pieces[0].extremes()], capacity=0)

    def merge(self, first: _Survey, second: _Survey) -> _Survey:
        count, pieces = first.count + second.count, first.pieces + second.pieces
        capacity = min(first.capacity, second.capacity)
        return _Survey(
            first.target,
            first.has_values or second.has_values,
            extremes_of(np.concatenate([first.target_extremes, second.target_extremes])),
            count,
            pieces if count <= capacity else [_joined(pieces).extremes()],
            capacity,
        )


class _GroupSurveyor(_Surveyor):
    """Keeps every row, as each group has a search of its own."""

    keeps_rows = True

    def summarise(self, rows: Rows) -> _Survey:
        return _Survey.of(rows).copied()


@dataclass(frozen=True, eq=False)
class _CellSums(Aggregator[Cells]):
    """The cells that begin at these values."""

    starts: Array
    extremes: _Labelled

    @property
    def footprint(self) -> int:
        return 6 * len(self.starts)

    def summarise(self, rows: Rows) -> Cells:
        return _Survey.of(rows).pieces[0].cells(self.extremes).gathered(self.starts)

    def merge(self, first: Cells, second: Cells) -> Cells:
        order = np.argsort(np.concatenate([first.low, second.low]))
        both = Cells(*(np.concatenate(pair)[order] for pair in zip(first, second, strict=True)))
        # The cells of two batches overlap, so the one that starts last need not end last.
        return both._replace(high=np.maximum.accumulate(both.high)).gathered(self.starts)


@dataclass(frozen=True)
class TargetEdges(EdgeStatistic):
    """The extremes, and edges halfway between the bins that explain a target best."""

    monotone: bool
    min_share: float

    @property
    def record(self) -> type[UsedEdges]:
        return UsedEdges

    def weighted(self) -> Self:
        return self

    def validate(self, stats: Edges) -> None:
        super().validate(stats)
        assert isinstance(stats, UsedEdges)
        used = stats.used.array
        if (used > self.bins).any() or ((used > 0) != self.known(stats)).any():
            raise ValueError("'used' does not match the number of bins and the count")

    def of_rows(self, field: Field, rows: Rows) -> UsedEdges:
        return self._of_kept(field, _Survey.of(rows), rows.groups)

    def learn(self, field: Field, shape: Shape) -> Learning[Edges]:
        if shape.in_memory:
            return (yield from summary_of(AtOnce(self.of_rows, field)))
        survey = yield from summary_of(_Surveyor() if shape.groups is None else _GroupSurveyor())
        if survey.count <= survey.capacity:
            return self._of_kept(field, survey, shape.entries)
        survey.check_target()
        extremes = survey.pieces[0]
        search = self._partition.search(extremes.values)
        try:
            starts = next(search)
            while True:
                cells = yield from summary_of(_CellSums(starts, extremes))
                if not np.array_equal([*cells.low[:1], *cells.high[-1:]], extremes.values):
                    raise ValueError(CHANGED_SOURCE)
                starts = search.send(cells)
        except StopIteration as done:
            return self._edges(field, [survey.count], [done.value])

    @property
    def _partition(self) -> Partition:
        return Partition(self.bins, self.monotone, self.min_share)

    def _of_kept(self, field: Field, survey: _Survey, groups: int) -> UsedEdges:
        survey.check_target()
        rows = survey.pieces[0] if len(survey.pieces) == 1 else _joined(survey.pieces)
        found = [(group.height, self._bins(group)) for group in rows.by_group(groups)]
        return self._edges(field, [count for count, _ in found], [bins for _, bins in found])

    def _bins(self, rows: _Labelled) -> Cells:
        if not rows.height:
            return Cells(*[np.zeros(1, rows.values.dtype)] * 2, *np.zeros((3, 1)))
        extremes = rows.extremes()
        cells = rows.cells(extremes)
        if rows.height <= self._partition.most_cells:
            cells = cells.gathered(cells.low)
            return cells.joined(self._partition.best(cells))
        search = self._partition.search(extremes.values)
        try:
            starts = next(search)
            while True:
                starts = search.send(cells.gathered(starts))
        except StopIteration as done:
            return done.value

    def _edges(self, field: Field, counts: list[int], found: list[Cells]) -> UsedEdges:
        count, used = np.array(counts), np.array([len(bins.low) for bins in found])
        lows, highs = (np.concatenate([bins[side] for bins in found]) for side in (0, 1))
        firsts, sizes = np.cumsum(used) - used, self.list_sizes(count)
        owner, place = enumerate_ragged(sizes)
        is_spare = place >= used[owner] - 1
        before = firsts[owner] + np.minimum(place, used[owner] - 1)
        below = highs[before]
        above = np.where(is_spare, below, lows.take(before + 1, mode="clip"))
        low, high = ExactValue.of(lows[firsts]), ExactValue.of(highs[firsts + used - 1])
        field.distance(low, high)
        half = known(np.ones(len(owner), np.int64))
        points = field.between(ExactValue.of(below), ExactValue.of(above), half, 2)
        edges = KnownBreakpoints.of_sizes(points, sizes)
        return UsedEdges(Count(known(count)), low, high, edges, Count(known(used * (count > 0))))
