import mpmath
import numpy as np
import polars as pl
import pytest
from exact import columns, in_order, usable, where_usable
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from ways import WAYS, build, close, scaled

import polars_scale as ps

BIG = 1_800_000_000_000_000_000


def curve(method, x, lmbda):
    x = mpmath.mpf(x)
    if method == "yeojohnson":
        return curve("boxcox", 1 + x, lmbda) if x >= 0 else -curve("boxcox", 1 - x, 2 - lmbda)
    return mpmath.log(x) if lmbda == 0 else (x**lmbda - 1) / lmbda


def standardised(ys):
    mean = mpmath.fsum(ys) / len(ys)
    std = mpmath.sqrt(mpmath.fsum((y - mean) ** 2 for y in ys) / (len(ys) - 1))
    return [float((y - mean) / std) for y in ys], std


def likelihood(method, values, lmbda):
    logs = [curve(method, x, 0) if x >= 0 else curve(method, x, 2) for x in values]
    _, std = standardised([curve(method, x, lmbda) for x in values])
    return (lmbda - 1) * mpmath.fsum(logs) / len(values) - mpmath.log(std)


def learned(fitted):
    return fitted.stats.filter(statistic="lmbda")["value"].item()


@pytest.mark.parametrize(
    ("method", "values"),
    [
        ("boxcox", [162, 211, 216, 218, 219, 221]),
        ("boxcox", [500, 501, 502, 504, 530]),
        ("boxcox", [1e-9, 3e-4, 2.0, 7e3, 1e12]),
        ("yeojohnson", [162, 211, 216, 218, 219, 221]),
        ("yeojohnson", [-500, -501, -502, -504, -530]),
        ("yeojohnson", [-3.5, -1.0, 0.0, 0.2, 40.0, 900.0]),
        ("yeojohnson", [-900.0, -40.0, -0.2, 0.0, 1.0, 3.5]),
        ("yeojohnson", [0, 0, 0, 0, 0, 0, 1]),
        ("yeojohnson", [-1e-3, 0.0, 1e-4, 2e-4, 3e-4]),
    ],
)
def test_the_power_maximises_the_likelihood_and_inverts(method, values):
    frame, expr = pl.DataFrame({"x": values}), build(f"{method}()")
    fitted = ps.fit(frame, expr)
    with mpmath.workdps(400):
        lmbda = mpmath.mpf(learned(fitted))
        peak = likelihood(method, values, lmbda)
        step = 1e-6 * (abs(lmbda) + 0.01)
        assert peak > max(likelihood(method, values, lmbda + side) for side in (step, -step))
        expected, _ = standardised([curve(method, x, lmbda) for x in values])
    assert fitted.transform(frame)["x"].to_list() == close(expected, abs=1e-11)
    assert frame.select(expr)["x"].to_list() == close(expected, abs=1e-6)
    assert fitted.inverse(fitted.transform(frame))["x"].to_list() == close(
        values, rel=1e-9, abs=1e-13
    )


@pytest.mark.parametrize("lmbda", [-67, -2, -1e-12, 0, 0.5, 1, 2, 2 + 1e-12, 146])
@pytest.mark.parametrize(
    ("method", "values"),
    [("boxcox", [500, 501, 530.5]), ("yeojohnson", [-2000, -0.5, 0, 1e-3, 1990, 2000])],
)
def test_a_given_power_stays_finite(way, lmbda, method, values):
    with mpmath.workdps(400):
        expected, _ = standardised([curve(method, x, mpmath.mpf(lmbda)) for x in values])
    assert scaled(way, f"{method}({lmbda})", values, pl.Float64).to_list() == close(
        expected, abs=1e-12
    )


