"""The public functions of feature selection."""

from concurrent.futures import Executor
from typing import Literal

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.extras import require_extra
from polars_scale._scan.parts import Data
from polars_scale._scan.progress import progress_bar
from polars_scale._select import contingency, f_tests, search
from polars_scale._select.least_squares import LeastSquares
from polars_scale._select.problem import Features, Problem
from polars_scale._select.protocols import Estimator, Scoring
from polars_scale._select.selection import Selection, by_score, selection

type Method = Literal["anova", "correlation", "chi2", "mutual_info"]

_METHODS = {
    "anova": f_tests.anova,
    "correlation": f_tests.correlation,
    "chi2": contingency.chi2,
    "mutual_info": contingency.mutual_info,
}


def score_features(
    frame: Data,
    target: str,
    *,
    features: Features = None,
    method: Method | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> pl.DataFrame:
    """Score each feature against the target on its own, streaming a lazy frame.

    Returns the columns `feature`, `score` and `p_value`, best first, with ties in column
    order. Missing values are left out feature by feature. A constant feature scores null
    (0 in mutual information), and comes last. The order allows for chance, which gives a large
    score to a feature with many values, such as an id, or with few rows.

    Parameters
    ----------
    frame
        A DataFrame, a LazyFrame, or a list of those as parts.
    target
        The name of the column to explain. It is classes if it is Boolean, text, or integers
        with at most 20 values and on average 10 rows or more for each. Otherwise it is a quantity.
    features
        Names or selectors. By default, every other numeric or Boolean column, and for
        `"chi2"` and `"mutual_info"` the text columns too.
    method
        `"anova"` gives F across the target's classes, `"correlation"` the F of Pearson's r,
        `"chi2"` the statistic of a contingency table, and `"mutual_info"` nats. The default
        is `"anova"` for classes, and `"correlation"` for a quantity.
    executor, progress
        As in `ps.fit`.

    Examples
    --------
    >>> frame = pl.DataFrame({"a": [1, 3, 1, 3], "b": [1, 3, 5, 7], "y": ["no", "no", "ok", "ok"]})
    >>> ps.score_features(frame, "y").select("feature", "score").rows()
    [('b', 8.0), ('a', 0.0)]
    """
    ranking = select_univariate(
        frame,
        target,
        keep=1,
        features=features,
        method=method,
        executor=executor,
        progress=progress,
    )
    return ranking.scores.select("feature", "score", "p_value")


def select_univariate(
    frame: Data,
    target: str,
    *,
    keep: float,
    features: Features = None,
    method: Method | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Selection:
    """Keep the features that score best in `score_features`, which has the other parameters.

    `keep` is how many, or their share, such as `0.5`.
    """
    takes_text = method in ("chi2", "mutual_info")
    problem = Problem(frame, target, features, executor, progress=progress, takes_text=takes_text)
    keep = problem.checked_keep(keep)
    if method is None:
        method = "anova" if problem.has_classes() else "correlation"
    arguments.choice("method", method, _METHODS)
    scores, p_values, merits = zip(*problem.reader.run(_METHODS[method](problem)), strict=True)
    ranked = by_score(merits, keep, "scores, allowing for chance")
    result = selection(problem.names, [v._replace(score=scores[v.feature]) for v in ranked], keep)
    p_value = pl.Series("p_value", [p_values[v.feature] for v in ranked], pl.Float64)
    result.scores.insert_column(2, p_value)
    return result


def select_from_model(
    frame: Data,
    target: str,
    *,
    keep: float,
    features: Features = None,
    model: Estimator | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Selection:
    """Fit one model, and keep the largest importances or standardised coefficients.

    Parameters
    ----------
    keep
        How many features to keep, or their share, such as `0.5`. A share is rounded down, to no
        fewer than one feature.
    model
        By default, least squares that reads the data once and in bounded memory. A scikit-learn
        estimator gets all rows in memory, and the target as it is. Either way, rows without a
        target are left out, and a missing feature counts as its mean.
    frame, target, features, executor, progress
        As in `score_features`.

    Examples
    --------
    >>> frame = pl.DataFrame({"a": [1, 0, 0, 1], "b": [1, 2, 3, 4], "y": [11, 20, 30, 41]})
    >>> ps.select_from_model(frame, "y", keep=1).columns
    ['b']
    """
    problem = Problem(frame, target, features, executor, progress=progress)
    keep = problem.checked_keep(keep)
    if model is not None:
        _check_model(model)
        from polars_scale._select import estimators

        return selection(problem.names, estimators.from_model(problem, model, keep), keep)
    return selection(problem.names, search.from_coefficients(LeastSquares(problem), keep), keep)


def select_recursive(
    frame: Data,
    target: str,
    *,
    keep: float,
    features: Features = None,
    model: Estimator | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Selection:
    """Fit, drop the weakest feature, and repeat until `keep` are left.

    The parameters are those of `select_from_model`.
    """
    problem = Problem(frame, target, features, executor, progress=progress)
    keep = problem.checked_keep(keep)
    if model is not None:
        _check_model(model)
        from polars_scale._select import estimators

        return selection(problem.names, estimators.recursive(problem, model, keep), keep)
    fit = LeastSquares(problem)
    with progress_bar(progress, "selecting", "features", fit.width - keep) as advance:
        return selection(problem.names, search.recursive(fit, keep, advance), keep)


def select_stepwise(
    frame: Data,
    target: str,
    *,
    direction: Literal["forward", "backward"] = "forward",
    keep: float | None = None,
    features: Features = None,
    model: Estimator | None = None,
    cv: int = 5,
    scoring: Scoring = None,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool = True,
) -> Selection:
    """Add or remove one feature at a time, by cross-validated score.

    A feature's `score` in the result is what having it adds to the cross-validated one.

    Parameters
    ----------
    direction
        Start from no features and add, or from all and remove.
    keep
        How many features to keep, or their share. By default the search stops when the score
        stops improving.
    cv
        The number of folds. Rows are dealt to them at random.
    scoring
        A scikit-learn scorer or its name. The built-in model has `"r2"`, the default, and
        `"neg_mean_squared_error"`, which choose the same features.
    seed
        Decides the folds.
    frame, target, features, model, executor, progress
        As in `select_from_model`.
    """
    arguments.choice("direction", direction, ("forward", "backward"))
    cv, seed = arguments.integer("cv", cv, 2, 100), arguments.integer("seed", seed, 0, 2**32 - 1)
    problem = Problem(frame, target, features, executor, progress=progress)
    keep = None if keep is None else problem.checked_keep(keep)
    if model is not None:
        _check_model(model)
        from polars_scale._select import estimators

        found = estimators.stepwise(problem, model, direction, keep, cv, scoring, seed)
        return selection(problem.names, *found)
    arguments.choice("scoring", scoring or "r2", ("r2", "neg_mean_squared_error"))
    fit = LeastSquares(problem, cv, seed)
    searched = search.forward if direction == "forward" else search.backward
    with progress_bar(progress, "selecting", "features") as advance:
        verdicts, keep = searched(fit, keep, advance)
    if scoring == "neg_mean_squared_error":
        variance = fit.target_squares / fit.rows
        verdicts = [
            v if v.score is None else v._replace(score=v.score * variance) for v in verdicts
        ]
    return selection(problem.names, verdicts, keep)


def _check_model(model: Estimator) -> None:
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise TypeError(
            f"`model` must be a scikit-learn estimator, such as Ridge(), or None, got {model!r}"
        )
    require_extra("sklearn", "sklearn", "selecting with a `model`")
