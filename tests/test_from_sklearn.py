"""`ps.from_sklearn` against scikit-learn itself."""

import pickle
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import polars_scale as ps
from polars_scale.sklearn import Transformer

pytestmark = pytest.mark.filterwarnings("ignore")

ALL, VARYING, LABELS = ["wide", "tied", "whole", "flat"], ["wide", "whole"], ["city", "code"]
RARE = {"min_frequency": 12}
UNKNOWN = {"handle_unknown": "use_encoded_value", "unknown_value": -1}


def rows(seed, *, is_new=False, gaps=True):
    """New rows go beyond the range, have unseen categories, and repeat training values."""
    rng, size = np.random.default_rng([seed, is_new]), 90
    shares = [0.4, 0.3, 0.2, 0.06, 0.04]
    frame = pd.DataFrame(
        {
            "wide": rng.normal(3, 20 if is_new else 5, size),
            "tied": rng.choice([0, 0.1, 0.7, 3, 9], size, p=shares)
            + is_new * (rng.random(size) < 0.2),
            "whole": rng.integers(1, 30 if is_new else 12, size).astype(float),
            "flat": rng.choice([0.3, 0.3, -1, 2], size) if is_new else 0.3,
            "city": rng.choice(["b", "o'x", "a", "new" if is_new else "d", "c"], size, p=shares),
            "code": rng.choice([7.0, 2, 5, 99 if is_new else 1, 3], size, p=shares),
            "empty": 1.0 if is_new else np.nan,
        }
    )
    if gaps:
        frame = frame.mask(rng.random(frame.shape) < 0.15)
    return pd.concat([frame, rows(seed, gaps=gaps)[:30]], ignore_index=True) if is_new else frame


def filled(*steps):
    return make_pipeline(SimpleImputer(strategy="median"), *steps)


def mixed(**options):
    text = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="?"),
        pre.OneHotEncoder(handle_unknown="ignore"),
    )
    inner = ColumnTransformer([("m", pre.MinMaxScaler(), [1])], remainder="passthrough")
    parts = [
        ("n", filled(inner, pre.StandardScaler()), ["wide", "tied"]),
        ("t", text, ["city"]),
        ("p", "passthrough", ["whole"]),
        ("d", "drop", ["flat"]),
        ("none", pre.StandardScaler(), []),
    ]
    return ColumnTransformer(parts, **options)


