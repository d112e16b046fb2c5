"""The shift and spread of new values, in the units of training."""

import math

import numpy as np

from polars_scale._core.arrays import Floats, Integers
from polars_scale._fitted.check.reference import Numbers

_SAMPLE = 4_096
# The spread of a smaller group is so often near 0 that it would swamp the figures.
_LEAST_GROUP = 10
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# A little beyond the quartiles, so that a tie goes to the wider pair.
_QUARTILES = (0.2499, 0.7501)


class Figures:
    """Measures new values as training was: by moments, by two quantiles, or by the range."""

    def __init__(self, known: Numbers, counts: Floats) -> None:
        self._known, self._levels = known, [0.0, 1.0]
        if known.moments:
            self._centre, self._unit = known.moments
        else:
            levels = np.array([level[counts.argmax()] for level, _ in known.quantiles])
            pair = abs(levels[:, None] - _QUARTILES).argmin(axis=0)
            low, high = (known.quantiles[i][1] for i in pair)
            self._centre, self._unit = low / 2 + high / 2, high - low
            self._levels = levels[pair].tolist()
        if len(counts) > 1:
            self._unit = np.where(counts >= _LEAST_GROUP, self._unit, np.nan)
        self._count, self._mean, self._squares = 0, 0.0, 0.0
        self._keys, self._kept = np.zeros(0, np.uint64), np.zeros(0)

    def add(self, x: Floats, group: Integers | int) -> None:
        scaled = (x - self._centre[group]) / self._unit[group]
        scaled = scaled[np.isfinite(scaled)]
        if not len(scaled):
            return
        total = self._count + len(scaled)
        if self._known.moments:
            step = scaled.mean() - self._mean
            self._squares += (scaled.var() + step * step * self._count / total) * len(scaled)
            self._mean += step * len(scaled) / total
        elif self._levels == [0, 1]:
            both = np.append(self._kept, [scaled.min(), scaled.max()])
            self._kept = np.array([both.min(), both.max()])
        else:
            # Keys from the positions give an even sample, and the same one in any batches.
            keys = np.append(self._keys, np.arange(self._count, total, dtype=np.uint64) * _GOLDEN)
            chosen = keys.argpartition(min(_SAMPLE, len(keys) - 1))[:_SAMPLE]
            self._keys, self._kept = keys[chosen], np.append(self._kept, scaled)[chosen]
        self._count = total

    def found(self) -> dict[str, float]:
        if not self._count:
            return {}
        if self._known.moments:
            return {"shift": self._mean, "spread": math.sqrt(self._squares / self._count)}
        low, high = np.quantile(self._kept, self._levels)
        return {"shift": low / 2 + high / 2, "spread": high - low}
