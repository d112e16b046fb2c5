"""Choosing features with a scikit-learn estimator, through scikit-learn's own selectors."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.feature_selection import RFE, SelectFromModel, SequentialFeatureSelector
from sklearn.metrics import check_scoring
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline

from polars_scale._core.arrays import Array, Flags, Floats
from polars_scale._engines.polars.scopes import is_finite, named
from polars_scale._fitted.api import fit_transform
from polars_scale._namespace.expr import wrap
from polars_scale._plan.graph import Column
from polars_scale._scan.parts import AnyFrame
from polars_scale._scan.progress import progress_bar
from polars_scale._select.problem import Problem
from polars_scale._select.protocols import Estimator, Scoring
from polars_scale._select.selection import Verdict, by_score

# Without `keep`, the least change in score that counts.
_TOLERANCE = 1e-4


def _usable(column: Column) -> pl.Expr:
    values = named(column.name)
    return pl.when(is_finite(values)).then(values) if column.dtype.is_float() else values


def _arrays(problem: Problem, *, standardised: bool) -> tuple[Floats, Array]:
    """Load the rows that have a target, with means in place of missing features."""
    parts = problem.reader.parts
    if parts.executor is not None:
        raise ValueError(
            "a scikit-learn `model` needs all rows in memory, so it takes no `executor`"
        )
    target, features = _usable(problem.target), enumerate(problem.features)
    columns = [
        (_usable(c).to_physical() if c.dtype.is_temporal() else _usable(c)).alias(f"x{i}")
        for i, c in features
    ]

    def load(_: int, part: AnyFrame) -> pl.DataFrame:
        return part.lazy().select(*columns, y=target).drop_nulls("y").collect()

    rows = pl.concat(parts.map(load))
    problem.require_variety(rows["y"].n_unique() > 1)
    scaled = wrap(pl.all()).scale.zscore(ddof=0) if standardised else wrap(pl.all())
    table = fit_transform(rows.drop("y"), scaled.scale.impute(), progress=False)
    y = rows["y"].cast(pl.Float64) if rows["y"].dtype.is_decimal() else rows["y"]
    return table.fill_null(0).to_numpy(), y.to_numpy()


def _importances(model: Estimator) -> Floats:
    model = model[-1] if isinstance(model, Pipeline) else model
    if hasattr(model, "feature_importances_"):
        return model.feature_importances_
    if hasattr(model, "coef_"):
        return np.linalg.norm(np.atleast_2d(model.coef_), axis=0)
    raise TypeError(
        f"{type(model).__name__} has neither `coef_` nor `feature_importances_`; "
        "select_stepwise works with any model"
    )


def from_model(problem: Problem, model: Estimator, keep: int) -> list[Verdict]:
    selector = SelectFromModel(
        model, threshold=-np.inf, max_features=keep, importance_getter=_importances
    )
    selector.fit(*_arrays(problem, standardised=True))
    return by_score(_importances(selector.estimator_).tolist(), keep, "importances")


def recursive(problem: Problem, model: Estimator, keep: int) -> list[Verdict]:
    width, last_scores = len(problem.names), list[float]()
    with progress_bar(problem.progress, "selecting", "features", width - keep) as advance:

        def importances(fitted: Estimator) -> NDArray[np.intp]:
            found = _importances(fitted)
            last_scores.append(float(found.min()))
            advance(1)
            # The selector drops the first of the tied, and here the last should go.
            return np.argsort(np.argsort(-found, kind="stable")[::-1], kind="stable")

        selector = RFE(model, n_features_to_select=keep, importance_getter=importances)
        selector.fit(*_arrays(problem, standardised=True))
    kept = np.flatnonzero(selector.support_).tolist()
    final = by_score(_importances(selector.estimator_).tolist(), keep, "importances")
    dropped = np.argsort(selector.ranking_, kind="stable")[keep:].tolist()
    return [verdict._replace(feature=kept[verdict.feature]) for verdict in final] + [
        Verdict(feature, score, f"the least important of {keep + i + 1}")
        for i, (feature, score) in enumerate(zip(dropped, last_scores[::-1], strict=True))
    ]


def stepwise(
    problem: Problem,
    model: Estimator,
    direction: str,
    keep: int | None,
    cv: int,
    scoring: Scoring,
    seed: int,
) -> tuple[list[Verdict], int]:
    """Return verdicts whose scores are what the final set gains from having each feature."""
    x, y = _arrays(problem, standardised=False)
    splitter = StratifiedKFold if is_classifier(model) else KFold
    folds = splitter(cv, shuffle=True, random_state=seed)
    chosen = np.ones(x.shape[1], bool)
    with progress_bar(problem.progress, "selecting", "fits") as advance:
        scorer = check_scoring(model, scoring)

        def counted(*arguments: object) -> float:
            advance(1)
            return scorer(*arguments)

        def score(columns: Flags) -> float:
            return cross_val_score(
                model, x[:, columns], y, cv=folds, scoring=counted, error_score="raise"
            ).mean()

        if (keep or 1) < len(chosen):
            tolerance = _TOLERANCE if direction == "forward" else -_TOLERANCE
            selector = SequentialFeatureSelector(
                model,
                n_features_to_select=keep or "auto",
                tol=None if keep else tolerance,
                direction=direction,
                scoring=counted,
                cv=folds,
            )
            chosen = selector.fit(x, y).get_support()
        final, verdicts = score(chosen), []
        for feature, is_kept in enumerate(chosen):
            toggled = chosen ^ (np.arange(len(chosen)) == feature)
            change = score(toggled) - final if toggled.any() else None
            gain = -change if is_kept and change is not None else change
            reason = f"{'chosen' if is_kept else 'left out'} by {direction} search"
            verdicts.append(Verdict(feature, gain, reason))
    verdicts.sort(key=lambda verdict: (not chosen[verdict.feature], -(verdict.score or 0)))
    return verdicts, int(chosen.sum())