@pytest.mark.parametrize("lmbda", [-2, 0, 1e-14, 0.5, 2, 3])
@pytest.mark.parametrize("method", ["boxcox", "yeojohnson"])
def test_unstandardised_values(lmbda, method):
    values = [1e-9, 0.3, 1.0, 1 + 1e-12, 7.0, 1e9] + (
        [0.0, -1e-9, -4.0] if method == "yeojohnson" else []
    )
    with mpmath.workdps(60):
        expected = [float(curve(method, x, mpmath.mpf(lmbda))) for x in values]
    for way in ("eager", "fitted"):
        found = scaled(WAYS[way], f"{method}({lmbda}, standardize=False)", values)
        assert found.to_list() == close(expected, rel=1e-13)


def test_new_data_on_the_other_side_of_zero():
    train, new = [2.0, 3.0, 9.0], [-4.0, -0.1, 0.0, 20.0]
    fitted = ps.fit(pl.DataFrame({"x": train}), build("yeojohnson(-0.5)"))
    known = stats.yeojohnson(np.array(train), -0.5)
    found = fitted.transform(pl.DataFrame({"x": new}))
    assert found["x"].to_list() == close(
        (stats.yeojohnson(np.array(new), -0.5) - known.mean()) / known.std(ddof=1)
    )
    assert fitted.inverse(found)["x"].to_list() == close(new, abs=1e-13)


@pytest.mark.parametrize("method", ["boxcox", "yeojohnson"])
def test_close_64_bit_integers_stay_apart(way, method):
    assert scaled(way, f"{method}(1)", [BIG, BIG + 100, BIG + 200]).to_list() == close(
        [-1, 0, 1], abs=1e-12
    )
    found = scaled(way, f"{method}()", [BIG + n for n in (0, 1, 2, 4, 30)])
    assert found.to_list() == close(
        scaled(way, f"{method}()", [10**9 + n for n in (0, 1, 2, 4, 30)]), abs=1e-6
    )


@pytest.mark.parametrize("shape", ["skewed", "signed", "outlier", "counts"])
def test_large_columns_agree_with_scipy(shape, small_memory):
    random = np.random.default_rng(3)
    values = {
        "skewed": random.gamma(0.7, 30, 80_000),
        "signed": random.lognormal(size=80_000) - 2,
        "outlier": np.append(random.normal(1000, 1, 80_000), 1e3 + 300),
        "counts": random.poisson(3, 80_000).astype(float),
    }[shape]
    frame = pl.DataFrame({"x": values})
    lmbda = learned(ps.fit(frame, build("yeojohnson()")))
    assert learned(ps.fit(frame.lazy(), build("yeojohnson()"))) == pytest.approx(lmbda, rel=1e-7)
    if shape == "outlier":
        assert lmbda == pytest.approx(stats.boxcox_normmax(values + 1, method="mle"), rel=1e-5)
    else:
        assert lmbda == pytest.approx(stats.yeojohnson_normmax(values), abs=1e-6)


@given(columns(), st.sampled_from(list(WAYS.values())))
def test_output_is_standard_and_in_order(series, way):
    values = usable(series)
    assume(min(values) < max(values))
    found = where_usable(series, scaled(way, "yeojohnson()", series))
    assert [np.mean(found), np.std(found, ddof=1)] == close([0, 1], abs=1e-6)
    assert in_order(values, found, 1e-12)


def test_a_value_without_a_preimage():
    fitted = ps.fit(pl.DataFrame({"x": [1.0, 2.0]}), build("yeojohnson(-0.5, standardize=False)"))
    outputs = pl.DataFrame({"x": [1.0, 3.0]})
    with pytest.raises(
        pl.exceptions.InvalidOperationError, match="'x' has values that no original value maps to"
    ):
        fitted.inverse(outputs)
    assert fitted.inverse(outputs, strict=False)["x"].to_list() == close([3, None])


def test_new_data_that_would_overflow():
    fitted = ps.fit(pl.DataFrame({"x": [1.0, 2.0]}), build("boxcox(3, standardize=False)"))
    with pytest.raises(pl.exceptions.InvalidOperationError, match="'x' would overflow"):
        fitted.transform(pl.DataFrame({"x": [1e200]}))
