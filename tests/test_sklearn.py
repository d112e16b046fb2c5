import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import polars_scale as ps
from polars_scale.sklearn import Transformer

X = np.random.default_rng(10).lognormal(size=(90, 2)) * np.linspace(1, 9, 90)[:, None]
Y = np.log(X) @ [1, 2]
FRAME = pl.DataFrame(X, ["a", "b"])
ZSCORE = pl.all().scale.zscore(ddof=0)


@pytest.mark.parametrize("table", [FRAME, FRAME.to_pandas(), X], ids=["polars", "pandas", "numpy"])
def test_round_trip_in_the_kind_given(table):
    step = pickle.loads(pickle.dumps(clone(Transformer(ZSCORE)).fit(table)))
    result = step.transform(table)
    assert type(result) is type(table)
    np.testing.assert_allclose(result, StandardScaler().fit_transform(X))
    np.testing.assert_allclose(step.inverse_transform(result), X)


def test_names_order_and_index():
    table = pd.DataFrame({"k": ["u", "v"], "a": [1.0, 3.0]}, index=[7, 5])
    step = Transformer(pl.col("k").scale.onehot(), z=pl.col("a").scale.minmax()).fit(table)
    result = step.transform(table[["a", "k"]])
    assert list(result.columns) == list(step.get_feature_names_out()) == ["a", "k_u", "k_v", "z"]
    assert result["z"].to_dict() == {7: 0, 5: 1}
    pd.testing.assert_frame_equal(step.inverse_transform(result), table)


def test_set_output_survives_a_clone():
    as_pandas = clone(make_pipeline(Transformer(ZSCORE)).set_output(transform="pandas"))
    assert isinstance(as_pandas.fit_transform(FRAME), pd.DataFrame)
    assert isinstance(
        Transformer(ZSCORE).set_output(transform="polars").fit_transform(FRAME.to_pandas()),
        pl.DataFrame,
    )


def test_a_clone_is_unfitted():
    step = Transformer(ZSCORE, unseen="null").fit(FRAME)
    assert Transformer(**step.get_params()).fit(FRAME).fitted_.outputs == ["a", "b"]
    assert "unseen='null'" in repr(step)
    with pytest.raises(NotFittedError):
        clone(step).transform(FRAME)


@pytest.mark.parametrize("table", [FRAME, FRAME.to_pandas()], ids=["polars", "pandas"])
def test_a_grid_search_refits_on_each_fold(table):
    grid = {"transformer__exprs": [[ZSCORE], [pl.all().scale.minmax()]]}
    search = GridSearchCV(make_pipeline(Transformer(ZSCORE), Ridge(5)), grid, n_jobs=2).fit(
        table, Y
    )
    expected = [
        cross_val_score(make_pipeline(peer, Ridge(5)), X, Y).mean()
        for peer in (StandardScaler(), MinMaxScaler())
    ]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)


def test_inside_other_estimators():
    columns = ColumnTransformer([("log", Transformer(pl.all().scale.log()), ["a", "b"])])
    model = TransformedTargetRegressor(
        make_pipeline(columns, LinearRegression()), transformer=Transformer(pl.all().scale.log())
    )
    np.testing.assert_allclose(model.fit(FRAME, np.exp(Y)).predict(FRAME), np.exp(Y))


INAPPLICABLE = {
    "check_no_attributes_set_in_init": "it does not count `*exprs` as a parameter",
    "check_do_not_raise_errors_in_init_or_set_params": "it takes `**named_exprs` for one keyword",
    "check_estimators_overwrite_params": "it hashes pickles, which differ for a copied expression",
    "check_array_api_input": "Polars computes on the CPU, and not through the array API",
    "check_sample_weight_equivalence_on_dense_data": "it fits one estimator with and without them",
}
# Weights that no step names are an error, so these checks get steps that name them.
WEIGHT_CHECKS = [
    "check_sample_weights_pandas_series",
    "check_sample_weights_not_an_array",
    "check_sample_weights_list",
    "check_sample_weights_shape",
    "check_sample_weights_not_overwritten",
    "check_all_zero_sample_weights_error",
]


@pytest.mark.parametrize("check", WEIGHT_CHECKS)
def test_checks_of_weights(check):
    getattr(estimator_checks, check)("Transformer", Transformer(pl.all().scale.zscore(weights="w")))


