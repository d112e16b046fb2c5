"""The mean and standard deviation of values that count by their weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from polars_scale._core import dtypes
from polars_scale._core.arrays import Floats, Integers, map_in_threads
from polars_scale._core.dtypes import FLOAT64
from polars_scale._core.tiles import TILE_VALUES
from polars_scale._formula.aggregates import Aggregate
from polars_scale._formula.functions import coalesce, divide, where
from polars_scale._formula.nodes import Node, known
from polars_scale._formula.operand import Field, Operand
from polars_scale._statistics.base import (
    Aggregator,
    Count,
    Learning,
    Mergeable,
    Role,
    Rows,
    Shape,
    summary_of,
)
from polars_scale._statistics.extent import inline_extremes
from polars_scale._statistics.mass import Mass
from polars_scale._statistics.moments import MeanAndDeviation, Moments, moments_of, tally_of
from polars_scale._statistics.tally import Tally, exact_distance, squarable_unit
from polars_scale._statistics.weights import checked_weights, inline_weights, weighted_rows

_LEAST_FLOAT = 5e-324
# The reciprocal of a smaller unit would overflow.
_LEAST_UNIT = 2.0**-1000
# The weights share the cache with the values.
_STRETCH = TILE_VALUES // 2


@dataclass(eq=False)
class WeightedMoments(Moments):
    """Moments, and the `Mass` of their weights. `count` is of the rows with a weight above 0."""

    heaviest: Node
    others: Node
    squares: Node

    def std(self, ddof: int) -> Node:
        # This is the effective number of rows less 1, which stays exact if one row dominates.
        spare = (self.others * (self.others + 2) - self.squares) / (self.squares + 1)
        freedom, deviation = spare + (1 - ddof), self.deviation
        if ddof:
            widening = ((spare + 1) / freedom.clip(_LEAST_UNIT)).apply("sqrt")
            # Rounding must not leave a sliver of freedom to as many equal weights as `ddof`.
            deviation = where(freedom > (ddof - 1) * 1e-14, deviation * widening, 0.0)
        return Moments(self.count, self.mean, deviation, self.min, self.max).std(0)


class _Weighed(NamedTuple):
    """A tally, whose sizes count rows, and the weights of each of its pieces."""

    tally: Tally
    mass: Mass

    @classmethod
    def joined(cls, pile: list[_Weighed]) -> _Weighed:
        return cls(Tally.joined([p.tally for p in pile]), Mass.joined([p.mass for p in pile]))

    def pooled(self, entries: int) -> _Weighed:
        tally = self.tally
        mass, sums = self.mass.pooled(tally.entry, entries)
        # A piece too light to move the mean still counts toward the extremes.
        sizes = np.where(tally.size > 0, sums.clip(_LEAST_FLOAT), 0.0)
        counts = np.bincount(tally.entry, tally.size, entries).astype(np.int64)
        return _Weighed(tally._replace(size=sizes).pooled(entries)._replace(size=counts), mass)


@dataclass(frozen=True)
class _WeightedTallies(Aggregator[list[_Weighed]]):
    """Tallies alike columns that share their weights."""

    entries: int

    @classmethod
    def summarise_all(cls, jobs: list[tuple[Self, Rows]]) -> list[list[_Weighed]]:
        # Each already uses all the cores.
        return [tallies.summarise(rows) for tallies, rows in jobs]

    def summarise(self, rows: Rows) -> list[_Weighed]:
        lanes = len(rows.columns)
        if rows.group is None:
            starts = range(0, max(rows.height, 1), _STRETCH)
            return map_in_threads(partial(_of_stretch, rows), starts, lanes * rows.height)
        of_lane = partial(_by_group, rows, checked_weights(rows.guides["weights"]))
        return map_in_threads(of_lane, range(lanes), lanes * rows.height)

    def merge(self, first: list[_Weighed], second: list[_Weighed]) -> list[_Weighed]:
        # Pooling takes time for every entry, so it waits until the pieces outnumber those.
        pile = first + second
        if len(pile) > 1_000 or sum(len(p.tally.entry) for p in pile) > 2 * self.entries + 9_999:
            return [_Weighed.joined(pile).pooled(self.entries)]
        return pile


@np.errstate(over="ignore", invalid="ignore")  # A range that overflows is refused later.
def _of_stretch(rows: Rows, start: int) -> _Weighed:
    """Tally a stretch of every column, while its weights are in cache."""
    weights = checked_weights(rows.guides["weights"].slice(start, _STRETCH))
    lanes, shared = len(rows.columns), None
    low, high = np.zeros((2, lanes), dtypes.numpy_name(rows.series.dtype))
    tally = Tally(np.arange(lanes), np.zeros(lanes, np.int64), low, high, *np.zeros((2, lanes)))
    masses, is_positive = [], weights > 0
    positive = int(np.count_nonzero(is_positive))
    for i, column in enumerate(rows.columns):
        values, kept = weighted_rows(column.slice(start, _STRETCH), is_positive)
        if len(values) == positive:
            mass, scaled = shared = shared or Mass.of_all(weights[kept])
        else:
            mass, scaled = Mass.of_all(weights[kept])
        masses.append(mass)
        if len(values):
            tally.size[i], low[i], high[i] = len(values), values.min(), values.max()
            unit = squarable_unit(low[i : i + 1], high[i : i + 1])[0]
            distances = exact_distance(values, low[i : i + 1])
            above, deviation = _moments(distances if unit == 1 else distances / unit, scaled, mass)
            tally.above[i], tally.deviation[i] = above * unit, deviation * unit
    return _Weighed(tally, Mass.joined(masses))


def _moments(distances: Floats, weights: Floats, mass: Mass) -> tuple[float, float]:
    """Return the mean and deviation of distances, which this overwrites."""
    total = 1 + mass.others[0]
    mean = np.einsum("i,i", distances, weights) / total
    distances -= mean
    return mean, np.sqrt(np.einsum("i,i", np.square(distances, out=distances), weights) / total)


def _by_group(rows: Rows, weights: Floats, lane: int) -> _Weighed:
    assert rows.group is not None
    values, kept = weighted_rows(rows.columns[lane], weights > 0)
    entry, zeros = rows.group.to_numpy()[kept].astype(np.int64), np.zeros(len(values))
    each = Tally(entry, np.ones(len(values), np.int64), values, values, zeros, zeros)
    tally, mass = _Weighed(each, Mass.of_each(weights[kept])).pooled(rows.groups)
    is_seen = tally.size > 0
    tally = tally._replace(entry=tally.entry + lane * rows.groups).only(is_seen)
    return _Weighed(tally, Mass._make(part[is_seen] for part in mass))


@dataclass(frozen=True)
class WeightedMeanAndDeviation(Mergeable[WeightedMoments]):
    """Learns the weighted moments, in one pass that is right at any magnitude and offset."""

    @property
    def record(self) -> type[WeightedMoments]:
        return WeightedMoments

    def takes_lanes(self, *, in_memory: bool) -> bool:
        return True

    def inline(self, x: Operand, guides: Mapping[Role, Operand]) -> WeightedMoments:
        given = inline_weights(guides["weights"])
        is_kept = (given > 0) & x.is_usable
        kept, weights = Operand(x.field, where(is_kept, x.raw)), where(is_kept, given)
        heaviest = Aggregate("max", weights)
        scaled = divide(weights, heaviest)
        lighter, ties = where(scaled < 1, scaled), Aggregate("count", where(scaled >= 1, scaled))
        others, squares = (
            Aggregate("sum", terms) + (ties.cast(FLOAT64) - 1).clip(0)
            for terms in (lighter, lighter * lighter)
        )
        low, high = inline_extremes(kept)
        unit = x.field.distance(low, high).apply("binade").clip(_LEAST_UNIT)
        distances = (kept - low) * (1 / unit)
        above = Aggregate("sum", distances * scaled) / (others + 1)
        centred = distances - above
        variance = Aggregate("sum", centred * centred * scaled) / (others + 1)
        return WeightedMoments(
            Count(Aggregate("count", weights)),
            low + above * unit,
            variance.apply("sqrt") * unit,
            low,
            high,
            coalesce(heaviest, 0.0),
            others,
            squares,
        )

    def learn(self, field: Field, shape: Shape) -> Learning[WeightedMoments]:
        pile = yield from summary_of(_WeightedTallies(shape.entries))
        return _as_moments(_Weighed.joined(pile).pooled(shape.entries))

    def overall(self, stats: WeightedMoments) -> WeightedMoments:
        return _pooled(stats, np.zeros(len(stats.count.array), np.int64), 1)

    def combine(self, field: Field, old: WeightedMoments, new: WeightedMoments) -> WeightedMoments:
        entries = len(old.count.array)
        return _pooled(old.followed_by(new), np.tile(np.arange(entries), 2), entries)

    def validate(self, stats: WeightedMoments) -> None:
        MeanAndDeviation().validate(stats)
        (heaviest, others, squares), count = _mass_of(stats), stats.count.array
        is_sound = (np.sign(heaviest) == np.sign(count)) & (others <= count) & (squares >= 0)
        if not (is_sound & (squares <= others * 1.001)).all():
            raise ValueError("'heaviest', 'others' and 'squares' are not the sums of any weights")


def _mass_of(stats: WeightedMoments) -> Mass:
    return Mass(stats.heaviest.array, stats.others.array, stats.squares.array)


def _pooled(stats: WeightedMoments, entry: Integers, entries: int) -> WeightedMoments:
    return _as_moments(_Weighed(tally_of(stats, entry), _mass_of(stats)).pooled(entries))


def _as_moments(found: _Weighed) -> WeightedMoments:
    plain, (heaviest, others, squares) = moments_of(found.tally), map(known, found.mass)
    return WeightedMoments(**vars(plain), heaviest=heaviest, others=others, squares=squares)
