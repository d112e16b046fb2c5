"""The count, extremes, mean and deviation of pieces of columns, which pool in any order."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Flags, Floats, Integers, map_in_threads
from polars_scale._core.tiles import TILE_VALUES, Tile, size, tiles
from polars_scale._engines.polars.collect import MANY_ROWS, collect
from polars_scale._statistics.base import Aggregator, Rows
from polars_scale._statistics.values import order_by_group, usable_runs

# Squares of distances outside this range lose digits, or overflow when summed.
_LEAST_SQUARABLE, _MOST_SQUARABLE = 1e-140, 1e140
# A plain mean loses three digits of the spread when it is this many spreads from 0.
_FAR = 1e3
# Up to here, filtering for each group and summing with SIMD beats one `group_by`.
_FEW_GROUPS = 6
# Past this, `group_by` falls out of the cache, and sorting the rows is quicker.
_MANY_GROUPS = 25_000


class Tally(NamedTuple):
    """A row for each piece. Pieces of the same entry, a column or a group of one, pool."""

    entry: Integers
    size: Array
    """How many values there are, or their total weight."""
    low: Array
    high: Array
    above: Floats
    """The mean's distance from `low`."""
    deviation: Floats

    @classmethod
    def joined(cls, tallies: list[Tally]) -> Tally:
        return tallies[0] if len(tallies) == 1 else cls(*map(np.concatenate, zip(*tallies)))  # noqa: B905

    def only(self, chosen: Flags) -> Tally:
        return self if chosen.all() else Tally._make(part[chosen] for part in self)

    @np.errstate(over="ignore", invalid="ignore")  # A range that overflows is refused later.
    def pooled(self, entries: int) -> Tally:
        """Return one row for each entry, in order, with zeros where there is no value."""
        numbers = np.arange(entries)
        if len(self.entry) == entries and (self.entry == numbers).all():
            return self
        entry, sizes, lows, highs, aboves, deviations = self.only(self.size > 0)
        total = np.bincount(entry, sizes, entries).astype(sizes.dtype)
        low, high = np.zeros((2, entries), lows.dtype)
        low[entry], high[entry] = lows, highs
        np.minimum.at(low, entry, lows)
        np.maximum.at(high, entry, highs)
        share, offset = sizes / total[entry], exact_distance(lows, low[entry]) + aboves
        above = np.bincount(entry, share * offset, entries).astype(float)
        unit = np.full(entries, 5e-324)
        np.maximum.at(unit, entry, np.maximum(deviations, offset))
        spread = (deviations / unit[entry]) ** 2 + ((offset - above[entry]) / unit[entry]) ** 2
        deviation = np.sqrt(np.bincount(entry, share * spread, entries)) * unit
        return Tally(numbers, total, low, high, above, deviation)


def exact_distance(high: Array, low: Array) -> Floats:
    """Return `high - low` as floats, without rounding or wrapping the integers first."""
    if high.dtype.kind == "f" or high.dtype.itemsize < 8:
        return np.subtract(high, low, dtype=float)
    # The difference may wrap, but it is never negative, so read as unsigned it is exact.
    return (high - low).view(np.uint64).astype(float)


class _Block(NamedTuple):
    """The rows of some groups, one group after another."""

    rows: pl.Series
    groups: Integers
    lengths: Integers


