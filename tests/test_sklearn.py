import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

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
    assert (
        list(result.columns) == list(step.get_feature_names_out()) == ["k", "a", "k_u", "k_v", "z"]
    )
    assert result["z"].to_dict() == {7: 0, 5: 1}
    assert list(step.inverse_transform(result).columns) == ["k", "a"]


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
