"""Choosing features with the built-in least squares."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from polars_scale._select.least_squares import COLLINEAR, LeastSquares, first_best, last_best
from polars_scale._select.selection import Verdict, by_score

Advance: TypeAlias = Callable[[int], object]


class _Shrinking:
    """Coefficients for a stack of product matrices, from which features are taken out."""

    def __init__(self, model: LeastSquares, products: Any) -> None:
        self.features = model.independent()
        left_out = sorted(set(range(model.width)) - set(self.features))
        self.redundant = [Verdict(i, None, model.why_redundant(i)) for i in left_out]
        own = products[:, self.features]
        # A feature can be constant or collinear in one fold alone.
        self.inverse = np.linalg.inv(
            own[:, :, self.features] + np.eye(len(self.features)) * COLLINEAR / 100
        )
        self.coefficients = self.inverse @ own[:, :, model.width :]

    @property
    def sizes(self) -> Any:
        return np.linalg.norm(self.coefficients[0], axis=1)

    def remove(self, place: int) -> int:
        pull = self.inverse[:, :, [place]] / self.inverse[:, [place]][:, :, [place]]
        self.coefficients = np.delete(
            self.coefficients - pull * self.coefficients[:, [place]], place, 1
        )
        self.inverse = np.delete(
            np.delete(self.inverse - pull * self.inverse[:, [place]], place, 1), place, 2
        )
        return self.features.pop(place)

    def ranked(self, scores: Any, keep: int, what: str) -> list[Verdict]:
        verdicts = by_score(scores.tolist(), keep, what)
        return [verdict._replace(feature=self.features[verdict.feature]) for verdict in verdicts]


def from_coefficients(model: LeastSquares, keep: int) -> list[Verdict]:
    fit = _Shrinking(model, model.products[None])
    return fit.ranked(fit.sizes, keep, "standardised coefficients") + fit.redundant


def recursive(model: LeastSquares, keep: int, advance: Advance) -> list[Verdict]:
    fit, dropped = _Shrinking(model, model.products[None]), []
    while len(fit.features) > keep:
        place, count = last_best(-fit.sizes), len(fit.features)
        size = float(fit.sizes[place])
        dropped.append(
            Verdict(fit.remove(place), size, f"the smallest standardised coefficient of {count}")
        )
        advance(1)
    return fit.ranked(fit.sizes, keep, "standardised coefficients") + dropped[::-1] + fit.redundant


def _chance(model: LeastSquares, error: float) -> float:
    """Return the fall in error that a feature must beat to be more than luck, as in BIC."""
    return max(error, 0) * math.log(model.rows) / model.rows + COLLINEAR


def forward(model: LeastSquares, keep: int | None, advance: Advance) -> tuple[list[Verdict], int]:
    """Return verdicts whose scores are the held-out R² that each feature adds."""
    width, (training, held) = model.width, model.folds()
    waiting, added = np.ones(width, bool), list[Verdict]()
    while True:
        # Both matrices describe what is left of each column after the features so far.
        left = training.diagonal(axis1=1, axis2=2)[:, :width, None]
        slopes = training[:, :width, width:] * (left > COLLINEAR) / left.clip(COLLINEAR)
        held_squares = held.diagonal(axis1=1, axis2=2)
        error = held_squares[:, width:].sum()
        gains = slopes * (2 * held[:, :width, width:] - slopes * held_squares[:, :width, None])
        gains, redundant = gains.sum(axis=(0, 2)), (left <= COLLINEAR).all(axis=(0, 2))
        merits = np.where(waiting, np.where(redundant, -1e200, gains), -np.inf)
        best = first_best(merits)
        stalled = keep is None and added and gains[best] <= _chance(model, error - gains[best])
        if len(added) == (keep or width) or stalled:
            break
        added.append(Verdict(best, gains[best], f"added at step {len(added) + 1}"))
        waiting[best] = False
        pivots = training[:, [best]][:, :, [best]]
        pull = training[:, :, [best]] * (pivots > COLLINEAR) / pivots.clip(COLLINEAR)
        training = training - pull * training[:, [best]]
        held = held - pull * held[:, [best]]
        held = held - held[:, :, [best]] * pull.swapaxes(1, 2)
        advance(1)
    unchosen = (
        "would add no more than chance" if keep is None else f"not among the first {keep} added"
    )
    others = [
        Verdict(i, gains[i], model.why_redundant(i) if redundant[i] else unchosen)
        for i in np.argsort(-merits.round(12), kind="stable").tolist()
        if waiting[i]
    ]
    return added + others, len(added)


def backward(model: LeastSquares, keep: int | None, advance: Advance) -> tuple[list[Verdict], int]:
    """Return verdicts whose scores are the held-out R² that is lost without each feature."""
    width, (training, held) = model.width, model.folds()
    fit, removed = _Shrinking(model, training), list[Verdict]()
    while True:
        own = held[:, fit.features]
        among, with_target = own[:, :, fit.features], own[:, :, width:]
        residual = with_target - among @ fit.coefficients
        error = held.diagonal(axis1=1, axis2=2)[:, width:].sum() - np.sum(
            fit.coefficients * (with_target + residual)
        )
        # Taking feature j out moves the coefficients by its own, along column j of `pulls`.
        pulls = fit.inverse / fit.inverse.diagonal(axis1=1, axis2=2)[:, None]
        curvature = np.sum(pulls * (among @ pulls), axis=1)[:, :, None]
        losses = fit.coefficients * (
            2 * pulls.swapaxes(1, 2) @ residual + fit.coefficients * curvature
        )
        losses = losses.sum(axis=(0, 2))
        if len(fit.features) <= (keep or 1):
            break
        place = last_best(-losses)
        if keep is None and losses[place] > _chance(model, error):
            break
        removed.append(
            Verdict(fit.remove(place), losses[place], f"removed at step {len(removed) + 1}")
        )
        advance(1)
    kept = [
        Verdict(fit.features[place], losses[place], "never removed")
        for place in np.argsort(-losses.round(12), kind="stable").tolist()
    ]
    return kept + removed[::-1] + fit.redundant, keep or max(len(kept), 1)
