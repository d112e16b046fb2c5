"""Least squares on co-moments: the data is read once, and every fit is algebra.

A missing feature counts as the mean of its training rows. That adds no information,
and keeps the rest of the row, so scattered gaps cannot shrink the data to a sliver.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polars_scale._core.arrays import Floats
from polars_scale._core.limits import MAX_PRODUCTS
from polars_scale._scan.tasks import ask
from polars_scale._select.problem import Problem, are_classes
from polars_scale._statistics.comoments import CoMoments, Products

COLLINEAR = 1e-10
"""A column that others explain but for this share of its variance adds nothing."""


def _means(moments: CoMoments) -> Floats:
    sums, counts = (table.diagonal(axis1=1, axis2=2) for table in (moments.sums, moments.counts))
    return sums / counts.clip(1)


def _summed(moments: CoMoments) -> CoMoments:
    products, sums, counts = (
        t.sum(axis=0)[None] for t in (moments.products, moments.sums, moments.counts)
    )
    return replace(moments, products=products, sums=sums, counts=counts)


def centred_products(moments: CoMoments, names: Sequence[str]) -> Floats:
    """Return the sums of products about the means, over all folds."""
    total = _summed(moments)
    squares, sums = total.products[0].diagonal(), total.sums[0].diagonal()
    for name, square, distance in zip(names, squares, sums, strict=False):
        if not np.isfinite(square) or (distance != 0 and square < 1e-300):
            raise ValueError(
                f"column {name!r} has a spread outside 1e-150 to 1e150; scale it first"
            )
    products = total.shifted(-_means(total)).products[0]
    # What is left of a column that is constant on these rows is rounding.
    varies = products.diagonal() > squares * 1e-13
    return products * np.outer(varies, varies)


class LeastSquares:
    """Sums of products, scaled so that each feature's and the target's squares sum to 1.

    The first `width` rows and columns are features, and the rest the target or its classes.
    """

    def __init__(self, problem: Problem, folds: int = 1, seed: int = 0) -> None:
        self.width = width = len(problem.features)
        # With an executor, the sums of several parts wait here to be merged.
        most = MAX_PRODUCTS if problem.reader.parts.executor is None else MAX_PRODUCTS // 6
        aggregator = Products(width + 1, problem.target_kind, folds, seed, most)
        moments = problem.reader.run(ask(aggregator, [*problem.features, problem.target]))
        self.rows = int(moments.counts[:, -1, -1].sum())
        if aggregator.target == "integers" and not are_classes(
            len(moments.classes or ()), self.rows
        ):
            moments = moments.as_quantity()
        products = centred_products(moments, [*problem.names, problem.target.name])
        squares = products.diagonal().copy()
        self.target_squares = squares[width:] = squares[width:].sum()
        problem.require_variety(self.target_squares > 0)
        if self.rows < folds:
            raise ValueError(
                f"`cv` must be at most the {self.rows} rows with a target, got {folds}"
            )
        self.is_constant = squares[:width] <= 0
        units = np.divide(1, np.sqrt(squares.clip(0)), np.zeros(len(squares)), where=squares > 0)
        self._scale = np.outer(units, units)
        self._moments = moments
        self.products = products * self._scale

    def folds(self) -> tuple[Floats, Floats]:
        """Return each fold's training and held-out products, both about its training means."""
        held, total = self._moments, _summed(self._moments)
        training = replace(
            held,
            products=total.products - held.products,
            sums=total.sums - held.sums,
            counts=total.counts - held.counts,
        )
        shift = -_means(training)
        training, held = training.shifted(shift), held.shifted(shift)
        return training.products * self._scale, held.products * self._scale

    def independent(self) -> list[int]:
        """Return a largest set without collinear features, preferring those that explain most."""
        width, chosen = self.width, list[int]()
        if np.linalg.eigvalsh(self.products[:width, :width])[0] > COLLINEAR:
            return list(range(width))
        # A Cholesky factor with pivoting. What it leaves of each feature is kept up to date.
        factor = np.empty((width, len(self.products)))
        left = self.products.diagonal()[:width].copy()
        with_target = self.products[:width, width:].copy()
        while (usable := left > COLLINEAR).any():
            gains = np.vecdot(with_target, with_target) / left.clip(COLLINEAR)
            best, done = first_best(np.where(usable, gains, -np.inf)), factor[: len(chosen)]
            row = (self.products[best] - done[:, best] @ done) / np.sqrt(left[best])
            factor[len(chosen)] = row
            chosen.append(best)
            left -= row[:width] ** 2
            with_target -= np.outer(row[:width], row[width:])
        return sorted(chosen)

    def why_redundant(self, feature: int) -> str:
        return "constant" if self.is_constant[feature] else "a combination of other features"


def first_best(scores: Floats) -> int:
    """Return the first of the greatest scores, taking those within rounding as tied."""
    return int(np.argmax(scores >= scores.max() - 1e-12))


def last_best(scores: Floats) -> int:
    return len(scores) - 1 - first_best(scores[::-1])
