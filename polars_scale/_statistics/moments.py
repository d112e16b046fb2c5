"""The count, mean and standard deviation of the usable values."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core.column import Field, Operand
from polars_scale._core.limits import MAX_RANGE
from polars_scale._core.numbers import replace_zero
from polars_scale._core.point import Point, to_integers
from polars_scale._stats.aggregate import AggregateProbe, Block, redo
from polars_scale._stats.base import Kind, Learning, Mergeable, Source, Stats, numpy_dtype
from polars_scale._stats.extent import inline_range, loose_extremes

# Squares of distances outside this range lose digits, or overflow when summed.
_LEAST_SQUARABLE, _MOST_SQUARABLE = 5e-151, 1e154
# A plain mean loses three digits of the spread when it is this many spreads from 0.
_FAR = 1e3


def _above_minimum(integers: pl.Expr) -> pl.Expr:
    return Point(integers, whole=True) - Point(integers.min(), whole=True, is_minimum=True)


def _plain(block: Block) -> Stats:
    values = block.values
    return block.aggregate(mean=values.mean(), deviation=values.std(ddof=0))


def _pivoted(block: Block) -> Stats:
    """Take moments about the minimum, in units of the range: right at any magnitude."""
    values = block.values
    if block.dtype.is_float():
        unit = (values.max() - values.min()).clip(lower_bound=1e-300)
        shifted = (values - values.min()) / unit
        mean, deviation = shifted.mean() * unit, shifted.std(ddof=0) * unit
    else:
        mean, deviation = _above_minimum(values).mean(), _above_minimum(values).std(ddof=0)
    return block.aggregate(min=values.min(), mean=mean, deviation=deviation)


def _has_lost_digits(found: Stats) -> Any:
    size, deviation = np.abs(found["mean"]), found["deviation"]
    exact = (found["count"] == 0) | ((found["count"] == 1) & (size < 2**52))
    sound = (size / _FAR <= deviation) & (deviation > _LEAST_SQUARABLE) & (deviation < np.inf)
    return ~(exact | sound).all(axis=1)


class MomentsProbe(AggregateProbe):
    @classmethod
    def summarise_block(cls, block: Block) -> Stats:
        # Most columns are clean and well scaled, so only the others pay for more.
        found = _plain(block)
        dirty = ~np.isfinite(found["mean"]).all(axis=1)
        if dirty.any():
            redo(found, dirty, _plain(block.only(dirty).finite()))
        found["min"] = np.zeros(found["mean"].shape, numpy_dtype(block.dtype))
        inexact = _has_lost_digits(found)
        if inexact.any():
            redo(found, inexact, _pivoted(block.only(inexact).finite()))
        return {
            "count": found["count"].astype(np.int64),
            "mean": Point.of(found["min"]) + found["mean"],
            "deviation": found["deviation"],
        }

    def merge(self, first: Stats, second: Stats) -> Stats:
        count = first["count"] + second["count"]
        share = first["count"] / np.maximum(count, 1)
        other_share = second["count"] / np.maximum(count, 1)
        a, b, has_first = first["mean"], second["mean"], first["count"] > 0
        start = Point(
            np.where(has_first, a.base, b.base), np.where(has_first, a.rest, b.rest), a.whole
        )
        with np.errstate(over="ignore", invalid="ignore"):  # `_finish` refuses the result
            start = _rebased(start)
            gap = np.where(second["count"] > 0, b - start, 0.0)
            within = np.hypot(
                first["deviation"] * np.sqrt(share), second["deviation"] * np.sqrt(other_share)
            )
            deviation = np.hypot(within, gap * np.sqrt(share * other_share))
            return {"count": count, "mean": start + gap * other_share, "deviation": deviation}


def _rebased(mean: Point) -> Point:
    """Move as much of a mean into its base as will fit, so that the rest has digits to spare."""
    if mean.whole:
        steps = np.round(mean.rest)
        return Point(mean.base + to_integers(steps), mean.rest - steps, whole=True)
    base = mean.base + mean.rest
    return Point(base, (mean.base - base) + mean.rest)


def _finish(field: Field, stats: Stats) -> Stats:
    deviation = stats["deviation"]
    problem = f"has a spread over {MAX_RANGE:g}; divide it by a constant first"
    field.checked(deviation, bad=~(deviation <= MAX_RANGE), problem=problem)
    mean = _rebased(stats["mean"])
    # A rest too small to matter would only cost every row another subtraction.
    matters = np.abs(mean.rest) > deviation * 1e-14
    return {**stats, "mean": Point(mean.base, np.where(matters, mean.rest, 0.0), mean.whole)}


@dataclass(frozen=True)
class Moments(Mergeable):
    """Keeps `deviation`, with `ddof=0` so that it merges, and shows `std`.

    Both are exactly 0 on a constant. Inline, a constant's `std` may be any number, as
    every distance from its mean is 0.
    """

    ddof: int = 1

    @property
    def layout(self) -> dict[str, Kind]:
        return {"count": "count", "mean": "point", "deviation": "number"}

    def inline(self, x: Operand) -> Stats:
        values = x.usable
        if x.point.whole:
            shifted = _above_minimum(values)
            mean = Point(values.min(), shifted.mean(), whole=True, is_minimum=True)
            std = shifted.std(self.ddof).fill_null(0)
            return {"count": values.count(), "mean": mean, "std": std}
        # A sum rounds, so a constant's mean needs clipping to come out exact.
        extremes = loose_extremes(x)
        centre = values.mean().clip(*extremes)
        if x.dtype.is_float():
            fits = replace_zero(inline_range(*extremes), 1.0).is_between(
                _LEAST_SQUARABLE, _MOST_SQUARABLE / x.raw.len().sqrt()
            )
            problem = (
                "has a range outside 1e-150 to 1e150, where squares overflow; "
                "use ps.fit_transform, or multiply it by a constant first"
            )
            centre = x.field.checked(centre, bad=~fits, problem=problem)
            # The same mask in other words, as a lazy query would buffer a column to share it.
            values = pl.when(x.value.abs() <= sys.float_info.max).then(x.value)
        # This skips null and NaN. Only a huge constant passes the check above and overflows.
        std = pl.max_horizontal(values.std(self.ddof), 0.0).clip(upper_bound=MAX_RANGE)
        return {"count": values.count(), "mean": Point(centre.fill_null(0.0)), "std": std}

    def view(self, stats: Stats) -> Stats:
        count = stats["count"]
        widening = np.sqrt(count / np.maximum(count - self.ddof, 1)) * (count > self.ddof)
        # Two square roots spoil the last bits. Without those, the std of 1, 2, 3 is exactly 1.
        digits, exponent = np.frexp(stats["deviation"] * widening)
        std = np.ldexp(np.round(digits * 2**50), exponent - 50)
        return {"count": count, "mean": stats["mean"], "std": std}

    def learn(self, field: Field, source: Source) -> Learning[Stats]:
        return _finish(field, (yield MomentsProbe()))

    def combine(self, field: Field, old: Stats, new: Stats) -> Stats:
        return _finish(field, MomentsProbe().merge(old, new))
