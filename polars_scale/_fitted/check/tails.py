"""Telling values that have shrunk toward 0, where the statistics hold little but their reach.

Such values pass no limit. What gives them away is that training went much further than their
own tail makes likely.
"""

import math

import numpy as np

from polars_scale._core.arrays import Floats, Integers
from polars_scale._fitted.check.evidence import Samples, chance_of_reaching_one
from polars_scale._fitted.check.reference import Numbers
from polars_scale._fitted.check.watch import percent

_KEPT = 500
# A file without counts is taken to be of many rows, whose extremes lie far out.
_ASSUMED_COUNT = 100_000


class Tails:
    """Keeps the greatest new values, as shares of how far training went on each side of 0."""

    def __init__(self, known: Numbers, counts: Floats) -> None:
        self._ends: list[Floats] = []
        self._is_unsigned = known.extremes is None
        self._start = 0.0
        """Where training lay on one side of 0, its near end as a share of its far one."""
        self._bulk = math.inf
        """How many values at the farthest end would give training's sum of squares."""
        usual = counts.argmax()
        if known.extremes and not any(at[usual] for _, at in known.inner):
            low, high = known.extremes
            self._ends = [end for end, side in ((high, 1), (low, -1)) if end[usual] * side > 0]
            if len(self._ends) == 1:
                near, far = sorted([abs(low[usual]), abs(high[usual])])
                self._start = near / far
            if known.moments:
                share = np.hypot(*known.moments) / np.maximum(-low, high)
                self._bulk = counts[usual] * share[usual] ** 2
        elif known.moments:
            self._ends = [np.hypot(*known.moments)]
        self._greatest = [np.zeros(0) for _ in self._ends]

    def add(self, x: Floats, group: Integers | int) -> None:
        for i, end in enumerate(self._ends):
            shares = (abs(x) if self._is_unsigned else x) / end[group]
            floor = self._greatest[i][0] if len(self._greatest[i]) == _KEPT else -math.inf
            both = np.append(self._greatest[i], shares[(shares > floor) & (shares < math.inf)])
            self._greatest[i] = np.sort(both)[-_KEPT:]

    def sentence(self, count: float, trained: float | None) -> str | None:
        """Judge so many new values, each against a group of `trained` rows."""
        # A few rows easily miss a rare kind of value that training had, which no tail foretells.
        if count < max(500, min((trained or math.inf) / 5, 1_000)):
            return None
        if not self._ends or not all(map(len, self._greatest)):
            return None
        samples = Samples(trained or _ASSUMED_COUNT, count)
        # The moments show whether the reach was that of one or two outliers alone.
        if self._bulk * math.log1p(count / samples.trained) < 3:
            return None
        reach = max(greatest[-1] for greatest in self._greatest)
        # Values that had shrunk would have passed a minimum that is well clear of 0.
        if reach > 0.5 or self._start > 0.02 * reach:
            return None
        kept = int(min(max(count // 10, 50), _KEPT))
        chances = [chance_of_reaching_one(greatest[-kept:], samples) for greatest in self._greatest]
        if math.prod(chances) > 1e-5:
            return None
        return f"reaches {percent(max(reach, 0))} as far from 0 as it did in training"
