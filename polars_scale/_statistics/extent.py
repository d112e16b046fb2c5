"""The least and greatest usable values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.column import Field, Operand
from polars_scale._core.point import Point
from polars_scale._stats.aggregate import AggregateProbe, Block, redo
from polars_scale._stats.base import Kind, Learning, Mergeable, Source, Stats, numpy_dtype


def loose_extremes(x: Operand) -> tuple[pl.Expr, pl.Expr]:
    """Return the inline minimum and maximum, which mean nothing if no value is usable."""
    # Extremes only compare, so a short dtype is widened after them.
    is_short = dtypes.is_short(x.dtype)
    low = high = x.raw if is_short else x.point.base
    if x.dtype.is_float():
        # Each skips NaN by itself and has one infinity to leave out: half the work of a mask.
        low, high = pl.when(low > -math.inf).then(low), pl.when(high < math.inf).then(high)
    low, high = low.min(), high.max()
    return (low.cast(pl.Float64), high.cast(pl.Float64)) if is_short else (low, high)


def inline_range(low: pl.Expr, high: pl.Expr, *, whole: bool = False) -> pl.Expr:
    """Return the distance between loose extremes."""
    # `max_horizontal` skips null and NaN, so no usable value gives 0.
    return pl.max_horizontal(
        Point(high, whole=whole) - Point(low, 0.0, whole, is_minimum=True), 0.0
    )


class ExtentProbe(AggregateProbe):
    takes_short = True

    @classmethod
    def summarise_block(cls, block: Block) -> Stats:
        def extent(of: Block) -> Stats:
            return of.aggregate(min=of.values.min(), max=of.values.max())

        found = extent(block)
        dirty = ~(np.isfinite(found["min"]) & np.isfinite(found["max"])).all(axis=1)
        if dirty.any():
            redo(found, dirty, extent(block.only(dirty).finite()))
        wide = numpy_dtype(block.dtype)
        return {
            "known": found["count"] > 0,
            "min": Point.of(found["min"].astype(wide)),
            "max": Point.of(found["max"].astype(wide)),
        }

    def merge(self, first: Stats, second: Stats) -> Stats:
        def extreme(name: str, pick: np.ufunc) -> Point:
            a = np.where(first["known"], first[name].base, second[name].base)
            b = np.where(second["known"], second[name].base, a)
            return Point(pick(a, b), whole=first[name].whole)

        return {
            "known": first["known"] | second["known"],
            "min": extreme("min", np.minimum),
            "max": extreme("max", np.maximum),
        }


@dataclass(frozen=True)
class Extent(Mergeable):
    @property
    def layout(self) -> dict[str, Kind]:
        return {"known": "flag", "min": "point", "max": "point"}

    def inline(self, x: Operand) -> Stats:
        (low, high), whole = loose_extremes(x), x.point.whole
        range_ = inline_range(low, high, whole=whole)
        if x.dtype.is_float():
            # With no usable value, each is null, NaN or the other's infinity.
            low = pl.min_horizontal(low, math.inf).replace(math.inf, 0.0)
            high = pl.max_horizontal(high, -math.inf).replace(-math.inf, 0.0)
        else:
            low, high = low.fill_null(0), high.fill_null(0)
        return {
            "min": Point(low, 0.0, whole, is_minimum=True),
            "max": Point(high, whole=whole),
            "range": range_,
        }

    def view(self, stats: Stats) -> Stats:
        with np.errstate(over="ignore"):
            return {"min": stats["min"], "max": stats["max"], "range": stats["max"] - stats["min"]}

    def learn(self, field: Field, source: Source) -> Learning[Stats]:
        stats: Stats = yield ExtentProbe()
        return stats

    def known(self, stats: Stats) -> Any:
        return stats["known"]

    def combine(self, field: Field, old: Stats, new: Stats) -> Stats:
        return ExtentProbe().merge(old, new)
