"""The estimators that work on numbers."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator

from polars_scale._core.arrays import Array
from polars_scale._core.dtypes import FLOAT32, FLOAT64, epsilon
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Node, known
from polars_scale._formula.records import NOTHING, Record
from polars_scale._from_sklearn import steps
from polars_scale._from_sklearn.builder import (
    FLOAT32_ARITHMETIC,
    Builder,
    Feature,
    X,
    check_exact,
    check_precision,
    refusal,
)
from polars_scale._plan.graph import Column
from polars_scale._statistics.base import Count
from polars_scale._statistics.extent import Extremes
from polars_scale._statistics.moments import Moments
from polars_scale._statistics.quantiles import Knots
from polars_scale._transforms.base import AnyTransform
from polars_scale._transforms.bins import Bin
from polars_scale._transforms.encode import OneHot
from polars_scale._transforms.log import Exp, Expm1
from polars_scale._transforms.products import Polynomial
from polars_scale._transforms.spline import MAX_DEGREE, MAX_KNOTS

Features = Sequence[Feature]

# Dividing by a spread this many times smaller than the values leaves ten digits of them.
_MOST_MAGNIFIED = 1e6
_EXACT_FUNCTIONS = {
    "absolute": X.abs(),
    "negative": -X,
    "square": X * X,
    "sqrt": X.sqrt(),
    "sign": X.sign(),
    "floor": X.floor(),
    "ceil": X.ceil(),
}
_ROUNDED_FUNCTIONS = {
    "log": X.log(),
    "log2": X.log(2),
    "log10": X.log(10),
    "log1p": X.log1p(),
    "exp": X.exp(),
    "sin": X.sin(),
    "cos": X.cos(),
}
_INVERTIBLE_FUNCTIONS: dict[str, AnyTransform] = {
    "log": steps.StrictLog(True, math.e, 0),
    "log2": steps.StrictLog(True, 2, 0),
    "log10": steps.StrictLog(True, 10, 0),
    "log1p": steps.StrictLog1p(True),
    "exp": Exp(),
    "expm1": Expm1(),
}


def _number(value: float) -> Node:
    return known(np.array([value], float))


def _knots(values: Array) -> KnownBreakpoints:
    return KnownBreakpoints.of_sizes(ExactValue.of(values.astype(float)), [len(values)])


def _emptied(b: Builder, estimator: BaseEstimator, feature: Feature) -> Feature:
    """Give NaN, as scikit-learn does for a column that had no value in training."""
    return Feature(b.computed(X * math.nan, b.entered(estimator, feature)))


def _scaled(
    b: Builder,
    scaler: BaseEstimator,
    feature: Feature,
    transform: steps.Rescale,
    shift: float,
    scale: float,
    figures: Record = NOTHING,
) -> Feature:
    if np.isnan([shift, scale]).any():
        return _emptied(b, scaler, feature)
    if np.isinf([shift, scale]).any() or not scale:
        what = f"on column {feature.name!r}, whose figures overflowed"
        raise refusal(scaler, what, "divide the column by a constant, and fit again")
    magnified = abs(shift if transform.multiplies else shift / scale)
    if feature.rounded_by and magnified > _MOST_MAGNIFIED:
        what = f"after {feature.rounded_by} on column {feature.name!r}, as it magnifies rounding"
        remedy = "centre the column first, leave it out if it is constant, or use ps.fit"
        raise refusal(scaler, what, remedy)
    column = b.entered(scaler, feature, figures=figures)
    column = b.one(transform, column, steps.Line(_number(shift), _number(scale)))
    if np.result_type(scale) == np.float32:
        feature = feature._replace(rounded_by=FLOAT32_ARITHMETIC)
    # On a sparse matrix, scikit-learn multiplies by the reciprocal.
    return feature.became(column, rounded_by=scaler if feature.is_sparse else None)


def standard(b: Builder, scaler: BaseEstimator, features: Features) -> Iterator[Feature]:
    counts = np.broadcast_to(scaler.n_samples_seen_, len(features))
    for i, feature in enumerate(features):
        figures = NOTHING
        # A count that is not whole is a sum of weights.
        if scaler.with_std and counts[i] > 1 and not counts[i] % 1:
            mean, count = ExactValue(_number(scaler.mean_[i])), known(counts[i : i + 1].astype(int))
            deviation = _number(math.sqrt(max(scaler.var_[i], 0)))
            # A verbatim step's extremes beside a mean are never shown or used.
            figures = Moments(Count(count), mean, deviation, mean, mean)
        shift = scaler.mean_[i] if scaler.with_mean else 0
        scale = scaler.scale_[i] if scaler.with_std else 1
        yield _scaled(b, scaler, feature, steps.Rescale(), shift, scale, figures)


def minmax(b: Builder, scaler: BaseEstimator, features: Features) -> Iterator[Feature]:
    transform = steps.Rescale(True, tuple(scaler.feature_range) if scaler.clip else None)
    for i, feature in enumerate(features):
        low, high = (ExactValue(_number(end[i])) for end in (scaler.data_min_, scaler.data_max_))
        figures = Extremes(steps.UNCOUNTED, low, high)
        yield _scaled(b, scaler, feature, transform, scaler.min_[i], scaler.scale_[i], figures)


def maxabs(b: Builder, scaler: BaseEstimator, features: Features) -> Iterator[Feature]:
    transform = steps.Rescale(False, (-1, 1) if getattr(scaler, "clip", False) else None)
    for feature, scale in zip(features, scaler.scale_, strict=True):
        yield _scaled(b, scaler, feature, transform, 0, scale)


def robust(b: Builder, scaler: BaseEstimator, features: Features) -> Iterator[Feature]:
    for i, feature in enumerate(features):
        shift = scaler.center_[i] if scaler.with_centering else 0
        scale = scaler.scale_[i] if scaler.with_scaling else 1
        yield _scaled(b, scaler, feature, steps.Rescale(), shift, scale)


def weighted(b: Builder, owner: BaseEstimator, feature: Feature, weight: float) -> Feature:
    if not weight:
        return feature.became(b.computed(X * 0.0, b.entered(owner, feature)))
    return _scaled(b, owner, feature, steps.Rescale(True), 0, weight)


def normalizer(b: Builder, estimator: BaseEstimator, features: Features) -> Iterator[Feature]:
    columns = [b.entered(estimator, feature) for feature in features]
    total = pl.sum_horizontal(pl.all().abs(), ignore_nulls=False)
    norm = {
        "l1": total,
        "l2": pl.sum_horizontal(pl.all().pow(2), ignore_nulls=False).sqrt(),
        "max": pl.max_horizontal(pl.all().abs()) + total.clip(0, 0),
    }[estimator.norm]
    # scikit-learn leaves a tiny dense row as it is, and a sparse one only if it is 0.
    least = 5e-324 if features[0].is_sparse else 10 * epsilon(FLOAT64)
    divisor = b.computed(pl.when(X.lt(least)).then(1.0).otherwise(X), b.computed(norm, *columns))
    for feature, column in zip(features, columns, strict=True):
        result = b.computed(X / pl.col("1"), column, divisor)
        yield feature.became(result, rounded_by=estimator)


def binarizer(b: Builder, estimator: BaseEstimator, features: Features) -> Iterator[Feature]:
    transform = Bin((float(estimator.threshold),), "uniform", "right", None)
    for feature in features:
        check_exact(estimator, feature)
        # A Float32 column keeps its dtype, as scikit-learn rounds the threshold to that.
        column = b.read_as(estimator, feature, FLOAT64)
        yield feature.became(b.one(transform, column))


def power(b: Builder, estimator: BaseEstimator, features: Features) -> Iterator[Feature]:
    curved = []
    for feature, lmbda in zip(features, estimator.lambdas_, strict=True):
        if not np.isfinite(lmbda):
            what = f"with the power {lmbda} for column {feature.name!r}"
            raise refusal(estimator, what, "leave the column out, and fit again")
        column = b.entered(estimator, feature)
        if estimator.method == "box-cox":
            column = b.one(steps.StrictPositive(True), column)
        column = b.one(steps.GivenPower(estimator.method), column, steps.Lambda(_number(lmbda)))
        curved.append(feature.became(column, rounded_by=estimator))
    yield from standard(b, estimator._scaler, curved) if estimator.standardize else curved


def quantile(b: Builder, estimator: BaseEstimator, features: Features) -> Iterator[Feature]:
    if features[0].is_sparse:
        raise refusal(estimator, "on a sparse matrix", "give it dense columns, and fit again")
    for feature, knots in zip(features, estimator.quantiles_.T, strict=True):
        if np.isnan(knots).all():
            yield _emptied(b, estimator, feature)
            continue
        if len(knots) < 2 or not (np.diff(knots) >= 0).all():
            what = f"on column {feature.name!r}, which lacks two or more ascending quantiles"
            raise refusal(estimator, what, "fit again with another n_quantiles")
        if np.isclose(knots[1:], knots[:-1], rtol=1e-12, atol=0).any():
            check_exact(estimator, feature)
            check_precision(estimator, feature, knots[[0, -1]])
        transform = steps.GivenQuantile(estimator.output_distribution)
        stats = Knots(steps.UNCOUNTED, _knots(knots))
        column = b.one(transform, b.entered(estimator, feature), stats)
        yield feature.became(column, rounded_by=estimator)


def bins(b: Builder, estimator: BaseEstimator, features: Features) -> Iterator[Feature]:
    for feature, edges in zip(features, estimator.bin_edges_, strict=True):
        check_exact(estimator, feature)
        check_precision(estimator, feature, edges[[0, -1]])
        column, inner = b.entered(estimator, feature), tuple(edges[1:-1].tolist())
        if estimator.dtype == np.float32:
            column = b.computed(X.cast(FLOAT32).cast(FLOAT64), column)
        columns: Sequence[Column] = [b.one(Bin(inner or 1, "uniform", "left", None), column)]
        if estimator.encode != "ordinal":
            columns = b.step(OneHot(range(len(inner) + 1), False, False), columns)
        for column in columns:
            yield Feature(column, None, estimator.encode == "onehot", feature.is_filled)


def polynomial(b: Builder, estimator: BaseEstimator, features: Features) -> Iterator[Feature]:
    columns = [b.entered(estimator, feature) for feature in features]
    powers, products = estimator.powers_, {}
    if (degree := int(powers.sum(axis=1).max())) > 1:
        transform = Polynomial(degree, estimator.interaction_only)
        terms = (frozenset(term.items()) for term in transform.terms(len(columns)))
        products = dict(zip(terms, b.step(transform, columns), strict=True))
    products |= {frozenset([(i, 1)]): column for i, column in enumerate(columns)}
    products[frozenset()] = b.computed(pl.lit(1.0, FLOAT64))
    for row in powers:
        term = {int(i): int(row[i]) for i in np.flatnonzero(row)}
        causes = [features[i].rounded_by for i in term]
        # Three factors can be multiplied in more than one order.
        cause = type(estimator).__name__ if row.sum() > 2 else next(filter(None, causes), None)
        is_filled = all(features[i].is_filled for i in term)
        yield Feature(products[frozenset(term.items())], cause, features[0].is_sparse, is_filled)


def spline(b: Builder, estimator: BaseEstimator, features: Features) -> Iterator[Feature]:
    if estimator.extrapolation != "constant":
        what = f"with extrapolation={estimator.extrapolation!r}"
        raise refusal(estimator, what, "fit it with 'constant', or use .scale.cyclic")
    degree = estimator.degree
    for feature, basis in zip(features, estimator.bsplines_, strict=True):
        knots = basis.t[degree : len(basis.t) - degree]
        if not 1 <= degree <= MAX_DEGREE or len(knots) > MAX_KNOTS:
            what = f"with degree={degree} and {len(knots)} knots"
            raise refusal(estimator, what, f"use 1 to {MAX_DEGREE}, and up to {MAX_KNOTS} knots")
        if not (np.diff(knots) > 0).all():
            what = f"with tied knots on column {feature.name!r}"
            raise refusal(estimator, what, "use fewer or uniform knots, and no constant column")
        transform = steps.GivenSpline(len(knots), degree, "quantile")
        columns = b.step(transform, [b.entered(estimator, feature)], steps.Joints(_knots(knots)))
        for column in columns if estimator.include_bias else columns[:-1]:
            if getattr(estimator, "handle_missing", None) == "zeros":
                column = b.computed(X.fill_nan(0.0).fill_null(0.0), column)
            made = feature.became(column, rounded_by=estimator)
            yield made._replace(is_sparse=estimator.sparse_output)


def function(b: Builder, estimator: BaseEstimator, features: Features) -> Iterator[Feature]:
    if (func := estimator.func) is None:
        yield from features
        return
    names = _EXACT_FUNCTIONS.keys() | _ROUNDED_FUNCTIONS.keys() | _INVERTIBLE_FUNCTIONS.keys()
    name = next((name for name in names if getattr(np, name) is func), None)
    if name is None or estimator.kw_args:
        what = f"of {getattr(func, '__name__', func)!r}{' with kw_args' * bool(estimator.kw_args)}"
        remedy = f"use NumPy's {', '.join(sorted(names))}, or write it as a Polars expression"
        raise refusal(estimator, what, f"{remedy} in a polars_scale.sklearn.Transformer")
    # An expression gives NaN outside the domain, as NumPy does. A step raises, but inverts.
    expr = (_EXACT_FUNCTIONS | _ROUNDED_FUNCTIONS).get(name)
    inverts = estimator.inverse_func is not None and name in _INVERTIBLE_FUNCTIONS
    for feature in features:
        if name in ("sign", "floor", "ceil"):
            check_exact(estimator, feature)
        column = b.entered(estimator, feature)
        if expr is None or inverts:
            column = b.one(_INVERTIBLE_FUNCTIONS[name], column)
        else:
            column = b.computed(expr, column)
        made = feature.became(column, rounded_by=None if name in _EXACT_FUNCTIONS else estimator)
        yield made._replace(is_filled=False)
