"""`Transformer` with a target, weights, folds, row-wise expressions and `remainder`."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polars_scale as ps
from polars_scale.sklearn import Transformer

c = pl.col
RANDOM = np.random.default_rng(11)
X, WEIGHTS = RANDOM.normal(size=(60, 2)), RANDOM.random(60)
Y = (X[:, 0] > 0.3).astype(int)
FRAME = pl.DataFrame(X, ["a", "b"])
WEIGHTED = pl.all().scale.zscore(ddof=0, weights="weight")


@pytest.mark.parametrize("table", [FRAME, FRAME.lazy(), FRAME.to_pandas(), X])
def test_sample_weight_is_the_weights_that_steps_name(table):
    expected = StandardScaler().fit_transform(X, sample_weight=WEIGHTS)
    step = Transformer(WEIGHTED)
    np.testing.assert_allclose(step.fit_transform(table, sample_weight=WEIGHTS), expected)
    np.testing.assert_allclose(step.transform(table), expected)


@pytest.mark.parametrize(
    "y", [Y, Y.tolist(), Y[:, None], Y == 1, pl.Series(Y), pd.Series(Y, index=range(60, 0, -1))]
)
def test_y_is_the_target_that_steps_name(y):
    result = Transformer(c("a").scale.bin(2, target="outcome")).fit_transform(FRAME, y)
    assert_frame_equal(result, FRAME.with_columns(a=pl.Series(Y, dtype=pl.UInt32)))


def test_a_target_may_be_computed_from_labels():
    step = Transformer(c("a").scale.bin(2, target=c("y") == "bad"))
    assert step.fit_transform(FRAME, np.array(["good", "bad"])[Y])["a"].to_list() == Y.tolist()


def test_no_expression_can_make_a_feature_of_y():
    binned = c("a").scale.bin(2, target="y").alias("bin")
    others = [pl.all().scale.zscore(), pl.last().alias("last"), pl.sum_horizontal("*").alias("sum")]
    result = Transformer(binned, others).fit_transform(FRAME, Y)
    assert_frame_equal(result.drop("bin"), FRAME.with_columns(others))
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="'y'"):
        Transformer(binned, leak=c("y") * 2).fit(FRAME, Y)


def test_a_target_or_weights_within_x_is_left_out_and_not_needed_again():
    step = Transformer(c("a").scale.bin(2, target="y", weights="w"))
    result = step.fit_transform(FRAME.with_columns(y=Y, w=WEIGHTS), 1 - Y)
    assert result.columns == list(step.get_feature_names_out()) == ["a", "b"]
    assert_frame_equal(step.transform(FRAME), result)


IDS = pl.DataFrame({"id": RANDOM.integers(0, 500, 2000)})
NOISE = RANDOM.normal(size=2000)
ENCODED = c("id").scale.target_encode("y", fold="fold")


def test_dealt_folds_keep_each_row_from_its_own_target():
    step = Transformer(ENCODED)
    result = step.fit_transform(IDS, NOISE)
    assert result.columns == ["id"]
    assert abs(np.corrcoef(result["id"], NOISE)[0, 1]) < 0.1
    assert_frame_equal(clone(step).fit_transform(IDS, NOISE), result)
    slope = make_pipeline(step, LinearRegression()).fit(IDS, NOISE)[-1].coef_[0]
    assert abs(slope) < 0.5


def test_a_fold_within_x_counts_in_transform_too():
    frame = IDS.with_row_index("fold")
    expected = ps.fit_transform(frame.with_columns(y=NOISE), ENCODED, remainder="drop")
    step = Transformer(ENCODED).fit(frame, NOISE)
    assert_frame_equal(step.transform(frame), expected)
    assert step.transform(IDS)["id"].n_unique() <= 500


@pytest.mark.parametrize("routing", [False, True])
def test_cross_validation_splits_the_weights(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        step, model = Transformer(WEIGHTED), LinearRegression()
        if routing:
            step.set_fit_request(sample_weight=True)
            model.set_fit_request(sample_weight=False).set_score_request(sample_weight=True)
        params = {"sample_weight" if routing else "transformer__sample_weight": WEIGHTS}
        found = cross_validate(
            make_pipeline(step, model), FRAME, Y, cv=2, params=params, return_estimator=True
        )
    means = found["estimator"][0][0].fitted_.stats.filter(statistic="mean")["value"]
    np.testing.assert_allclose(means, np.average(X[30:], 0, WEIGHTS[30:]))


@pytest.mark.parametrize(
    ("exprs", "given", "message"),
    [
        (pl.all().scale.zscore(), {"sample_weight": WEIGHTS}, "no step would use"),
        (c("a").scale.zscore(weights=c("b").abs()), {"sample_weight": WEIGHTS}, "no step would"),
        (WEIGHTED, {}, "pass it to fit as `sample_weight`"),
        (WEIGHTED, {"sample_weight": WEIGHTS[:9]}, "one value for each of the 60 rows"),
        (c("a").scale.bin(target="y"), {}, "pass it to fit as `y`"),
        (c("a").scale.bin(target="y"), {"y": X}, r"got the shape \(60, 2\)"),
        ([c("a").scale.bin(target="y"), c("b").scale.bin(target="z")], {"y": Y}, "only one"),
    ],
)
def test_what_is_missing_or_unused_is_an_error(exprs, given, message):
    with pytest.raises(ValueError, match=message):
        Transformer(exprs).fit(FRAME, **given)


def test_remainder_drop_gives_and_needs_only_what_the_steps_do():
    table = pd.DataFrame({"note": ["u", "v"], "a": [1.0, 3.0], "b": [2, 4]}, index=[7, 5])
    step = clone(Transformer(c("a").scale.minmax(), ratio=c("a") / c("b"), remainder="drop"))
    result = step.fit(table).transform(table[["b", "a"]])
    pd.testing.assert_frame_equal(
        result, pd.DataFrame({"a": [0.0, 1], "ratio": [0.5, 0.75]}, [7, 5])
    )
    assert list(step.get_feature_names_out()) == ["a", "ratio"]
    restored = step.inverse_transform(result)
    assert restored["a"].tolist() == [1, 3]
    assert restored[["note", "b"]].isna().all(axis=None)
    assert list(step.set_params(remainder="keep").fit_transform(table)) == [*table, "ratio"]


def test_row_wise_expressions_see_a_gap_in_pandas_as_null():
    table = pd.DataFrame({"a": [1.0, np.nan, 3]})
    step = Transformer(c("a").fill_null(5).scale.minmax(), gap=c("a").is_null())
    assert step.fit_transform(table).to_dict("list") == {"a": [0, 1, 0.5], "gap": [0, 1, 0]}


def test_an_expression_as_the_group_key():
    days = [dt.date(2020, month, day) for month in (1, 2) for day in (1, 2)]
    frame = pl.DataFrame({"day": days, "y": [1.0, 2, 10, 20]})
    step = Transformer(c("y").scale.quantile().over(c("day").dt.month()))
    assert step.fit_transform(frame)["y"].to_list() == [0, 1, 0, 1]
    predicted = frame.with_columns(y=pl.Series([-9, 0.5, 0.5, 9], dtype=pl.Float64))
    assert step.inverse_transform(predicted)["y"].to_list() == pytest.approx([1, 1.5, 15, 20])
