"""Whether a difference is more than chance, and large enough to matter.

Each test compares the mean of a score between 0 and 1, such as "is above the training median".
Bounded scores have Chernoff's and Bernstein's bounds whatever the distribution, so heavy tails
and ties need no allowance of their own.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from polars_scale._core.arrays import Floats

ENOUGH = math.log(1e6)
"""The evidence that chance gives about once in a million times."""
LEAST_GAP = 0.002
"""A share that grows by less than this does not matter, whatever its odds do."""


class Samples(NamedTuple):
    """How many independent rows stand behind the training figure, and behind the new one."""

    trained: float
    new: float

    def evidence(self, expected: float, found: float) -> float:
        """Return minus the log of the chance of so large a gap between two means."""
        pooled = (self.trained * expected + self.new * found) / (self.trained + self.new)
        return self.trained * _divergence(expected, pooled) + self.new * _divergence(found, pooled)

    def evidence_of_shift(self, gap: float, variance: float) -> float:
        """Do the same from the variance of all the rows, which is sharper if that is small."""
        gap *= max(self) / sum(self)
        return min(self) * gap**2 / (2 * variance + 2 * gap / 3) if gap > 0 else 0.0

    def exceeds(self, most: float, found: float, least_gap: float = LEAST_GAP) -> bool:
        """Tell whether a share is surely and materially above what training allows."""
        gap = found - most
        is_large = (gap >= 0.02 and odds_grew(most, found, 2)) or (
            gap >= least_gap and odds_grew(most, found, 10)
        )
        return is_large and self.evidence(most, found) > ENOUGH


def odds_grew(before: float, after: float, factor: float) -> bool:
    return after * (1 - before) >= factor * before * (1 - after)


def _divergence(share: float, pooled: float) -> float:
    share, pooled = min(max(share, 0.0), 1.0), min(max(pooled, 1e-15), 1 - 1e-15)
    return float(rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))


def stability_index(expected: Floats, found: Floats) -> float:
    """Return the PSI of two lists of shares, with the customary floor for an empty one."""
    expected, found = expected.clip(1e-4), found.clip(1e-4)
    return float(((found - expected) * np.log(found / expected)).sum())


def chance_of_reaching_one(greatest: Floats, samples: Samples) -> float:
    """Return how likely training is to hold a value of 1, given the greatest new values.

    Those above the least of them are taken to follow a generalised Pareto tail. The chance is
    averaged over its scale and shape, from exponential to far heavier than Cauchy's.
    """
    start = greatest.min()
    excess = greatest[greatest > start] - start
    if not len(excess):
        # So many ties at the top are a cap, as on a rating. A rare next level would lie close.
        return float(not 0 < start < 1 / 3)
    if len(excess) < 20:
        return 1.0
    shape = np.linspace(0.01, 3, 60)[:, None]
    scale = np.median(excess) * np.geomspace(0.05, 20, 60)
    logs = np.log1p((shape / scale)[..., None] * excess).sum(axis=-1)
    likelihood = -len(excess) * np.log(scale) - (1 + 1 / shape) * logs
    weight = np.exp(likelihood - likelihood.max())
    beyond = (1 + shape * (1 - start) / scale) ** (-1 / shape)
    expected = beyond * len(excess) * samples.trained / samples.new
    return float((weight * expected.clip(max=1)).sum() / weight.sum())