@dataclass(frozen=True)
class Tallies(Aggregator[list[Tally]]):
    """Tallies alike columns. Without `moments` it leaves means and deviations at 0."""

    takes_short = takes_arrays = True

    entries: int
    moments: bool

    @classmethod
    def summarise_all(cls, jobs: list[tuple[Self, Rows]]) -> list[list[Tally]]:
        # Each already uses all the cores.
        return [tallies.summarise(rows) for tallies, rows in jobs]

    def summarise(self, rows: Rows) -> list[Tally]:
        wide = dtypes.numpy_name(dtypes.working_dtype(dtypes.item_dtype(rows.series.dtype)))
        if not rows.height:
            none = np.zeros(0, np.int64)
            return [
                Tally(none, none, none.astype(wide), none.astype(wide), np.zeros(0), np.zeros(0))
            ]
        if rows.group is not None:
            found = self._by_group(rows)
        else:
            work, values = tiles(rows.columns), size(rows.columns)
            found = Tally.joined(map_in_threads(partial(self._of_tile, rows), work, values))
        return [found._replace(low=found.low.astype(wide), high=found.high.astype(wide))]

    def merge(self, first: list[Tally], second: list[Tally]) -> list[Tally]:
        # Pooling takes time for every entry, so it waits until the pieces outnumber those.
        pile = first + second
        if len(pile) > 10_000 or sum(len(tally.entry) for tally in pile) > 2 * self.entries + 9_999:
            return [self.pooled(pile)]
        return pile

    def pooled(self, pile: list[Tally]) -> Tally:
        return Tally.joined(pile).pooled(self.entries)

    @np.errstate(over="ignore", invalid="ignore")
    def _of_tile(self, rows: Rows, tile: Tile) -> Tally:
        lanes = np.arange(tile.lanes.start, tile.lanes.stop)
        if len(lanes) == 1:
            series = tile.series(rows.columns)
            if len(series) > TILE_VALUES // 2 and (plain := self._plainly(series, lanes)):
                return plain
            values, nulls = series.drop_nulls().to_numpy()[None], None
            if not values.size:
                values, nulls = np.zeros((1, 1), values.dtype), np.ones((1, 1), bool)
        else:
            values, nulls = tile.read(rows.columns)
        counts, usable = np.full(len(lanes), values.shape[1]), None
        low, high = values.min(axis=1), values.max(axis=1)
        if nulls is not None or not np.isfinite(np.subtract(high, low, dtype=float)).all():
            usable = np.isfinite(values) if nulls is None else np.isfinite(values) & ~nulls
            counts = np.count_nonzero(usable, axis=1)
            stand_in = np.where(counts, values[lanes - lanes[0], usable.argmax(axis=1)], 0)
            values = np.where(usable, values, stand_in[:, None])
            low, high = values.min(axis=1), values.max(axis=1)
        if not self.moments:
            return Tally(lanes, counts, low, high, np.zeros(len(lanes)), np.zeros(len(lanes)))
        distances, unit, count = (
            exact_distance(values, low[:, None]),
            squarable_unit(low, high),
            counts.clip(1),
        )
        if (unit != 1).any():
            distances /= unit[:, None]
        if usable is not None:
            distances *= usable
        above = distances.sum(axis=1) / count
        distances -= above[:, None]
        if usable is not None:
            distances *= usable
        deviation = np.sqrt(np.einsum("ij,ij->i", distances, distances) / count)
        return Tally(lanes, counts, low, high, above * unit, deviation * unit)

    def _plainly(self, series: pl.Series, lanes: Integers) -> Tally | None:
        """Tally a long stretch with Polars' own aggregates, if those are sound on it."""
        # The extremes skip NaN, so only a sum shows it.
        total = series.sum() if series.dtype.is_float() else 0
        count = series.count()
        if not math.isfinite(total):
            if self.moments:
                count = len(series := series.filter(series.abs() < math.inf))
            else:
                count -= int(np.count_nonzero(np.isnan(series.drop_nulls().to_numpy())))
        if not count:
            return None
        values = series.cast(pl.Float64) if self.moments else series
        is_summed = series.dtype == pl.Float64 and math.isfinite(total)
        mean = float(total) / count if is_summed or not self.moments else values.mean()
        dtype = dtypes.numpy_name(series.dtype)
        low, high = np.array([series.min()], dtype), np.array([series.max()], dtype)
        # A sum rounds, so a constant's mean and deviation need this to come out exact.
        varies = (low != high) & self.moments
        deviation = np.array([values.std(ddof=0) if varies[0] else 0], float)
        above = np.where(varies, np.array([mean], float) - low, 0.0)
        tally = Tally(lanes, np.array([count]), low, high, above, deviation)
        return tally if self._is_sound(tally) else None

    def _by_group(self, rows: Rows) -> Tally:
        found = dict(enumerate(self._aggregated(rows))) if rows.groups <= _MANY_GROUPS else {}
        lanes = range(len(rows.columns))
        # Most columns are clean and well scaled, so only the others pay for a sort.
        if rest := [i for i in lanes if i not in found or not self._is_sound(found[i])]:
            assert rows.group is not None
            blocks = _sorted_blocks(rows.group.to_numpy())

            def of_lane(i: int) -> Tally:
                return Tally.joined([self._of_block(rows.columns[i], block) for block in blocks])

            found.update(
                zip(rest, map_in_threads(of_lane, rest, len(rest) * rows.height), strict=True)
            )
        return Tally.joined(
            [found[i]._replace(entry=found[i].entry + i * rows.groups) for i in lanes]
        )

    @np.errstate(over="ignore", invalid="ignore")
    def _is_sound(self, tally: Tally) -> bool:
        span = exact_distance(tally.high, tally.low)
        if not self.moments:
            return bool(np.isfinite(span).all())
        is_near = (np.abs(tally.low) / _FAR <= tally.deviation) & (
            squarable_unit(tally.low, tally.high) == 1
        )
        return bool((np.isfinite(tally.above) & (is_near | (span == 0))).all())

    @np.errstate(over="ignore", invalid="ignore")
    def _aggregated(self, rows: Rows) -> list[Tally]:
        """Tally each column's groups with Polars' own aggregates, which may prove unsound."""
        frame, x = rows.frame.with_columns(group=rows.group).lazy(), pl.exclude("group")
        parts = {"low": x.min(), "high": x.max()}
        if rows.series.dtype.is_float() and not self.moments:
            # The extremes skip NaN, so nothing else would show that it is there.
            parts["size"] = x.is_not_nan().sum()
        elif any(column.has_nulls() for column in rows.columns):
            parts["size"] = x.count()
        if self.moments:
            values = x if dtypes.is_whole(rows.series.dtype) else x.cast(pl.Float64)
            parts["mean"], parts["deviation"] = values.mean(), values.std(ddof=0)
        exprs = [pl.len(), *(expr.name.prefix(name) for name, expr in parts.items())]
        if rows.groups > _FEW_GROUPS or rows.height < 2 * MANY_ROWS:
            table = collect(frame.group_by("group").agg(exprs), rows.height)
        else:
            each = (frame.filter(group=i).select(*exprs, group=i) for i in range(rows.groups))
            table = pl.concat(pl.collect_all(each))
        found = {column.name: column.fill_null(0).to_numpy() for column in table}
        entry, zeros, tallies = found["group"].astype(np.int64), np.zeros(table.height), []
        for i in range(len(rows.columns)):
            low, high = found[f"low{i}"], found[f"high{i}"]
            above = found[f"mean{i}"] - low if self.moments else zeros
            # A sum rounds, so a constant's mean and deviation need this to come out exact.
            varies = low != high
            counts = found.get(f"size{i}", found["len"]).astype(np.int64)
            deviation = found.get(f"deviation{i}", zeros) * varies
            tallies.append(Tally(entry, counts, low, high, above * varies, deviation))
        return tallies

    @np.errstate(over="ignore", invalid="ignore")
    def _of_block(self, column: pl.Series, block: _Block) -> Tally:
        values, counts = usable_runs(column.gather(block.rows), block.lengths)
        entry, counts = block.groups[counts > 0], counts[counts > 0]
        starts = np.cumsum(counts) - counts
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        if not self.moments:
            return Tally(entry, counts, low, high, *np.zeros((2, len(entry))))
        distances, unit = exact_distance(values, low.repeat(counts)), squarable_unit(low, high)
        if (unit != 1).any():
            distances /= unit.repeat(counts)
        above = np.add.reduceat(distances, starts) / counts
        distances -= above.repeat(counts)
        squares = np.add.reduceat(np.square(distances, out=distances), starts)
        return Tally(entry, counts, low, high, above * unit, np.sqrt(squares / counts) * unit)


def _sorted_blocks(group: Array) -> list[_Block]:
    """Order the rows by group, and cut between groups into blocks that fit in the cache."""
    order = order_by_group(group)
    ordered = group[order]
    bounds = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    cuts = np.unique(bounds.searchsorted([*range(0, len(order), TILE_VALUES), len(order)]))
    return [
        _Block(
            pl.Series(order[bounds[first] : bounds[end]], dtype=pl.get_index_type()),
            ordered[bounds[first:end]].astype(np.int64),
            np.diff(bounds[first : end + 1]),
        )
        for first, end in pairwise(cuts)
    ]


def squarable_unit(low: Array, high: Array) -> Floats:
    """Return 1, or the range where distances must be measured in it to be squared."""
    span = exact_distance(high, low)
    is_extreme = (span > _MOST_SQUARABLE) | ((span < _LEAST_SQUARABLE) & (span > 0))
    return np.where(is_extreme, span, 1.0)
