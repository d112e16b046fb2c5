"""Least-squares fits from which features are taken out, each at the cost of a rank-one update."""

import numpy as np

from polars_scale._core.arrays import Floats
from polars_scale._select.least_squares import COLLINEAR, LeastSquares, last_best
from polars_scale._select.selection import Verdict

# A running sum that falls to this share of its peak has lost digits, and is computed afresh.
_CANCELLED = 1e-4


class Shrinking:
    """The coefficients of one fit for each of a stack of product matrices.

    A feature's place is its index in `features`. The last one moves to a place that is freed.
    """

    def __init__(self, model: LeastSquares, products: Floats) -> None:
        self.features = model.independent()
        left_out = sorted(set(range(model.width)) - set(self.features))
        self.redundant = [Verdict(i, None, model.why_redundant(i)) for i in left_out]
        among, with_target = self._split(products, model.width)
        # A feature can be constant or collinear in one fold alone.
        among += np.eye(len(self.features)) * COLLINEAR / 100
        self.inverse: Floats = np.linalg.inv(among).astype(np.float64, copy=False)
        self.coefficients = self.inverse @ with_target

    @property
    def sizes(self) -> Floats:
        return np.linalg.norm(self.coefficients[0], axis=1)

    def weakest(self, scores: Floats) -> int:
        """Return the place of the least score. On a tie, that of the later column."""
        order = np.argsort(self.features)
        return int(order[last_best(-scores[order])])

    def in_column_order(self, scores: Floats) -> tuple[list[int], Floats]:
        return sorted(self.features), scores[np.argsort(self.features)]

    def remove(self, place: int) -> int:
        """Refit without the feature at `place`, and return its number."""
        pull = self._pull(place)
        self.coefficients = _without(
            self.coefficients - pull * self.coefficients[:, [place]], place
        )
        for inverse, column in zip(self.inverse, pull, strict=True):
            inverse -= column * inverse[place]
        self.inverse = _square_without(self.inverse, place)
        self.features[place], self.features[-1] = self.features[-1], self.features[place]
        return self.features.pop()

    def _pull(self, place: int) -> Floats:
        """Return how far all coefficients move when this one moves by 1 and the rest refit."""
        column = self.inverse[:, :, [place]]
        return column / column[:, [place]]

    def _split(self, products: Floats, width: int) -> tuple[Floats, Floats]:
        own = products.take(self.features, axis=1)
        return own.take(self.features, axis=2), own[:, :, width:].copy()


class CrossValidated(Shrinking):
    """One fit for each fold, and the held-out error that each feature saves.

    Without feature j, the coefficients move along column j of the inverse. The held-out error is
    a parabola along that line, whose slope and curvature are updated rather than recomputed.
    """

    def __init__(self, model: LeastSquares) -> None:
        training, held = model.folds()
        super().__init__(model, training)
        self._target_squares = held.diagonal(axis1=1, axis2=2)[:, model.width :].sum()
        self._among, self._with_target = self._split(held, model.width)
        self._residual = self._with_target - self._among @ self.coefficients
        self._slopes = self.inverse @ self._residual
        self._curvatures = np.vecdot(self.inverse @ self._among, self.inverse)[:, :, None]
        self._peaks = self._curvatures.copy()

    @property
    def error(self) -> float:
        explained = np.sum(self.coefficients * (self._with_target + self._residual))
        return float(self._target_squares - explained)

    @property
    def losses(self) -> Floats:
        """How much the held-out error grows without each feature."""
        steps = self.coefficients / self.inverse.diagonal(axis1=1, axis2=2)[:, :, None]
        return np.sum(steps * (2 * self._slopes + steps * self._curvatures), axis=(0, 2))

    def remove(self, place: int) -> int:
        pull, coefficient = self._pull(place), self.coefficients[:, [place]]
        pushed = self._among @ pull
        cross = self.inverse @ pushed
        # Row j of the inverse loses `pull[j]` times the row at `place`.
        pivot = self.inverse[:, [place], [place]][:, :, None]
        curvatures = self._curvatures - pull * pivot * (2 * cross - pull * cross[:, [place]])
        slopes = self._slopes + cross * coefficient
        self._slopes = _without(slopes - pull * slopes[:, [place]], place)
        self._curvatures = _without(curvatures, place)
        self._peaks = np.maximum(_without(self._peaks, place), self._curvatures)
        self._residual = _without(self._residual + pushed * coefficient, place)
        self._with_target = _without(self._with_target, place)
        self._among = _square_without(self._among, place)
        feature = super().remove(place)
        self._refresh()
        return feature

    def _refresh(self) -> None:
        stale = np.flatnonzero((self._curvatures < self._peaks * _CANCELLED).any(axis=(0, 2)))
        rows = self.inverse[:, stale]
        self._slopes[:, stale] = rows @ self._residual
        curvatures = np.vecdot(rows @ self._among, rows).clip(0)[:, :, None]
        self._curvatures[:, stale] = self._peaks[:, stale] = curvatures


def _without(table: Floats, place: int) -> Floats:
    """Drop a row from each fold's table, in place, by moving the last row there."""
    table[:, place] = table[:, -1]
    return table[:, :-1]


def _square_without(table: Floats, place: int) -> Floats:
    return _without(_without(table, place).swapaxes(1, 2), place).swapaxes(1, 2)