CASES = [
    (pre.StandardScaler(), [*ALL, "empty"]),
    (pre.StandardScaler(with_mean=False), ALL),
    (pre.StandardScaler(with_std=False), ALL),
    (pre.MinMaxScaler(), [*ALL, "empty"]),
    (pre.MinMaxScaler((-2, 5), clip=True), ALL),
    (pre.MaxAbsScaler(clip=True), ALL),
    (pre.RobustScaler(unit_variance=True, quantile_range=(40, 60)), ALL),
    *((filled(pre.Normalizer(norm)), ALL) for norm in ("l1", "l2", "max")),
    (filled(pre.Binarizer(threshold=0.7)), ALL),
    (pre.PowerTransformer(), ALL[:3]),
    (filled(pre.PowerTransformer()), ALL),
    (pre.PowerTransformer("box-cox", standardize=False), ["whole"]),
    (pre.QuantileTransformer(n_quantiles=30), [*ALL, "empty"]),
    (pre.QuantileTransformer(n_quantiles=30, output_distribution="normal"), ALL),
    (make_pipeline(pre.StandardScaler(), pre.QuantileTransformer(n_quantiles=20)), ALL),
    (SimpleImputer(add_indicator=True), [*ALL, "empty"]),
    (SimpleImputer(keep_empty_features=True), ["wide", "empty"]),
    (filled(SimpleImputer(missing_values=0, add_indicator=True)), ALL),
    (pre.OneHotEncoder(handle_unknown="ignore"), LABELS),
    (pre.OneHotEncoder(handle_unknown="ignore", drop="first", **RARE), LABELS),
    (pre.OneHotEncoder(handle_unknown="infrequent_if_exist", drop=["b", 7], **RARE), LABELS),
    (pre.OneHotEncoder(handle_unknown="warn", max_categories=2, drop="if_binary"), LABELS),
    (pre.OrdinalEncoder(**UNKNOWN), [*LABELS, "empty"]),
    (pre.OrdinalEncoder(**UNKNOWN, encoded_missing_value=-2, **RARE), LABELS),
    (pre.TargetEncoder(target_type="continuous"), LABELS),
    (pre.TargetEncoder(), LABELS),
    (filled(pre.KBinsDiscretizer(6)), ALL),
    (filled(pre.KBinsDiscretizer(3, strategy="kmeans", dtype=np.float32)), ALL),
    *(
        (filled(scaler, pre.KBinsDiscretizer(10, encode="ordinal", strategy=strategy)), ALL)
        for scaler in (pre.StandardScaler(), pre.MinMaxScaler())
        for strategy in ("uniform", "quantile")
    ),
    (filled(pre.PolynomialFeatures(3)), VARYING),
    (filled(pre.PolynomialFeatures((2, 3), interaction_only=True, include_bias=False)), ALL),
    (pre.SplineTransformer(handle_missing="zeros"), VARYING),
    (filled(pre.SplineTransformer(3, 1, knots="quantile", include_bias=False)), VARYING),
    *((pre.FunctionTransformer(f), ALL) for f in (np.log, np.log1p, np.sqrt, np.expm1, np.sign)),
    (mixed(), ALL + LABELS),
    (mixed(remainder=pre.MaxAbsScaler(), transformer_weights={"n": 3, "t": 0.5}), ALL + LABELS),
    (make_pipeline("passthrough", mixed(verbose_feature_names_out=False)), ALL + LABELS),
    (Transformer(pl.col("wide").scale.zscore().over("code"), unseen="global"), ["wide", "code"]),
    (filled(Transformer((pl.col("x0") + 1).scale.robust()), pre.MinMaxScaler()), VARYING),
]


