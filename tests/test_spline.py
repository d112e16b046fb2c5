import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from sklearn.preprocessing import SplineTransformer
from ways import INF, NAN, WAYS, close

import polars_scale as ps

x = pl.col("x")
methods = pytest.mark.parametrize("method", ["uniform", "quantile"])
SKEWED = np.random.default_rng(0).lognormal(size=40)


def basis(way, values, *args, dtype=None, **options):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=dtype)})
    return way(frame, x.scale.spline(*args, **options)).drop("x")


@methods
def test_gives_the_columns_of_scikit_learn(way, method):
    found = basis(way, SKEWED, method=method)
    assert found.columns == [f"x_sp{i}" for i in range(7)]
    expected = SplineTransformer(knots=method).fit_transform(SKEWED[:, None])
    np.testing.assert_allclose(found, expected, atol=1e-13)


@methods
@pytest.mark.parametrize(("knots", "degree"), [(2, 1), (2, 3), (3, 2), (4, 5), (30, 4)])
def test_new_values_are_flat_beyond_the_range(method, knots, degree, tmp_path):
    fitted = ps.fit(
        pl.DataFrame({"x": SKEWED}), x.scale.spline(knots, degree=degree, method=method)
    )
    fitted.save(tmp_path / "fit.json")
    new = np.linspace(-2, 9, 100)
    found = ps.load(tmp_path / "fit.json").transform(pl.DataFrame({"x": new})).drop("x")
    peer = SplineTransformer(knots, degree, knots=method).fit(SKEWED[:, None])
    np.testing.assert_allclose(found, peer.transform(new[:, None]), atol=1e-13)


@methods
def test_gaps_stay_missing_and_infinities_take_the_ends(way, method):
    found = basis(way, [None, NAN, -INF, INF, 0.0, 1.0, 4.0], 3, method=method)
    assert found.row(0) == (None,) * 5
    assert np.isnan(found.row(1)).all()
    assert found[2:4].rows() == found[[4, 6]].rows()


@methods
@pytest.mark.parametrize("values", [[0.3, 0.3, None], [0.3, 0.1 + 0.2, None], [7, 7, None]])
def test_a_constant_is_at_the_first_knot(way, method, values):
    found = basis(way, values, 3, degree=1, method=method)
    assert found.rows() == [(1, 0, 0), (1, 0, 0), (None, None, None)]


@given(
    st.lists(st.integers(0, 3), min_size=3, max_size=20).filter(lambda v: len(set(v)) > 1),
    st.integers(2, 6),
    st.integers(1, 3),
    st.sampled_from(list(WAYS.values())),
)
def test_tied_knots_give_the_splines_of_repeated_knots(values, knots, degree, way):
    found = basis(way, values, knots, degree=degree, method="quantile").to_numpy()
    inner = np.quantile(values, np.linspace(0, 1, knots)).round(12)
    steps = np.arange(1, degree + 1)
    below, above = (inner[1] - inner[0]) * steps[::-1], (inner[-1] - inner[-2]) * steps
    all_knots = np.concatenate([inner[0] - below, inner, inner[-1] + above])
    # At the top knot, the splines take their limits from within the range.
    at = np.minimum(values, inner[-1] - 1e-12)
    expected = BSpline(all_knots, np.eye(knots + degree - 1), degree)(at)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert (found >= 0).all()
    assert list(found.sum(axis=1)) == close([1] * len(values))


@methods
@pytest.mark.parametrize(
    "values",
    [
        [2**62, 2**62 + 1, 2**62 + 4],
        [0.0, 1e-310, 4e-310],
        [0.0, 1e280, 4e280],
        [dt.date(2026, 1, day) for day in (1, 2, 5)],
    ],
)
def test_units_and_offsets_do_not_matter(way, method, values):
    expected = SplineTransformer(3, knots=method).fit_transform([[0], [1], [4]])
    np.testing.assert_allclose(basis(way, values, 3, method=method), expected, atol=1e-12)


def test_an_outlier_costs_quantile_knots_no_digits(way):
    found = basis(way, [-1e30, 0.0, 1.0, 3.0, 4.0], 3, degree=1, method="quantile")
    assert list(found.row(3)) == close([0, 1 / 3, 2 / 3])


def test_float32_stays_float32(way):
    assert set(basis(way, [1, 2, 3], dtype=pl.Float32).dtypes) == {pl.Float32}


def test_even_knots_can_be_updated():
    old, new = pl.DataFrame({"x": [2, 3]}), pl.DataFrame({"x": [0, 4]})
    fitted = ps.fit(old, x.scale.spline(3, degree=1)).updated(new)
    assert fitted.transform(old).drop("x").rows() == [(0, 1, 0), (0, 0.5, 0.5)]


@methods
def test_the_plan_grows_linearly_with_the_knots(method):
    frame = pl.DataFrame({"x": SKEWED})

    def size(knots):
        fitted = ps.fit(frame, x.scale.spline(knots, method=method))
        return len(fitted.transform(frame.lazy()).explain(optimized=False))

    assert size(100) < 12 * size(10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"knots": 1}, "`knots` must be an integer from 2 to 100"),
        ({"knots": 101}, "`knots` must be an integer from 2 to 100"),
        ({"degree": 0}, "`degree` must be an integer from 1 to 5"),
        ({"method": "kmeans"}, "`method` must be one of"),
        ({"weights": "w"}, "add method='quantile'"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(options, message):
    with pytest.raises(ValueError, match=message):
        x.scale.spline(**options)
