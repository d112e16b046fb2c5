"""The count, extremes, mean and deviation of pieces of columns, which pool in any order."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array, Flags, Floats, Integers, map_in_threads
from polars_scale._core.tiles import TILE_VALUES, Tile, size, tiles
from polars_scale._engines.polars.collect import MANY_ROWS, collect
from polars_scale._statistics.base import Aggregator, Rows

# Squares of distances outside this range lose digits, or overflow when summed.
_LEAST_SQUARABLE, _MOST_SQUARABLE = 1e-140, 1e140
# A plain mean loses three digits of the spread when it is this many spreads from 0.
_FAR = 1e3
# Up to here, filtering for each group and summing with SIMD beats one `group_by`.
_FEW_GROUPS = 6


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
    def joined(cls, tallies: list["Tally"]) -> "Tally":
        return tallies[0] if len(tallies) == 1 else cls(*map(np.concatenate, zip(*tallies)))  # noqa: B905

    def only(self, chosen: Flags) -> "Tally":
        return self if chosen.all() else Tally._make(part[chosen] for part in self)

    @np.errstate(over="ignore", invalid="ignore")  # A range that overflows is refused later.
    def pooled(self, entries: int) -> "Tally":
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
        if not math.isfinite(total):
            series = series.filter(series.abs() < math.inf)
        if not (count := series.count()):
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
        # Most columns are clean and well scaled, so only the others pay for more.
        found = self._aggregated(rows, is_careful=False)
        if doubtful := [i for i, tally in enumerate(found) if not self._is_sound(tally)]:
            again = replace(rows, columns=[rows.columns[i] for i in doubtful])
            for i, tally in zip(doubtful, self._aggregated(again, is_careful=True), strict=True):
                found[i] = tally
        return Tally.joined(
            [t._replace(entry=t.entry + i * rows.groups) for i, t in enumerate(found)]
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
    def _aggregated(self, rows: Rows, *, is_careful: bool) -> list[Tally]:
        assert rows.group is not None
        frame, x = rows.frame.with_columns(group=rows.group).lazy(), pl.exclude("group")
        is_float = rows.series.dtype.is_float()
        if is_careful and is_float:
            frame = frame.with_columns(pl.when(x.abs() < np.inf).then(x))
        parts = {"low": x.min(), "high": x.max()}
        if is_float and not (is_careful or self.moments):
            # The extremes skip NaN, so nothing else would show that it is there.
            parts["size"] = x.is_not_nan().sum()
        elif is_careful or any(column.has_nulls() for column in rows.columns):
            parts["size"] = x.count()
        if self.moments:
            values = x if dtypes.is_whole(rows.series.dtype) else x.cast(pl.Float64)
            unit = pl.lit(1.0)
            if is_careful and dtypes.is_whole(rows.series.dtype):
                values = (values - values.min()).reinterpret(signed=False).cast(pl.Float64)
            elif is_careful:
                unit = (values.max() - values.min()).clip(lower_bound=1e-300)
                values = (values - values.min()) / unit
            parts["above"], parts["deviation"] = values.mean(), values.std(ddof=0)
            if is_careful:
                parts["above"], parts["deviation"] = (
                    parts["above"] * unit,
                    parts["deviation"] * unit,
                )
        exprs = [pl.len(), *(expr.name.prefix(name) for name, expr in parts.items())]
        if rows.groups > _FEW_GROUPS or rows.height < 2 * MANY_ROWS:
            table = collect(frame.group_by("group").agg(exprs), rows.height)
        else:
            each = (frame.filter(group=i).select(*exprs, group=i) for i in range(rows.groups))
            table = pl.concat(pl.collect_all(each))
        found = {column.name: column.fill_null(0).to_numpy() for column in table}
        entry, zeros, tallies = found["group"].astype(np.int64), np.zeros(table.height), []
        for i in range(len(rows.columns)):
            low, high, above = found[f"low{i}"], found[f"high{i}"], found.get(f"above{i}", zeros)
            if self.moments and not is_careful:
                above = above - low
            # A sum rounds, so a constant's mean and deviation need this to come out exact.
            varies = low != high
            counts = found.get(f"size{i}", found["len"]).astype(np.int64)
            deviation = found.get(f"deviation{i}", zeros) * varies
            tallies.append(Tally(entry, counts, low, high, above * varies, deviation))
        return tallies


def squarable_unit(low: Array, high: Array) -> Floats:
    """Return 1, or the range where distances must be measured in it to be squared."""
    span = exact_distance(high, low)
    is_extreme = (span > _MOST_SQUARABLE) | ((span < _LEAST_SQUARABLE) & (span > 0))
    return np.where(is_extreme, span, 1.0)