def test_estimator_checks():
    expected = INAPPLICABLE | dict.fromkeys(WEIGHT_CHECKS, "no step names the weights")
    results = estimator_checks.check_estimator(
        Transformer(ZSCORE), expected_failed_checks=expected, on_skip=None
    )
    assert len(results) > 40
    assert {r["check_name"] for r in results if r["status"] != "passed"} <= expected.keys()


def test_fitting_leaves_the_parameters_alone():
    exprs = [ZSCORE]
    assert Transformer(exprs=exprs).fit(X).get_params()["exprs"] is exprs
    assert [id(expr) for expr in exprs] == [id(ZSCORE)]


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
        "check_global_set_output_transform_polars",
    ],
)
def test_checks_of_names_and_output(check):
    getattr(estimator_checks, check)("Transformer", Transformer(ZSCORE))


def test_untouched_pandas_columns_come_back_as_they_were():
    table = pd.DataFrame(
        {
            "a": [1.0, 2.0, 3.0],
            "id": pd.array([2**60 + 1, None, 3], "Int64"),
            "size": pd.Categorical(["s", "l", "s"], ["s", "m", "l"], ordered=True),
            "mixed": [1, "u", {"v": 2}],
            "band": pd.cut([1, 2, 3], 2),
            "month": pd.period_range("2020-01", periods=3, freq="M"),
            "flag": pd.array([True, None, False], "boolean"),
            "wave": [1j, 2, 3],
            "rare": pd.arrays.SparseArray([0, 0, 1]),
        }
    ).set_axis([4, 4, 2])
    step = Transformer(pl.col("a").scale.center().over("size")).fit(table)
    for rows in (table, table[1:2]):
        result = step.transform(rows)
        pd.testing.assert_frame_equal(result.drop(columns="a"), rows.drop(columns="a"))
        pd.testing.assert_frame_equal(step.inverse_transform(result), rows)
    assert step.transform(table)["a"].tolist() == [-1, 0, 1]
    with pytest.raises(TypeError, match="column 'mixed' is Object"):
        Transformer(pl.col("mixed").scale.zscore()).fit(table)


def test_integers_keep_their_digits_on_the_way_to_pandas():
    step = Transformer(pl.col("a").scale.center()).set_output(transform="pandas")
    result = step.fit_transform(pl.LazyFrame({"a": [1, 3], "id": [2**60 + 1, None]}))
    assert result["id"].tolist() == [2**60 + 1, pd.NA]


def test_numbers_keep_their_dtypes_and_order_on_the_way_to_pandas():
    frame = pl.DataFrame({"k": ["u", "v"], "n": [2**60 + 1, 2], "gap": [1, None], "on": True})
    frame = frame.with_columns(pl.col("gap").cast(pl.Int8), half=pl.lit(0.5, pl.Float32))
    step = Transformer(pl.col("k").scale.onehot()).set_output(transform="pandas")
    expected = frame.drop("k").hstack(frame["k"].to_dummies().cast(pl.UInt8)).to_pandas()
    pd.testing.assert_frame_equal(step.fit_transform(frame), expected)


@pytest.mark.parametrize("layout", [{"order": "C"}, {"order": "F"}, {"dtype": ">f8"}])
def test_a_later_change_to_an_array_does_not_show_in_the_result(layout):
    values = np.array([[0.0, 1], [4, 2]], **layout)
    step = Transformer(pl.col("x0").scale.minmax()).set_output(transform="polars")
    result = step.fit_transform(values)
    values[:] = 9
    assert result.rows() == [(0, 1), (1, 2)]


def test_a_code_without_a_category_says_where_strict_goes():
    step = Transformer(pl.col("k").scale.ordinal()).fit(pl.DataFrame({"k": ["u", "v"]}))
    with pytest.raises(ps.DataError, match=r"option of fitted_\.inverse"):
        step.inverse_transform(pl.DataFrame({"k": [2]}))


@pytest.mark.parametrize("categories", [[30, 10, 20, 10], ["w", "u", "v", "u"]])
@pytest.mark.parametrize("drop", [None, "first"])
def test_onehot_replaces_its_input(categories, drop):
    frame = pl.DataFrame({"k": categories})
    step = Transformer(pl.col("k").scale.onehot(drop_first=bool(drop))).fit(frame)
    peer = OneHotEncoder(drop=drop, sparse_output=False).fit(frame)
    np.testing.assert_array_equal(step.transform(frame), peer.transform(frame))
    assert list(step.get_feature_names_out()) == list(peer.get_feature_names_out())
    for rows in (frame, frame.shift()):
        assert_frame_equal(step.inverse_transform(step.transform(rows)), rows)


