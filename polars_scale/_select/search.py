"""Choosing features with the built-in least squares."""

import math
from collections.abc import Callable

import numpy as np

from polars_scale._select.least_squares import COLLINEAR, LeastSquares, first_best
from polars_scale._select.selection import Verdict, by_score
from polars_scale._select.shrinking import CrossValidated, Shrinking

type Advance = Callable[[int], object]


def _by_size(fit: Shrinking, keep: int) -> list[Verdict]:
    features, sizes = fit.in_column_order(fit.sizes)
    verdicts = by_score(sizes.tolist(), keep, "standardised coefficients")
    return [verdict._replace(feature=features[verdict.feature]) for verdict in verdicts]


def from_coefficients(model: LeastSquares, keep: int) -> list[Verdict]:
    fit = Shrinking(model, model.products[None])
    return _by_size(fit, keep) + fit.redundant


def recursive(model: LeastSquares, keep: int, advance: Advance) -> list[Verdict]:
    fit, dropped = Shrinking(model, model.products[None]), []
    while len(fit.features) > keep:
        place, count = fit.weakest(fit.sizes), len(fit.features)
        size = float(fit.sizes[place])
        reason = f"the smallest standardised coefficient of {count}"
        dropped.append(Verdict(fit.remove(place), size, reason))
        advance(1)
    return _by_size(fit, keep) + dropped[::-1] + fit.redundant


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
        gains, redundant = gains.sum(axis=(0, 2)), left.max(axis=(0, 2)) <= COLLINEAR
        # A redundant feature ranks below every other that is still waiting.
        merits = np.where(waiting, np.where(redundant, -1e200, gains), -np.inf)
        best = first_best(merits)
        stalled = keep is None and added and gains[best] <= _chance(model, error - gains[best])
        if len(added) == (keep or width) or stalled:
            break
        added.append(Verdict(best, gains[best], f"added at step {len(added) + 1}"))
        waiting[best] = False
        # Take what the new feature explains in training out of every column, in both matrices.
        pivots = training[:, [best]][:, :, [best]]
        pull = training[:, :, [best]] * (pivots > COLLINEAR) / pivots.clip(COLLINEAR)
        training -= pull * training[:, [best]]
        held -= pull * held[:, [best]]
        held -= held[:, :, [best]] * pull.swapaxes(1, 2)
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
    fit, removed = CrossValidated(model), list[Verdict]()
    while len(fit.features) > (keep or 1):
        losses = fit.losses
        place = fit.weakest(losses)
        if keep is None and losses[place] > _chance(model, fit.error):
            break
        reason = f"removed at step {len(removed) + 1}"
        removed.append(Verdict(fit.remove(place), losses[place], reason))
        advance(1)
    features, losses = fit.in_column_order(fit.losses)
    kept = [
        Verdict(features[i], losses[i], "never removed")
        for i in np.argsort(-losses.round(12), kind="stable").tolist()
    ]
    return kept + removed[::-1] + fit.redundant, keep or max(len(kept), 1)
