import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from exact import columns, in_order, quantile, slack, usable, where_usable
from hypothesis import assume, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn import preprocessing
from sklearn.impute import SimpleImputer
from ways import NAN, WAYS, build, close, exactly, scaled

import polars_scale as ps

ways = st.sampled_from(list(WAYS.values()))
ends = st.sampled_from([(0, 1), (0.1, 0.7), (-0.3, 0.1), (-1e9, 1e-3)])


@given(columns(), ways, ends)
def test_minmax_hits_both_ends_and_keeps_order(series, way, ends):
    values = usable(series)
    low, high = min(values), max(values)
    assume(low < high)
    output = scaled(way, f"minmax{ends}", series)
    found = where_usable(series, output)
    assert [min(found), max(found)] == pl.Series(ends, dtype=pl.Float64).cast(
        output.dtype
    ).to_list()
    assert in_order(values, found)
    shares = [(y - ends[0]) / (ends[1] - ends[0]) for y in found]
    assert shares == close([(v - low) / (high - low) for v in values], abs=slack(series, math.inf))


@given(columns(), ways, st.integers(0, 2))
def test_zscore_matches_exact_arithmetic(series, way, ddof):
    values = usable(series)
    assume(min(values) < max(values) and len(values) > ddof)
    mean = sum(values) / len(values)
    std = math.sqrt(sum((v - mean) ** 2 for v in values) / (len(values) - ddof))
    found, tolerance = (
        where_usable(series, scaled(way, f"zscore(ddof={ddof})", series)),
        slack(series, std),
    )
    assert found == close([(v - mean) / std for v in values], rel=tolerance, abs=tolerance)
    assert in_order(values, found)
    assert [np.mean(found), np.std(found, ddof=ddof)] == close([0, 1], abs=4 * tolerance)


@given(columns(), ways)
def test_robust_and_winsorize_match_exact_quantiles(series, way):
    values = usable(series)
    lower, median, upper = (quantile(values, Fraction(n, 10)) for n in (1, 5, 7))
    spread = upper - lower or max(values) - min(values) or 1
    found = where_usable(series, scaled(way, "robust(quantiles=(0.1, 0.7))", series))
    tolerance = slack(series, spread)
    assert found == close([(v - median) / spread for v in values], rel=tolerance, abs=tolerance)
    found = where_usable(series, scaled(way, "winsorize(quantiles=(0.1, 0.7))", series))
    tolerance = slack(series, math.inf) * float(max(map(abs, values)))
    assert found == close([min(max(v, lower), upper) for v in values], abs=tolerance)


@given(
    columns(), ways, st.sampled_from(["minmax()", "zscore()", "robust()", "bin(4)", "quantile()"])
)
def test_missing_values_keep_their_places(series, way, call):
    output = scaled(way, call, series)
    gaps = series.cast(pl.Float64).fill_nan(None).is_null()
    assert output.cast(pl.Float64).fill_nan(None).is_null().equals(gaps)
    assert output.is_null().equals(series.is_null() if output.dtype.is_float() else gaps)


@given(
    columns([pl.Int8, pl.UInt32]),
    ways,
    st.integers(-(2**62), 2**62),
    st.integers(1, 1000),
    st.sampled_from(["minmax()", "zscore()"]),
)
def test_shifting_and_stretching_change_nothing(series, way, shift, factor, call):
    moved = series.cast(pl.Int64) * factor + shift
    assert scaled(way, call, moved).to_list() == close(
        scaled(way, call, series), abs=1e-12 + slack(series, 1) * 4
    )


@pytest.mark.parametrize(
    ("call", "peer"),
    [
        ("minmax(-1, 3)", preprocessing.MinMaxScaler((-1, 3))),
        ("zscore(ddof=0)", preprocessing.StandardScaler()),
        ("center()", preprocessing.StandardScaler(with_std=False)),
        ("maxabs()", preprocessing.MaxAbsScaler()),
        ("robust()", preprocessing.RobustScaler()),
        ("impute()", SimpleImputer()),
        ("impute('median')", SimpleImputer(strategy="median")),
    ],
)
def test_agrees_with_scikit_learn(way, call, peer):
    random = np.random.default_rng(0)
    table = random.lognormal(size=(8000, 2)) - [0, 3]
    table[random.random(table.shape) < 0.1] = NAN
    found = way(pl.DataFrame(table, ["a", "b"]), build(call, pl.col("a", "b")))
    np.testing.assert_allclose(found, peer.fit_transform(table), rtol=1e-12, atol=1e-12)


def test_impute_fills_null_and_nan(way):
    assert scaled(way, "impute(-1)", [1.0, None, NAN]).to_list() == exactly([1, -1, -1])


