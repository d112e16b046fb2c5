"""The maximum-likelihood exponent of a Box-Cox or Yeo-Johnson transform."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_scale._core.column import Operand
from polars_scale._core.point import Point
from polars_scale._stats.base import Kind, Stats
from polars_scale._stats.extent import Extent
from polars_scale._stats.histogram import Histogram, HistogramStatistic

NEAR_ZERO = 1e-30
"""Stands in for an exponent of 0, where the power's limit is the logarithm."""


@dataclass(frozen=True)
class Exponent(HistogramStatistic):
    """The extremes and `lmbda`. `shift` is 0 for Box-Cox, and 1 for Yeo-Johnson."""

    shift: int

    @property
    def layout(self) -> dict[str, Kind]:
        return {"count": "count", "min": "point", "max": "point", "lmbda": "number"}

    def inline(self, x: Operand) -> Stats:
        lmbda = self.inline_scalar(x, lambda stats: stats["lmbda"].item(), pl.Float64())
        extent = Extent().inline(x)
        return {"min": extent["min"], "max": extent["max"], "lmbda": lmbda}

    def solve(self, histograms: list[Histogram], low: Point) -> Stats:
        lmbda = np.ones(len(histograms))
        varied = [i for i, histogram in enumerate(histograms) if len(histogram.means) > 1]
        if varied:
            logs, weights, mirrored = zip(*(self._logs(histograms[i]) for i in varied), strict=True)
            found = _maximise(_Likelihood(logs, weights))
            lmbda[varied] = np.where(mirrored, 2 - found, found)
        return {"lmbda": lmbda}

    def _logs(self, histogram: Histogram) -> tuple[Any, Any, bool]:
        """Return weighted signed logs with the likelihood of the values, or of their negatives."""
        origin, weights, points = float(histogram.origin), histogram.counts, histogram.means
        if histogram.deviations.any():
            # Two points for each cell keep its variance too.
            spread = np.stack([points - histogram.deviations, points + histogram.deviations])
            points = np.where(spread[0] * points > 0, spread, points).ravel()
            weights = np.tile(weights, 2)
        low, high = points.min(), points.max()
        if origin + low < 0 < origin + high:
            return np.sign(origin + points) * np.log1p(np.abs(origin + points)), weights, False
        # On one side of zero only ratios matter, and these keep the digits of close values.
        mirrored = bool(origin + low < 0)
        nearest = high if mirrored else low
        distances, unit = np.abs(points - nearest), abs(origin + nearest) + self.shift
        with np.errstate(over="ignore"):
            logs = np.log1p(distances / unit)
        return (
            np.where(logs < np.inf, logs, np.log(distances + unit) - np.log(unit)),
            weights,
            mirrored,
        )


class _Likelihood:
    """The profile log-likelihood of each group, per value and up to a constant."""

    def __init__(self, logs: tuple[Any, ...], weights: tuple[Any, ...]) -> None:
        self._sizes = np.array([len(group) for group in logs])
        self._heads = np.cumsum(self._sizes) - self._sizes
        signed, self._weights = np.concatenate(logs), np.concatenate(weights)
        self._weights /= self._spread(np.add.reduceat(self._weights, self._heads))
        self._negative, self._signed = signed < 0, signed
        self._mean = self._average(signed)
        self.span = np.maximum.reduceat(signed, self._heads) - np.minimum.reduceat(
            signed, self._heads
        )

    def __call__(self, lmbda: Any) -> Any:
        # For negative logs, the curve is that of `lmbda - 2` on the signed log.
        exponents = self._spread(lmbda) - 2.0 * self._negative
        exponents[exponents == 0] = NEAR_ZERO
        powers = exponents * self._signed
        # Both keep squares in range: the first for steep curves, the second for close values.
        damping = (np.maximum.reduceat(powers, self._heads) - 200).clip(0)
        spread_damping = self._spread(damping)
        curve = np.expm1(powers - spread_damping) - self._spread(np.expm1(-damping))
        curve /= exponents * self._spread(self.span)
        variance = self._average((curve - self._spread(self._average(curve))) ** 2)
        return lmbda * self._mean - damping - np.log(variance) / 2

    def _spread(self, per_group: Any) -> Any:
        return np.repeat(per_group, self._sizes)

    def _average(self, values: Any) -> Any:
        return np.add.reduceat(self._weights * values, self._heads)


def _maximise(likelihood: _Likelihood) -> Any:
    """Find the peak of each group's concave likelihood, where its slope is zero."""
    # In these units the slope is of order 1, whatever the scale of the values.
    unit = 1 / likelihood.span.clip(1e-280)

    def slope(at: Any) -> Any:
        step = 2e-5 * np.maximum(1, np.abs(at))
        return (likelihood((at + step) * unit) - likelihood((at - step) * unit)) / step

    return _falling_root(slope, len(unit)) * unit


def _falling_root(function: Callable[[Any], Any], size: int) -> Any:
    """Bracket the roots of many falling functions at once, then close in (Illinois method).

    Each stops on its own, so that a group's result does not depend on the others.
    """
    old = np.zeros(size)
    at_old = function(old)
    new = np.where(at_old > 0, 1.0, -1.0)
    at_new = function(new)
    for _ in range(30):
        short = at_old * at_new > 0
        if not short.any():
            break
        old, at_old = np.where(short, new, old), np.where(short, at_new, at_old)
        new = np.where(short, new * 4, new)
        at_new = function(new)
    active = at_old * at_new < 0
    new = np.where(at_old == 0, old, new)
    for _ in range(100):
        if not active.any():
            break
        move = np.divide(at_new * (old - new), at_new - at_old, np.zeros(size), where=active)
        at_trial = function(new + move)
        crossed = at_trial * at_new < 0
        old, at_old = np.where(crossed, new, old), np.where(crossed, at_new, at_old / 2)
        new, at_new = new + move, at_trial
        active &= np.abs(move) > 1e-9 * np.maximum(1, np.abs(new))
    return new
