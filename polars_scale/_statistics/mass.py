"""The sum of weights and of their squares, in a form that neither overflows nor cancels."""

from typing import NamedTuple

import numpy as np

from polars_scale._core.arrays import Floats, Integers


class Mass(NamedTuple):
    """The weights of each of several sets of rows. A set without rows has only zeros."""

    heaviest: Floats
    others: Floats
    """The sum of all weights but the heaviest, in units of that one."""
    squares: Floats
    """The sum of the squares of those."""

    @classmethod
    def of_each(cls, weights: Floats) -> Mass:
        """Take each row as a set of its own."""
        return cls(weights, *np.zeros((2, len(weights))))

    @classmethod
    def of_all(cls, weights: Floats) -> tuple[Mass, Floats]:
        """Take the rows as one set. Also return their weights in units of the heaviest."""
        if not len(weights):
            return cls(*np.zeros((3, 1))), weights
        top = weights.argmax()
        scaled = weights / weights[top]
        scaled[top] = 0
        squares = np.einsum("i,i", scaled, scaled)[None]
        mass = cls(weights[[top]], scaled.sum(keepdims=True), squares)
        scaled[top] = 1
        return mass, scaled

    @classmethod
    def joined(cls, masses: list[Mass]) -> Mass:
        return cls(*map(np.concatenate, zip(*masses, strict=True)))

    def pooled(self, entry: Integers, entries: int) -> tuple[Mass, Floats]:
        """Unite the sets of each entry. Also return each set's sum, in its entry's new unit."""
        heaviest = np.zeros(entries)
        np.maximum.at(heaviest, entry, self.heaviest)
        ratio = self.heaviest / np.where(heaviest > 0, heaviest, 1)[entry]
        is_top = ratio == 1
        lighter, ties = ratio * ~is_top, (np.bincount(entry, is_top, entries) - 1).clip(0)
        others = _sums(entry, ratio * self.others + lighter, entries) + ties
        squares = _sums(entry, ratio * (ratio * self.squares + lighter), entries) + ties
        return Mass(heaviest, others, squares), ratio * (1 + self.others)


def split(values: Floats) -> tuple[Floats, Floats]:
    """Split weights into coarse parts, which add up exactly, and the small rest.

    Summed one by one, a million weights of 1/3 would lose five digits.
    """
    coarse = np.round(values * 2.0**20) * 2.0**-20
    return coarse, values - coarse


def _sums(entry: Integers, values: Floats, entries: int) -> Floats:
    coarse, fine = (np.bincount(entry, part, entries).astype(float) for part in split(values))
    return coarse + fine
