"""Runs of neighbouring values, with the sums of a target over each."""

from typing import NamedTuple

import numpy as np

from polars_scale._core.arrays import Array, Flags, Floats, Integers, enumerate_ragged

_SIGN = np.uint64(2**63)


class Cells(NamedTuple):
    """Runs of values in order, none empty. A sorted row is a run of one value."""

    low: Array
    high: Array
    weights: Floats
    sums: Floats
    squares: Floats

    def gathered(self, starts: Array) -> Cells:
        """Join the cells that lie between each of these ascending values and the next."""
        firsts = np.unique(self.low.searchsorted(starts))
        return self.joined(firsts[firsts < len(self.low)])

    def joined(self, firsts: Integers) -> Cells:
        """Join the cells from each of these places up to the next."""
        lasts = np.append(firsts, len(self.low))[1:] - 1
        totals = (np.add.reduceat(each, firsts) for each in self[2:])
        return Cells(self.low[firsts], self.high[lasts], *totals)

    @property
    def can_split(self) -> Flags:
        return self.low < self.high

    @property
    def inner_errors(self) -> Floats:
        """The squared error of each cell about its own mean."""
        return (self.squares - self.sums**2 / self.weights).clip(0)

    @property
    def errors(self) -> Floats:
        """The squared error of each cell about the mean of all."""
        offsets = self.sums / self.weights - self.sums.sum() / self.weights.sum()
        return self.inner_errors + self.weights * offsets**2


def cuts(lows: Array, highs: Array, pieces: Integers) -> Array:
    """Return values that cut each range into so many pieces.

    They are evenly spaced among the values that the dtype can hold. Floats of any size
    then come apart in a few rounds, however far away an outlier is.
    """
    low, high = _places(lows), _places(highs)
    owner, step = enumerate_ragged(pieces)
    parts, passed = pieces.astype(np.uint64)[owner], step.astype(np.uint64) + np.uint64(1)
    whole, rest = np.divmod((high - low)[owner], parts)
    return _values(low[owner] + whole * passed + rest * passed // parts, lows.dtype)


def _places(values: Array) -> Array:
    """Number the values of a 64-bit dtype in order."""
    # Adding 0 turns -0.0 into 0.0, which it equals.
    bits = (values + 0).view(np.uint64)
    if values.dtype.kind == "f":
        return np.where(bits >= _SIGN, ~bits, bits | _SIGN)
    return bits ^ _SIGN if values.dtype.kind == "i" else bits


def _values(places: Array, dtype: np.dtype[np.generic]) -> Array:
    if dtype.kind == "f":
        return np.where(places >= _SIGN, places ^ _SIGN, ~places).view(dtype)
    return (places ^ _SIGN if dtype.kind == "i" else places).view(dtype)