def test_only_the_encoded_inputs_are_replaced():
    frame = pl.DataFrame({"g": ["u", "u", "v", "v"], "a": [1.0, 2, 3, 5], "hour": [0, 6, 12, 18]})
    g, a, hour = map(pl.col, frame.columns)

    def names(*exprs):
        return Transformer(*exprs).fit_transform(frame).columns

    assert names(hour.scale.cyclic(24)) == ["g", "a", "hour_sin", "hour_cos"]
    assert names(a.scale.bin(2).over("g").scale.onehot()) == ["g", "hour", "a_0", "a_1"]
    assert names(ps.interact(g.scale.onehot(), "a")) == ["a", "hour", "g_u*a", "g_v*a"]
    assert names(hour.scale.center(), hour.scale.cyclic(24))[2:] == ["hour", "hour_sin", "hour_cos"]
    step = Transformer(g.scale.onehot(), a.scale.zscore().over("g"), hour.scale.cyclic(24))
    assert_frame_equal(
        step.inverse_transform(step.fit_transform(frame)),
        frame.with_columns(hour=pl.lit(None, pl.Float64)),
    )


def test_names_pass_through_a_step_that_gives_an_array():
    exprs = [ZSCORE, pl.col("x1").scale.cyclic(7), ps.interact("x0", "x1")]
    pipeline = make_pipeline(SimpleImputer(), Transformer(exprs)).fit(FRAME.to_pandas())
    assert list(pipeline.get_feature_names_out()) == ["a", "b", "b_sin", "b_cos", "a*b"]
    step = Transformer(pl.col("x0").scale.onehot()).fit([["x0"], ["x1"]])
    assert list(step.get_feature_names_out(["axis"])) == ["axis_x0", "axis_x1"]


@pytest.mark.parametrize(("fitted_on", "given"), [(X, FRAME), (FRAME, X)], ids=["frame", "array"])
def test_columns_go_by_position_if_one_side_has_no_names(fitted_on, given):
    with pytest.warns(UserWarning, match="feature names"):
        result = Transformer(ZSCORE).fit(fitted_on).transform(given)
    np.testing.assert_allclose(result, StandardScaler().fit_transform(X))


@pytest.mark.parametrize("convert", [list, lambda rows: np.array(rows, object)])
def test_rows_of_numbers_and_text(convert):
    rows = convert([[1, "u", "p"], [3, "v", "q"], [np.nan, "u", "r"]])
    step = Transformer(pl.col("x0").scale.impute(), pl.col("x1").scale.onehot())
    assert step.fit_transform(rows).tolist() == [[1, "p", 1, 0], [3, "q", 0, 1], [2, "r", 1, 0]]


@pytest.mark.parametrize(
    "expr", [pl.all().scale.quantile(), pl.all().scale.log().scale.quantile().scale.zscore()]
)
def test_a_prediction_past_the_range_gives_the_nearest_end(expr):
    x = np.arange(1.0, 11)[:, None]
    model = TransformedTargetRegressor(LinearRegression(), transformer=Transformer(expr))
    predicted = model.fit(x, x[:, 0] ** 2).predict([[-50], [4], [50]])
    np.testing.assert_allclose(predicted, [1, 16, 100])


def test_the_nearest_end_is_that_of_the_group():
    frame = pl.DataFrame({"g": [1, 1, 2, 2, 2], "y": [1.0, 2, 10, 20, 40]})
    step = Transformer(pl.col("y").scale.quantile().scale.zscore().over("g")).fit(frame)
    predicted = frame.with_columns(y=pl.Series([-9, 9, -9, 9, None], dtype=pl.Float64))
    assert step.inverse_transform(predicted)["y"].to_list() == pytest.approx([1, 2, 10, 40, None])


def test_a_power_extrapolates_until_it_has_no_inverse():
    step = Transformer(pl.all().scale.boxcox(1, standardize=False)).fit([[2.0], [5.0]])
    np.testing.assert_allclose(step.inverse_transform([[-3.0], [9.0]]), [[2], [10]])


def test_a_misspelt_option():
    with pytest.raises(TypeError, match="`unsen` is neither an option here nor an expression"):
        Transformer(ZSCORE, unsen="null")
