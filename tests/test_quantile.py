from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from exact import columns, in_order, quantile, usable, where_usable
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.preprocessing import QuantileTransformer
from ways import WAYS, build, close, scaled

import polars_scale as ps
from polars_scale._engines.polars.query import Query
from polars_scale._formula.nodes import Input

ways = st.sampled_from(list(WAYS.values()))


@given(columns([pl.Int8, pl.Int64, pl.UInt64]), st.sampled_from([2, 5, 1000]), ways)
def test_matches_exact_interpolation(series, most, way):
    values = usable(series)
    last = min(len(values), most) - 1
    knots = [quantile(values, Fraction(i, last)) for i in range(last + 1)]

    def position(value):
        if ties := [i for i, knot in enumerate(knots) if knot == value]:
            return Fraction(ties[0] + ties[-1], 2)
        i = sum(knot < value for knot in knots) - 1
        return i + (value - knots[i]) / (knots[i + 1] - knots[i])

    found = where_usable(series, scaled(way, f"quantile({most})", series))
    assert found == close([position(value) / last for value in values], abs=1e-12)


@given(columns(), st.sampled_from(["uniform", "normal"]))
def test_keeps_order_and_inverts(series, output):
    frame = series.cast(pl.Float64).to_frame()
    fitted = ps.fit(frame, build(f"quantile(output={output!r})"))
    values, result = usable(frame["x"]), fitted.transform(frame)
    assert in_order(values, where_usable(series, result["x"]))
    tolerance = 1e-12 * float(max(map(abs, values)))
    assert where_usable(series, fitted.inverse(result)["x"]) == close(values, abs=tolerance)


def test_agrees_with_scikit_learn(way):
    values = np.random.default_rng(4).lognormal(size=7000)
    peer = QuantileTransformer(subsample=None).fit(values[:, None])
    # scikit-learn's own quantiles are linear only up to version 1.9.
    peer.quantiles_ = np.quantile(values[:, None], peer.references_, axis=0)
    expected = peer.transform(values[:, None])[:, 0]
    np.testing.assert_allclose(scaled(way, "quantile()", values), expected, atol=1e-11)
    normal = special.ndtri(expected.clip(0.5 / 7000, 1 - 0.5 / 7000))
    np.testing.assert_allclose(scaled(way, "quantile(output='normal')", values), normal, atol=1e-9)


def test_the_normal_score_holds_for_a_trillion_rows():
    tails = np.logspace(-12.4, -0.3, 3000)
    levels = np.concatenate([tails, 1 - tails, [0.5]])
    query = Query({"score": Input("p", pl.Float64()).apply("normal_score")})
    found = query.select(pl.LazyFrame({"p": levels})).collect()
    np.testing.assert_allclose(found.to_series(), special.ndtri(levels), rtol=0, atol=1e-9)


def test_flat_beyond_the_training_range():
    fitted = ps.fit(pl.DataFrame({"x": [0, 0, 0, 1, 2]}), build("quantile()"))
    assert fitted.transform(pl.DataFrame({"x": [-9, 0, 1.5, 9]}, strict=False))["x"].to_list() == [
        0,
        0.25,
        0.875,
        1,
    ]
    with pytest.raises(pl.exceptions.InvalidOperationError, match="no original value"):
        fitted.inverse(pl.DataFrame({"x": [1.5]}))
