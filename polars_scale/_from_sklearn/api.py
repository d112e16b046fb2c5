"""`ps.from_sklearn`, and the estimators that hold others."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import polars as pl

from polars_scale._core.dtypes import FLOAT64
from polars_scale._core.extras import require_extra
from polars_scale._core.limits import check_column_count
from polars_scale._fitted.fitted import Fitted
from polars_scale._plan.graph import Column
from polars_scale._transforms.base import check_names

require_extra("sklearn", "sklearn", "ps.from_sklearn")

from sklearn import preprocessing  # noqa: E402
from sklearn.base import BaseEstimator  # noqa: E402
from sklearn.compose import ColumnTransformer  # noqa: E402
from sklearn.impute import SimpleImputer  # noqa: E402
from sklearn.pipeline import Pipeline  # noqa: E402

from polars_scale._from_sklearn import categories, numbers, own  # noqa: E402
from polars_scale._from_sklearn.builder import Builder, Feature  # noqa: E402
from polars_scale.sklearn import Transformer  # noqa: E402


def from_sklearn(
    estimator: BaseEstimator, *, schema: Mapping[str, pl.DataType] | None = None
) -> Fitted:
    """Turn a fitted scikit-learn transformer into a `Fitted` that gives its numbers.

    The outputs are named as by `get_feature_names_out`, and other columns are dropped. What
    cannot be matched is refused by name.

    Parameters
    ----------
    estimator
        A scaler, imputer, encoder or discretiser, or a `Pipeline` or `ColumnTransformer` of them.
    schema
        The dtypes of the inputs, which scikit-learn does not record. Without it they follow from
        the estimators, and a column that only passes through is taken to hold numbers.

    Examples
    --------
    >>> from sklearn.preprocessing import MinMaxScaler
    >>> fitted = ps.from_sklearn(MinMaxScaler().fit([[0], [4]]))
    >>> fitted.transform_record({"x0": 1})
    {'x0': 0.25}
    """
    first = estimator
    while type(first) is Pipeline and (steps := _steps(first)):
        first = steps[0]
    _check(first)
    names = getattr(first, "feature_names_in_", [f"x{i}" for i in range(first.n_features_in_)])
    builder = Builder(pl.Schema(schema or {}))
    inputs = [Feature(Column(str(name), FLOAT64, str(name))) for name in names]
    outputs = [builder.typed(f.column, FLOAT64) for f in _converted(builder, estimator, inputs)]
    if not outputs:
        raise ValueError(f"{type(estimator).__name__} gives no columns; fit one that keeps some")
    check_names(column.name for column in outputs)
    return Fitted({c.name: c for c in outputs}, builder.unseen or "raise", "drop", None)


def _steps(pipeline: Pipeline) -> list[BaseEstimator]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def _check(estimator: BaseEstimator) -> None:
    kind = type(estimator)
    if kind is Pipeline:
        raise ValueError("the Pipeline has no step but 'passthrough'; fit one that has")
    if kind not in _CONVERTERS:
        remedy = "write it as .scale steps or Polars expressions, and use ps.fit"
        if base := next((b for b in (*_CONVERTERS, Pipeline) if issubclass(kind, b)), None):
            remedy = f"it is a subclass, which may compute otherwise, so fit a {base.__name__}"
        elif hasattr(estimator, "predict"):
            remedy = "it is a predictor, so pass only the steps before it, as in pipeline[:-1]"
        raise TypeError(f"from_sklearn cannot match {kind.__name__}; {remedy}")
    if not hasattr(estimator, "n_features_in_"):
        raise ValueError(f"{kind.__name__} is not fitted on a table of columns; call fit first")


def _converted(b: Builder, estimator: BaseEstimator, features: Sequence[Feature]) -> list[Feature]:
    """Return an estimator's outputs under its own names for them."""
    if type(estimator) is Pipeline:
        for step in _steps(estimator):
            features = _converted(b, step, features)
        return list(features)
    _check(estimator)
    if estimator.n_features_in_ != len(features):
        raise ValueError(
            f"{type(estimator).__name__} was fitted on {estimator.n_features_in_} columns, but is "
            f"given {len(features)}; fit the whole pipeline again"
        )
    names = [feature.name for feature in features]
    if hasattr(estimator, "feature_names_in_"):
        fitted_on = list(estimator.feature_names_in_)
        if fitted_on != names and sorted(fitted_on) == sorted(names):
            features = [features[names.index(name)] for name in fitted_on]
        names = fitted_on
    convert = _CONVERTERS[type(estimator)]
    if type(estimator) is ColumnTransformer:
        return list(convert(b, estimator, features))
    if hasattr(estimator, "get_feature_names_out"):
        names = list(estimator.get_feature_names_out(names))
    check_column_count(len(names), type(estimator).__name__)
    made = convert(b, estimator, features)
    return [feature.renamed(str(name)) for feature, name in zip(made, names, strict=True)]


def _side_by_side(
    b: Builder, whole: ColumnTransformer, features: Sequence[Feature]
) -> Iterator[Feature]:
    made: list[Feature] = []
    names = []
    for name, part, _ in whole.transformers_:
        chosen = [features[i] for i in whole._transformer_to_input_indices[name]]
        if part == "drop" or not chosen:
            continue
        outputs = chosen if part == "passthrough" else _converted(b, part, chosen)
        if (weight := (whole.transformer_weights or {}).get(name)) is not None:
            outputs = [numbers.weighted(b, whole, feature, weight) for feature in outputs]
        names.append((name, [feature.name for feature in outputs]))
        made += outputs
    prefixed = whole._add_prefix_for_feature_names_out(names) if names else []
    for feature, name in zip(made, prefixed, strict=True):
        yield feature.renamed(str(name))._replace(is_sparse=whole.sparse_output_)


_CONVERTERS: dict[
    type[BaseEstimator], Callable[[Builder, BaseEstimator, Sequence[Feature]], Iterable[Feature]]
] = {
    preprocessing.StandardScaler: numbers.standard,
    preprocessing.MinMaxScaler: numbers.minmax,
    preprocessing.MaxAbsScaler: numbers.maxabs,
    preprocessing.RobustScaler: numbers.robust,
    preprocessing.Normalizer: numbers.normalizer,
    preprocessing.Binarizer: numbers.binarizer,
    preprocessing.PowerTransformer: numbers.power,
    preprocessing.QuantileTransformer: numbers.quantile,
    preprocessing.KBinsDiscretizer: numbers.bins,
    preprocessing.PolynomialFeatures: numbers.polynomial,
    preprocessing.SplineTransformer: numbers.spline,
    preprocessing.FunctionTransformer: numbers.function,
    preprocessing.OneHotEncoder: categories.onehot,
    preprocessing.OrdinalEncoder: categories.ordinal,
    preprocessing.TargetEncoder: categories.target,
    SimpleImputer: categories.imputer,
    ColumnTransformer: _side_by_side,
    Transformer: own.transformer,
}