def assert_same(found, expected):
    expected = expected.toarray() if hasattr(expected, "toarray") else np.asarray(expected, float)
    np.testing.assert_allclose(np.asarray(found, float), expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(("estimator", "columns"), CASES, ids=lambda value: repr(value)[:40])
def test_every_way_gives_scikit_learns_numbers_on_dirty_new_data(estimator, columns):
    for seed in range(2):
        train, new = rows(seed)[columns], rows(seed, is_new=True)[columns]
        estimator = clone(estimator).fit(train, np.arange(len(train)) % 3)
        fitted, expected = ps.from_sklearn(estimator), estimator.transform(new)
        frame = pl.from_pandas(new, nan_to_null=bool(seed))
        assert_same(fitted.transform(frame), expected)
        assert_same(pickle.loads(pickle.dumps(fitted)).transform(frame.lazy()).collect(), expected)
    if hasattr(estimator, "get_feature_names_out"):
        assert fitted.outputs == list(estimator.get_feature_names_out())
    records = [list(fitted.transform_record(row).values()) for row in frame.to_dicts()]
    assert_same(records, expected)
    with duckdb.connect() as database:
        database.register("t", frame)
        assert_same(database.sql(fitted.to_sql("t")).pl(), expected)
    assert fitted.check(frame)["output"].to_list() == fitted.outputs


@pytest.mark.parametrize(
    "estimator",
    [
        pre.StandardScaler(),
        pre.MinMaxScaler((1, 3)),
        make_pipeline(pre.RobustScaler(), pre.PowerTransformer()),
        pre.QuantileTransformer(n_quantiles=20),
        pre.QuantileTransformer(n_quantiles=20, output_distribution="normal"),
        make_pipeline(pre.FunctionTransformer(np.log, np.exp), pre.MaxAbsScaler()),
    ],
)
def test_the_inverse_is_scikit_learns(estimator):
    train, new = (rows(0, is_new=is_new, gaps=False)[VARYING].abs() for is_new in (False, True))
    fitted = ps.from_sklearn(estimator.fit(train))
    scaled = fitted.transform(pl.from_pandas(new))
    assert_same(fitted.inverse(scaled), estimator.inverse_transform(scaled.to_numpy()))


def test_codes_invert_and_unknown_categories_raise():
    frame = pl.DataFrame({"city": ["b", "a", "c"], "n": [5, 3, 3]})
    fitted = ps.from_sklearn(make_pipeline(pre.OrdinalEncoder(), pre.StandardScaler()).fit(frame))
    assert fitted.inverse(fitted.transform(frame)).equals(frame)
    with pytest.raises(ps.DataError, match="city"):
        fitted.transform(frame.with_columns(city=pl.lit("z")))


@pytest.mark.parametrize(
    ("estimator", "value", "remedy"),
    [
        (pre.OneHotEncoder(), 7, "handle_unknown"),
        (pre.OrdinalEncoder(), 7, "handle_unknown"),
        (pre.PowerTransformer("box-cox"), 0, "method='yeo-johnson'"),
        (pre.PowerTransformer(), 1e300, "clip it first"),
        (pre.FunctionTransformer(np.log, np.exp, check_inverse=False), 0, "inverse_func"),
        (pre.FunctionTransformer(np.log1p, np.expm1, check_inverse=False), -1, "inverse_func"),
    ],
)
def test_an_error_advises_only_what_a_user_of_scikit_learn_can_do(estimator, value, remedy):
    fitted = ps.from_sklearn(estimator.fit(pl.DataFrame({"x": [1.0, 8, 9, 10]})))
    new = pl.DataFrame({"x": [float(value)]})
    for each in (fitted, pickle.loads(pickle.dumps(fitted))):
        for run, rows in ((each.transform, new), (each.transform_record, {"x": value})):
            with pytest.raises(ps.DataError, match=remedy) as raised:
                run(rows)
            assert "strict" not in str(raised.value)
        assert "so transform would raise" in each.check(new)["reason"][0]


def test_tiny_rows_are_left_as_they_are_and_an_array_has_numbered_columns():
    values = np.array([[0, 0], [1e-16, 0], [3, 4]])
    fitted = ps.from_sklearn(pre.Normalizer().fit(values))
    assert_same(fitted.transform(pl.DataFrame(values, ["x0", "x1"])), pre.normalize(values))


def test_a_power_that_leaves_only_rounding_is_refused():
    with pytest.raises(ValueError, match="'flat', as it magnifies rounding"):
        ps.from_sklearn(pre.PowerTransformer().fit(rows(0)[["flat"]]))


@pytest.mark.parametrize("estimator", [pre.Binarizer(threshold=0.1), pre.KBinsDiscretizer(4)])
def test_float32_values_fall_on_the_same_side_of_an_edge(estimator):
    frame = pl.DataFrame({"x": np.arange(9) / 10})
    fitted, narrow = ps.from_sklearn(estimator.fit(frame)), frame.cast(pl.Float32)
    assert_same(fitted.transform(narrow), estimator.transform(narrow))


@pytest.mark.parametrize("scaler", [pre.StandardScaler(), pre.MinMaxScaler(), pre.RobustScaler()])
@pytest.mark.parametrize(
    "last", [pre.KBinsDiscretizer(), pre.QuantileTransformer(n_quantiles=20), pre.OneHotEncoder()]
)
def test_ties_that_float32_arithmetic_decided_are_refused(scaler, last):
    train = rows(0, gaps=False)[["tied"]]
    steps = make_pipeline(scaler, last)
    assert_same(
        ps.from_sklearn(steps.fit(train)).transform(pl.from_pandas(train)), steps.transform(train)
    )
    with pytest.raises(ValueError, match="after arithmetic in Float32"):
        ps.from_sklearn(steps.fit(train.astype("float32")))


def test_a_schema_lets_text_pass_through_and_none_is_a_category():
    frame = pl.DataFrame({"id": ["u", "v"], "c": ["a", None]})
    whole = make_column_transformer((pre.OneHotEncoder(), ["c"]), remainder="passthrough")
    fitted = ps.from_sklearn(whole.fit(frame), schema=frame.schema)
    for each in (frame, frame.cast({"c": pl.Categorical})):
        assert fitted.transform(each).rows() == [(1, 0, "u"), (0, 1, "v")]


def test_a_target_and_dealt_folds_are_not_inputs():
    frame = pl.DataFrame({"c": list("abab") * 5})
    own = Transformer(pl.col("c").scale.target_encode("y", fold="f")).fit(frame, np.arange(20))
    fitted = pickle.loads(pickle.dumps(ps.from_sklearn(own)))
    assert_same(fitted.transform(frame.with_columns(f=1)), own.transform(frame))


@pytest.mark.parametrize(
    "estimator",
    [pre.StandardScaler(), SimpleImputer(), pre.KBinsDiscretizer(), pre.OrdinalEncoder()],
)
def test_updated_refuses(estimator):
    frame = pl.DataFrame({"x": range(20)})
    with pytest.raises(ValueError, match="cannot update from_sklearn of column 'x'"):
        ps.from_sklearn(estimator.fit(frame)).updated(frame)


@pytest.mark.parametrize(
    ("estimator", "shown"),
    [
        (pre.StandardScaler(), {"count", "mean", "std", "shift", "scale"}),
        (pre.MinMaxScaler(), {"min", "max", "shift", "scale"}),
        (pre.QuantileTransformer(n_quantiles=20), {"knots"}),
    ],
)
def test_stats_and_check_use_only_what_scikit_learn_knew(estimator, shown):
    train, *others = (pl.from_pandas(rows(seed)[["wide"]]) for seed in range(4))
    fitted = ps.from_sklearn(estimator.fit(train))
    assert set(fitted.stats["statistic"]) == shown
    assert all(fitted.check(frame)["ok"].item() for frame in (train, *others))
    assert not fitted.check(train * 1000)["ok"].item()


class Custom(pre.StandardScaler):
    """A subclass, which could compute anything."""


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Custom(), "Custom; it is a subclass"),
        (PCA(), "PCA; write it"),
        (make_pipeline(pre.StandardScaler(), Ridge()), r"Ridge.*pipeline\[:-1\]"),
        (pre.FunctionTransformer(np.tanh), "'tanh'"),
        (pre.SplineTransformer(extrapolation="periodic"), "'periodic'"),
        (pre.SplineTransformer(20, knots="quantile"), "tied knots on column 'whole'"),
        (make_pipeline(pre.PowerTransformer(), pre.KBinsDiscretizer()), "after PowerTransformer"),
    ],
)
def test_what_cannot_be_matched_is_refused_by_name(estimator, message):
    train = rows(0, gaps=False)
    with pytest.raises((TypeError, ValueError), match=message):
        ps.from_sklearn(estimator.fit(train[VARYING], train["tied"]))


def test_an_unfitted_estimator_and_an_imputer_that_let_none_through_are_refused():
    with pytest.raises(ValueError, match="StandardScaler is not fitted"):
        ps.from_sklearn(pre.StandardScaler())
    steps = make_pipeline(SimpleImputer(strategy="constant"), pre.OneHotEncoder())
    with pytest.raises(ValueError, match="missing_values=None"):
        ps.from_sklearn(steps.fit(pl.DataFrame({"c": ["a", None]})))


def test_a_saved_fit_loads_without_scikit_learn(tmp_path):
    ps.from_sklearn(pre.MinMaxScaler().fit([[0], [4]])).save(tmp_path / "fit.json")
    code = (
        "import sys, polars_scale as ps;"
        "print(ps.load(sys.argv[1]).transform_record({'x0': 1}), 'sklearn' in sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", code, tmp_path / "fit.json"], text=True)
    assert shown == "{'x0': 0.25} False\n"
