"""Exact, linearly interpolated quantiles."""

from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_scale._core.column import Field, Operand
from polars_scale._core.ladder import InlineLadder, Ragged, enumerate_ragged
from polars_scale._core.numbers import Number, as_unbounded
from polars_scale._core.point import Point
from polars_scale._stats.base import Kind, Learning, Stats
from polars_scale._stats.extent import Extent
from polars_scale._stats.ordered import OrderStatistic
from polars_scale._stats.ranks import Sample, narrow
from polars_scale._stats.values import Values


class Levels(NamedTuple):
    """Levels as exact fractions, so that a quantile that is a value comes out as it."""

    numerator: Number
    denominator: Number

    def ranks(self, count: Number) -> tuple[Number, Number, Number]:
        """Return the ranks on each side, and the numerator of the way between them."""
        scaled = (count.clip(1) - 1) * self.numerator
        return (
            scaled // self.denominator,
            (scaled + self.denominator - 1) // self.denominator,
            scaled % self.denominator,
        )


class _SortedColumn:
    """The inline form: one sort, from which any quantile is a look-up."""

    def __init__(self, x: Operand) -> None:
        self._field, self._whole = x.field, x.point.whole
        self._values = x.let(x.usable.sort(nulls_last=True))
        self.count = self._values.count().cast(pl.Int64)

    def quantiles(self, levels: Levels) -> Point:
        lower, upper, part = levels.ranks(self.count)
        # In a struct, as each further look-up would slow the planning of a lazy query.
        table = pl.struct(
            lower=self._at(lower), upper=self._at(upper), part=part, whole=levels.denominator
        )
        lower, upper = (Point(pl.field(end), whole=self._whole) for end in ("lower", "upper"))
        part = pl.field("part")
        point = self._field.between(lower, upper, part, part * 0 + pl.field("whole"))
        base = table.struct.with_fields(lower=point.base).struct.field("lower")
        if not self._whole:
            return Point(base)
        return Point(base, table.struct.with_fields(part=point.rest).struct.field("part"), True)

    def _at(self, ranks: pl.Expr) -> pl.Expr:
        return self._values.gather(ranks.cast(pl.Int64), null_on_oob=True).fill_null(0)


class _Quantiles(OrderStatistic):
    @abstractmethod
    def _levels(self, counts: Any) -> tuple[Any, Levels]:
        """Return how many quantiles each group has, and all their levels in a row."""

    @abstractmethod
    def _name(self, quantiles: Ragged) -> Stats: ...

    def of_values(self, field: Field, values: Values) -> Stats:
        owner, ranks = self._ranks(values.counts)
        return self._interpolate(field, values.counts, values.at(owner, ranks))

    def stream(self, field: Field, sample: Sample) -> Learning[Stats]:
        counts = np.array([sample.count])
        _, ranks = self._ranks(counts)
        return self._interpolate(field, counts, (yield from narrow(sample, ranks)))

    def _ranks(self, counts: Any) -> tuple[Any, Any]:
        sizes, levels = self._levels(counts)
        owner, _ = enumerate_ragged(sizes)
        lower, upper, _ = levels.ranks(counts[owner])
        return np.tile(owner, 2), np.concatenate([lower, upper]).astype(np.int64)

    def _interpolate(self, field: Field, counts: Any, found: Any) -> Stats:
        sizes, levels = self._levels(counts)
        _, _, part = levels.ranks(np.repeat(counts, sizes))
        lower, upper = map(Point.of, np.split(found, 2))
        points = field.between(lower, upper, part, levels.denominator)
        return {"count": counts, **self._name(Ragged.of_sizes(points, sizes))}


@dataclass(frozen=True)
class Quantiles(_Quantiles):
    """A few quantiles, each under its own name."""

    levels: tuple[tuple[str, float], ...]

    @property
    def layout(self) -> dict[str, Kind]:
        return {"count": "count", **{name: "point" for name, _ in self.levels}}

    @property
    def rank_count(self) -> int:
        return 2 * len(self.levels)

    def inline(self, x: Operand) -> Stats:
        stats: Stats = {"count": x.is_usable.sum()}
        if not x.point.whole:
            for name, level in self.levels:
                found = x.usable.quantile(level, "linear").fill_null(0)
                stats[name] = Point(found)
            return stats
        column = _SortedColumn(x)
        for (name, _), fraction in zip(self.levels, self._fractions(), strict=True):
            parts = (pl.lit(n, pl.Int128) for n in fraction.as_integer_ratio())
            point = column.quantiles(Levels(*parts))
            stats[name] = Point(point.base.first(), point.rest.first(), whole=True)
        return stats

    def _fractions(self) -> list[Fraction]:
        return [Fraction(repr(level)).limit_denominator(10**17) for _, level in self.levels]

    def _levels(self, counts: Any) -> tuple[Any, Levels]:
        ratios = as_unbounded([level.as_integer_ratio() for level in self._fractions()])
        return np.full(len(counts), len(ratios)), Levels(*np.tile(ratios.T, len(counts)))

    def _name(self, quantiles: Ragged) -> Stats:
        step = len(self.levels)
        return {name: quantiles.points[i::step] for i, (name, _) in enumerate(self.levels)}


@dataclass(frozen=True)
class QuantileEdges(_Quantiles):
    """The extremes, and the inner edges of `bins` bins of equal count."""

    bins: int

    @property
    def layout(self) -> dict[str, Kind]:
        return {"count": "count", "min": "point", "max": "point", "edges": "points"}

    @property
    def rank_count(self) -> int:
        return 2 * (self.bins + 1)

    def sizes(self, stats: Stats) -> Any:
        return np.full(len(stats["count"]), self.bins - 1)

    def inline(self, x: Operand) -> Stats:
        column = _SortedColumn(x)
        steps = pl.int_range(1, self.bins)
        edges = column.quantiles(Levels(steps, pl.lit(self.bins)))
        return {**Extent().inline(x), "edges": InlineLadder(edges, self.bins - 1)}

    def _levels(self, counts: Any) -> tuple[Any, Levels]:
        sizes = np.full(len(counts), self.bins + 1)
        return sizes, Levels(enumerate_ragged(sizes)[1], self.bins)

    def _name(self, quantiles: Ragged) -> Stats:
        _, step = enumerate_ragged(quantiles.sizes)
        inner = quantiles.points[(step > 0) & (step < self.bins)]
        return {
            "min": quantiles.points[step == 0],
            "max": quantiles.points[step == self.bins],
            "edges": Ragged.of_sizes(inner, quantiles.sizes - 2),
        }


@dataclass(frozen=True)
class Knots(_Quantiles):
    """Evenly spaced quantiles from minimum to maximum: `most`, or one for each value."""

    most: int

    @property
    def layout(self) -> dict[str, Kind]:
        return {"count": "count", "knots": "points"}

    @property
    def rank_count(self) -> int:
        return 2 * self.most

    def sizes(self, stats: Stats) -> Any:
        return stats["count"].clip(2, self.most)

    def inline(self, x: Operand) -> Stats:
        column = _SortedColumn(x)
        size = self.sizes({"count": column.count})
        steps = pl.int_range(size)
        knots = column.quantiles(Levels(steps, size - 1))
        return {"count": column.count, "knots": InlineLadder(knots, size).shared(x)}

    def _levels(self, counts: Any) -> tuple[Any, Levels]:
        sizes = self.sizes({"count": counts})
        owner, step = enumerate_ragged(sizes)
        return sizes, Levels(step, sizes[owner] - 1)

    def _name(self, quantiles: Ragged) -> Stats:
        return {"knots": quantiles}
