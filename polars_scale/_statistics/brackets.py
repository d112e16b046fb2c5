"""The exact values at a few ranks of a long array, without copying or moving it.

A sample brackets each rank, and one scan keeps the values within. The sample decides only
whether that works, never the result.
"""

import numpy as np

from polars_scale._core.arrays import Array, Integers

_SAMPLE = 131_072
# In places of the sorted sample: over four standard errors of any quantile.
_MARGIN = 800
# Each comparison then reads from cache.
_CHUNK = 262_144
# With more, partitioning a copy is as quick.
_MOST_RANKS = 6
_LEAST_VALUES = 3_000_000


def select(values: Array, ranks: Integers) -> Array | None:
    """Return the value of each rank, or None where this way does not suit."""
    if len(values) < _LEAST_VALUES or not 0 < len(ranks) <= _MOST_RANKS:
        return None
    sample = np.sort(values[:: len(values) // _SAMPLE])
    # The two ranks around one quantile fall on the same place, or on neighbours.
    places, owners = np.unique(ranks * len(sample) // len(values), return_inverse=True)
    is_apart = np.diff(places, prepend=-2) > 1
    places, owners = places[is_apart], (np.cumsum(is_apart) - 1)[owners]
    lows, highs = (sample.take(places + side, mode="clip") for side in (-_MARGIN, _MARGIN))
    kept = sample.searchsorted(highs, "right") - sample.searchsorted(lows, "left")
    if kept.sum() > len(sample) // 5:  # as with many ties
        return None
    below = np.zeros(len(places), np.int64)
    within: list[list[Array]] = [[] for _ in places]
    for start in range(0, len(values), _CHUNK):
        chunk = values[start : start + _CHUNK]
        for i, (low, high) in enumerate(zip(lows, highs, strict=True)):
            inside = chunk >= low
            below[i] += len(chunk) - np.count_nonzero(inside)
            inside &= chunk <= high
            within[i].append(chunk.compress(inside))
    candidates = [np.sort(np.concatenate(pieces)) for pieces in within]
    wanted = list(zip(owners, ranks - below[owners], strict=True))
    if not all(0 <= place < len(candidates[i]) for i, place in wanted):
        return None
    return np.array([candidates[i][place] for i, place in wanted])