@pytest.mark.parametrize(
    ("call", "peer"),
    [
        ("zscore(ddof=0, center=False)", preprocessing.StandardScaler(with_mean=False)),
        ("robust(center=False)", preprocessing.RobustScaler(with_centering=False)),
    ],
)
@pytest.mark.parametrize("values", [[0, 3, 0, -1, 40, 7], [0.0, 2.5, NAN, 9.0], [4.0, 4.0]])
def test_without_centring_it_only_divides(way, call, peer, values):
    expected = peer.fit_transform(np.array(values, float)[:, None])[:, 0]
    assert scaled(way, call, values).to_list() == close(expected)


@pytest.mark.parametrize("call", ["zscore(center=False)", "robust(center=False)"])
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Int8, pl.Duration("ms")])
def test_division_alone_is_saved_and_inverts(call, dtype, tmp_path):
    frame = pl.DataFrame({"x": pl.Series([0, 7, None, 100, -3]).cast(dtype)})
    ps.fit(frame, build(call)).save(tmp_path / "fit.json")
    fitted = ps.load(tmp_path / "fit.json")
    output = fitted.transform(frame)
    assert output["x"][0] == 0
    assert fitted.inverse(output)["x"].to_list() == frame["x"].to_list()


def test_a_date_has_no_zero_to_keep():
    with pytest.raises(TypeError, match="subtract a starting time"):
        pl.Series([1, 2]).cast(pl.Date).scale.zscore(center=False)


@pytest.mark.parametrize("offset", [0, 10**6])
@pytest.mark.parametrize(
    "dtype", [pl.Float64, pl.Float32, pl.Int32, pl.Int64, pl.UInt64, pl.Decimal(20, 2)]
)
def test_long_columns_with_gaps_have_numpys_statistics(dtype, offset):
    values = np.random.default_rng(0).integers(0, 100, 700_000) + offset
    gaps = [None, math.nan, math.inf, -math.inf] if dtype.is_float() else [None]
    x = pl.concat([pl.Series(values).cast(dtype), pl.Series(gaps, dtype=dtype)])
    frame = pl.DataFrame({"x": x})
    ways = {
        "zscore()": (values - values.mean()) / values.std(ddof=1),
        "minmax()": (values - offset) / 99,
    }
    for call, expected in ways.items():
        found = ps.fit_transform(frame, build(call))["x"][: len(values)].to_numpy()
        np.testing.assert_allclose(found, expected, atol=1e-6 if dtype == pl.Float32 else 1e-12)


@pytest.mark.parametrize("value", [0.1, 1e308, True, 2**63 - 1])
def test_a_long_constant_column_scales_exactly(value):
    frame = pl.select(x=pl.repeat(value, 700_000))
    for call, expected in {"zscore()": 0, "minmax()": 0.5}.items():
        assert ps.fit_transform(frame, build(call))["x"].unique().to_list() == [expected]


LINEAR = [
    "zscore()",
    "zscore(center=False)",
    "minmax(0.1, 0.7)",
    "center()",
    "maxabs()",
    "impute()",
]
# Each column takes another branch of an inline step, and neighbours share a dtype or do not.
MIXED = pl.DataFrame(
    {
        "plain": [1.0, 2.0, 7.0, None],
        "larger": [-30.0, 20.0, 700.0, 5.0],
        "^gaps$": [float("nan"), 2.0, float("inf"), 5.0],
        "rounding": [0.3, 0.1 + 0.2, 0.3, 0.3],
        "offset": [1e9, 1e9 + 1, 1e9 + 2, 1e9 + 5],
        "counts": [1, 5, 2, 9],
        "stamps": [2**62, 2**62 + 1, 2**62 + 3, 2**62 + 8],
        "blank": [None] * 4,
        "narrow": pl.Series([1, 2, 3, 5], dtype=pl.Float32),
        "last": [4.0, 4.0, 4.0, 4.0],
    }
)


@pytest.mark.parametrize("copies", [1, 21])
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("call", LINEAR)
def test_each_selected_column_has_its_own_statistics(call, engine, copies):
    more = (pl.all().name.prefix(f"{i}_") for i in range(1, copies))
    frame, expr = MIXED.with_columns(more), build(call, pl.all())
    found = frame.lazy().select(expr).collect(engine=engine)
    assert_frame_equal(found, ps.fit_transform(frame, expr), rel_tol=1e-12, abs_tol=1e-12)


@pytest.mark.parametrize("others", [1, 250])
@pytest.mark.parametrize("call", ["zscore()", "minmax()"])
def test_a_range_past_the_limit_names_its_own_column(call, others):
    frame = pl.DataFrame({f"c{i}": [1.0, 2.0] for i in range(others)} | {"far": [0.0, 1e300]})
    with pytest.raises(pl.exceptions.InvalidOperationError, match="column 'far' has a range"):
        frame.select(build(call, pl.all()))


@pytest.mark.parametrize("call", LINEAR)
def test_ordinary_and_guarded_groups_may_be_mixed(call):
    frame = MIXED.select(pl.col(pl.Float64)).unpivot(variable_name="g", value_name="x")
    expr = build(call).over("g")
    assert_frame_equal(
        frame.with_columns(expr), ps.fit_transform(frame, expr), rel_tol=1e-12, abs_tol=1e-12
    )
