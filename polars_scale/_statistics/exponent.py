"""The maximum-likelihood exponent of a Box-Cox or Yeo-Johnson transform."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polars_scale._core import dtypes
from polars_scale._core.arrays import Flags, Floats
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Node, known
from polars_scale._formula.operand import Field
from polars_scale._formula.records import Record
from polars_scale._statistics.base import Count, check_ascending
from polars_scale._statistics.histogram import Histogram, HistogramStatistic

NEAR_ZERO = 1e-30
"""Stands in for an exponent of 0, where the power's limit is the logarithm."""

# The logarithm of a power stays within this, on either side of 0, to be a normal Float64.
_LARGEST_LOG = 708.0
# How much the inverse may magnify an output's rounding, as a share of the range. This keeps
# its error under 1e-6 of the range in Float64, and under 1e-3 in Float32.
_MOST_GAIN, _MOST_NARROW_GAIN = 1e-6 / (4 * 2.0**-52), 1e-3 / (2 * 2.0**-24)


@dataclass(eq=False)
class PowerFit(Record):
    count: Count
    min: ExactValue
    max: ExactValue
    lmbda: Node


@dataclass(frozen=True)
class Exponent(HistogramStatistic[PowerFit]):
    """The most likely power that stays finite and invertible on the training values.

    `shift` is 0 for Box-Cox, and 1 for Yeo-Johnson.
    """

    shift: int

    @property
    def record(self) -> type[PowerFit]:
        return PowerFit

    def validate(self, stats: PowerFit) -> None:
        check_ascending(min=stats.min, max=stats.max)

    def solve(
        self,
        field: Field,
        histograms: list[Histogram],
        count: Count,
        low: ExactValue,
        high: ExactValue,
    ) -> PowerFit:
        lmbda = np.ones(len(histograms))
        has_cells = np.array([len(histogram.means) > 1 for histogram in histograms])
        varied = np.flatnonzero(has_cells & (field.span(low, high).real.array > 0))
        if len(varied):
            logs, weights, mirrored = zip(*(self._logs(histograms[i]) for i in varied), strict=True)
            likelihood = _Likelihood(logs, weights)
            most_gain = _MOST_NARROW_GAIN if dtypes.is_narrow_float(field.dtype) else _MOST_GAIN
            found = _invertible(_maximise(likelihood), likelihood.least, likelihood.most, most_gain)
            lmbda[varied] = np.where(mirrored, 2 - found, found)
        for end in (low.value.array, high.value.array):
            lmbda = self._representable(lmbda, end)
        return PowerFit(count, low, high, known(lmbda))

    @np.errstate(divide="ignore", over="ignore")
    def _representable(self, lmbda: Floats, end: Floats) -> Floats:
        """Move each power toward 1 until the plain power of an extreme is within Float64."""
        log_size = np.log1p(np.abs(end)) if self.shift else np.log(np.where(end > 0, end, 1.0))
        reach, centre = np.maximum(_LARGEST_LOG / np.abs(log_size), 1), np.where(end < 0, 2.0, 0.0)
        return lmbda.clip(centre - reach, centre + reach)

    def _logs(self, histogram: Histogram) -> tuple[Floats, Floats, bool]:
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

    def __init__(self, logs: tuple[Floats, ...], weights: tuple[Floats, ...]) -> None:
        self._sizes = np.array([len(group) for group in logs])
        self._heads = np.cumsum(self._sizes) - self._sizes
        signed, self._weights = np.concatenate(logs), np.concatenate(weights)
        self._weights /= self._spread(np.add.reduceat(self._weights, self._heads))
        self._negative, self._signed = signed < 0, signed
        self._mean = self._average(signed)
        self.least = np.minimum.reduceat(signed, self._heads)
        self.most = np.maximum.reduceat(signed, self._heads)
        self.span = self.most - self.least

    def __call__(self, lmbda: Floats) -> Floats:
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

    def _spread(self, per_group: Floats) -> Floats:
        return np.repeat(per_group, self._sizes)

    def _average(self, values: Floats) -> Floats:
        return np.add.reduceat(self._weights * values, self._heads)


def _maximise(likelihood: _Likelihood) -> Floats:
    """Find the peak of each group's concave likelihood, where its slope is zero."""
    # In these units the slope is of order 1, whatever the scale of the values.
    unit = 1 / likelihood.span.clip(1e-280)

    def slope(at: Floats) -> Floats:
        step = 2e-5 * np.maximum(1, np.abs(at))
        return (likelihood((at + step) * unit) - likelihood((at - step) * unit)) / step

    return _falling_root(slope, len(unit)) * unit


@np.errstate(divide="ignore")
def _invertible(lmbda: Floats, least: Floats, most: Floats, most_gain: float) -> Floats:
    """Move each power toward 1 until its curve is nowhere too flat to invert.

    `least` and `most` are the signed logs of the extremes, which have 0 between them.
    """

    def log_rise(exponent: Floats, size: Floats) -> Floats:
        exponent = np.where(exponent == 0, NEAR_ZERO, exponent)
        power = exponent * size
        return power.clip(0) + np.log(-np.expm1(-np.abs(power)) / np.abs(exponent))

    def log_height(at: Floats) -> Floats:
        return np.logaddexp(log_rise(at, most), log_rise(2 - at, -least))

    ones = np.ones(len(lmbda))
    allowed = np.log(most_gain) + log_height(ones)

    def is_allowed(at: Floats) -> Flags:
        return log_height(at) - np.minimum((at - 1) * least, (at - 1) * most) <= allowed

    if (is_sound := is_allowed(lmbda)).all():
        return lmbda
    near, far = ones, lmbda
    for _ in range(60):
        middle = near / 2 + far / 2
        passes = is_allowed(middle)
        near, far = np.where(passes, middle, near), np.where(passes, far, middle)
    return np.where(is_sound, lmbda, near)


def _falling_root(function: Callable[[Floats], Floats], size: int) -> Floats:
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
