"""Inputs on which a scaler can lose data, go silently wrong, or stop a job that is valid."""

import datetime as dt
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from ways import INF, NAN, WAYS, build, close, exactly, scaled

import polars_scale as ps

x = pl.col("x")
UNIT_PRICES = [round(q * 19.99, 2) / q for q in (1, 3, 7, 9, 11, 13)]


def transformed(train, call, new, dtype=None):
    fitted = ps.fit(pl.DataFrame({"x": train}), build(call))
    return fitted.transform(pl.DataFrame({"x": pl.Series(new, dtype=dtype)}))["x"].to_list()


@pytest.mark.parametrize(
    ("expr", "taken"),
    [
        (pl.col("pay").scale.onehot(), "pay_fee"),
        (pl.col("pay").scale.onehot().scale.zscore().name.suffix("z"), "pay_feez"),
        (x.scale.poly(2), "x^2"),
        (x.scale.cyclic(7), "x_sin"),
        (ps.interact("x", "x"), "x*x"),
    ],
)
def test_a_name_that_we_make_up_never_overwrites_a_column(expr, taken):
    frame = pl.DataFrame({"pay": ["cash", "card", "fee"], "x": [1, 2, 3]})
    crowded = frame.with_columns(pl.lit(2.5).alias(taken))
    for attempt in (
        lambda: ps.fit(crowded, expr),
        lambda: ps.fit_transform(crowded, expr),
        lambda: ps.fit_transform(crowded.lazy(), expr).collect(),
        lambda: ps.fit(frame, expr).transform(crowded),
        lambda: ps.fit(frame, x.scale.center().alias(taken)).then(frame, expr),
    ):
        with pytest.raises(ValueError, match="already has one") as error:
            attempt()
        assert f"'{taken[:3] if 'pay' in taken else 'x'}'" in str(error.value)
        assert repr(taken) in str(error.value)
    assert taken in ps.fit_transform(crowded, expr, remainder="drop").columns


def test_a_new_category_never_overwrites_a_column_and_an_alias_may():
    frame = pl.DataFrame({"pay": ["cash", "fee"], "pay_fee": [2, 3]})
    with pytest.raises(ValueError, match="'pay_fee', and the frame already has one"):
        ps.fit(frame[:1], pl.col("pay").scale.onehot()).updated(frame)
    assert ps.fit_transform(frame, pay_fee=pl.col("pay_fee").scale.poly(2)).row(1) == ("fee", 9)


@pytest.mark.parametrize("way", ["eager", "streaming", "fitted", "fit_transform", "parts"])
def test_a_selector_leaves_out_its_own_keys(way):
    frame = pl.DataFrame({"store": [7, 7, 9, 9], "x": [0, 2, 0, 4], "town": list("aabb")})
    expected = frame.with_columns(x=pl.Series([0.0, 1.0, 0.0, 1.0]))
    for expr in (
        cs.numeric().scale.minmax().over("store"),
        pl.all().scale.center().scale.minmax().over("store", cs.string()),
        ps.normalize_rows(cs.numeric()).over("store"),
    ):
        assert_frame_equal(WAYS[way](frame, expr), expected)
    for named in (pl.col("store"), pl.col("x", "store")):
        with pytest.raises(ValueError, match="names its own group key 'store'"):
            WAYS[way](frame, named.scale.zscore().over("store"))


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Decimal(3, 1)])
@pytest.mark.parametrize(
    ("closed", "bins"), [("left", [0, 1, 2, 3, 3]), ("right", [0, 0, 1, 2, 3])]
)
def test_a_value_within_rounding_of_a_learned_edge_is_on_it(way, dtype, closed, bins):
    tenths = pl.Series([Decimal(n) / 10 for n in range(1, 6)]).cast(dtype)
    assert scaled(way, f"bin(4, closed={closed!r})", tenths).to_list() == bins
    assert scaled(way, "zscore().scale.bin(2)", [3, 4, 4, 5, 5]).to_list() == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("dtypes", [(pl.Float64, pl.Float32), (pl.Float32, pl.Float64)])
def test_given_edges_and_categories_meet_new_floats_as_inline(dtypes):
    train = pl.Series([0.7, 0.9], dtype=dtypes[0])
    assert transformed(train, "bin([0.7, 0.9])", [0.7, 0.9], dtypes[1]) == [1, 2]
    fitted = ps.fit(train.to_frame("x"), x.scale.onehot([0.7, 0.9]), remainder="drop")
    assert fitted.transform(pl.DataFrame({"x": [0.9]}, {"x": dtypes[1]})).row(0) == (0, 1)


@pytest.mark.parametrize(
    "values", [[0, 0, 0, 0, 0, 6, 7], [1, 2, 9, 9, 9], [5, 5], [1, 2, 3, 4, 5]]
)
@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int64, pl.Float32, pl.Float64])
@pytest.mark.parametrize("method", ["uniform", "quantile", "kmeans"])
@pytest.mark.parametrize("closed", ["left", "right"])
def test_reported_edges_reproduce_the_bins(values, dtype, method, closed):
    series = pl.Series("x", values, dtype)
    frame = (series / 10 if dtype.is_float() else series).to_frame()
    fitted = ps.fit(frame, x.scale.bin(4, method=method, closed=closed))
    edges = fitted.stats.filter(statistic="edges")["value"]
    assert_frame_equal(frame.select(x.scale.bin(edges, closed=closed)), fitted.transform(frame))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("dtype", "tolerance"), [(pl.Float64, 1e-6), (pl.Float32, 1e-3)])
def test_a_learned_power_keeps_a_sparse_column_apart(way, sign, dtype, tolerance):
    values = pl.Series("x", [0] * 995 + [20, 35, 50, 80, 400], dtype) * sign
    assert scaled(way, "yeojohnson()", values).n_unique() == 6
    fitted = ps.fit(values.to_frame(), x.scale.yeojohnson())
    back = fitted.inverse(fitted.transform(values.to_frame()))["x"]
    assert back.to_list() == close(values, abs=400 * tolerance)


def test_a_bounded_power_is_as_near_the_most_likely_as_it_can_be():
    values = np.array([0.0] * 995 + [20, 35, 50, 80, 400])
    fitted = ps.fit(pl.DataFrame({"x": values}), x.scale.yeojohnson())
    lmbda = fitted.stats.filter(statistic="lmbda")["value"].item()
    assert stats.yeojohnson_llf(lmbda - 0.1, values) > stats.yeojohnson_llf(lmbda, values)
    # One ulp of the curve's height, over its slope at 400, is then about the error allowed.
    assert 1e-7 < 2.0**-52 / -lmbda / 401 ** (lmbda - 1) / 400 < 1e-6


@pytest.mark.parametrize("call", ["yeojohnson()", "boxcox()"])
def test_a_learned_power_stays_within_float64(call):
    years = [2018] * 2 + [2019] * 3 + [2020] * 15
    assert 5 < transformed(years, call, [2025])[0] < 10


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        *((call, 0) for call in ("zscore()", "center()", "robust()", "yeojohnson()", "boxcox()")),
        *((f"bin(3, method={method!r})", 0) for method in ("uniform", "quantile", "kmeans")),
        ("bin(3, closed='right')", 0),
        ("log().scale.zscore()", 0),
        ("minmax()", 0.5),
        ("quantile()", 0.5),
        ("maxabs()", 1),
    ],
)
def test_floats_that_differ_by_rounding_are_a_constant(way, call, expected):
    assert len(set(UNIT_PRICES)) > 1
    assert scaled(way, call, UNIT_PRICES).to_list() == [expected] * 6
    narrow = pl.Series([1, 1 + 2**-23, 1 + 2**-21], dtype=pl.Float32) * 4
    assert scaled(way, call, narrow).to_list() == [expected] * 3


def test_where_rounding_ends(way):
    assert transformed(UNIT_PRICES, "zscore()", [20.99, INF]) == close([1, INF])
    assert scaled(way, "minmax()", [1.5, 1.5 + 4 * 2**-52]).to_list() == [0.5, 0.5]
    assert scaled(way, "minmax()", [1.5, 1.5 + 5 * 2**-52]).to_list() == [0, 1]
    assert scaled(way, "minmax()", [2**52, 2**52 + 1]).to_list() == [0, 1]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("zscore()", 1000 / np.std([1000, 2000, 3000, 1500], ddof=1)),
        ("minmax()", 0.5 + 1000 / 2000),
        ("robust()", 1000 / 2000),
        ("center().scale.maxabs()", 1000 / 1000),
    ],
)
def test_a_group_without_spread_borrows_that_of_all_rows(call, expected):
    train = pl.DataFrame({"g": list("aaab"), "x": [1000, 2000, 3000, 1500]})
    new = pl.DataFrame({"g": ["b"], "x": [2500]})
    for data in (train, [train[:2].lazy(), train[2:]]):
        fitted = pickle.loads(pickle.dumps(ps.fit(data, build(call).over("g"))))
        assert fitted.transform(new)["x"].to_list() == close([expected])
        assert_frame_equal(fitted.inverse(fitted.transform(new)), new, check_dtypes=False)


@pytest.mark.parametrize(
    "call",
    [
        *("minmax()", "minmax(-3, 11)", "zscore()", "center()", "maxabs()", "robust()"),
        *("quantile()", "quantile(output='normal')", "yeojohnson()", "boxcox()", "log()"),
        *("log10()", "log1p().scale.zscore().scale.minmax()", "symlog()"),
    ],
)
@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Int64])
def test_whole_numbers_invert_exactly(call, dtype):
    frame = pl.DataFrame({"x": pl.int_range(1, 101, dtype=dtype, eager=True)})
    fitted = ps.fit(frame, build(call))
    for rows in (frame, frame.lazy()):
        back = fitted.inverse(fitted.transform(rows)).lazy().collect()
        assert back["x"].to_list() == list(range(1, 101))
    between = fitted.transform(pl.DataFrame({"x": [6.9999999]}))
    assert fitted.inverse(between).item() == pytest.approx(6.9999999, abs=1e-10)


@pytest.mark.parametrize("start", [-(10**6), 10**12, 2**52 + 1])
@pytest.mark.parametrize("call", ["minmax(-3, 11)", "zscore().scale.minmax()", "robust()"])
def test_whole_numbers_far_from_zero_invert_exactly(call, start):
    frame = pl.DataFrame({"x": [start + i**3 for i in range(200)]})
    fitted = ps.fit(frame, build(call))
    assert fitted.inverse(fitted.transform(frame))["x"].to_list() == frame["x"].to_list()


@pytest.mark.parametrize("call", ["minmax()", "zscore()", "robust()", "quantile()"])
def test_midnights_invert_exactly(call):
    days = pl.datetime_range(dt.date(1990, 1, 1), dt.date(2026, 1, 1), "37d", eager=True)
    frame = days.cast(pl.Datetime("ns")).to_frame("x")
    fitted = ps.fit(frame, build(call))
    assert_frame_equal(fitted.inverse(fitted.transform(frame)), frame)


@pytest.mark.parametrize(("known", "new"), [(None, NAN), (NAN, None)])
def test_a_missing_key_is_one_group_whether_null_or_nan(known, new):
    train = pl.DataFrame({"g": [1.0, known, known], "x": [0, 10, 30]})
    rows = pl.DataFrame({"g": [new], "x": [25]}, {"g": pl.Float64, "x": pl.Int64})
    assert ps.fit(train, x.scale.center().over("g")).transform(rows)["x"].item() == 5


def test_a_column_with_no_value_is_missing_whatever_its_dtype(tmp_path):
    train = pl.DataFrame({"x": [1, 10, 3, 30], "k": list("abab")})
    fitted = ps.fit(train, x.scale.impute())
    blank = b"x,k\n,a\n"
    for rows in (
        pl.read_csv(blank),
        pl.scan_csv(io.BytesIO(blank)),
        pl.from_pandas(pd.DataFrame({"x": [None], "k": ["a"]})),
    ):
        assert fitted.transform(rows).lazy().collect()["x"].item() == 11
    parts = [pl.scan_csv(blank), train.lazy(), pl.read_csv(blank)]
    assert_frame_equal(ps.fit(parts, x.scale.impute()).stats, fitted.stats)
    assert_frame_equal(fitted.updated(pl.scan_csv(blank)).stats, fitted.stats)
    written = fitted.sink_parquet(parts, tmp_path / "out")
    assert pl.read_parquet(written)["x"].to_list() == [11, 1, 10, 3, 30, 11]
    assert ps.fit_transform(pl.read_csv(blank), x.scale.impute(0))["x"].item() == 0
    no_key = pl.DataFrame({"k": [NAN], "x": [None]})
    encoded = ps.fit(train, pl.col("k").scale.onehot(), remainder="drop").transform(no_key)
    assert encoded.row(0) == (None, None)


def test_a_column_of_another_dtype_with_a_value_is_refused():
    fitted, text = ps.fit(pl.DataFrame({"x": [1, 2]}), x.scale.impute()), pl.DataFrame({"x": ["1"]})
    message = "'x' is String, but was fitted as Int64"
    fitted.transform(text.clear(1))
    with pytest.raises((TypeError, ps.DataError), match=message):
        fitted.transform(text)
    with pytest.raises(pl.exceptions.InvalidOperationError, match=message):
        fitted.transform(text.lazy()).collect()


@pytest.mark.parametrize("name", ["^a$", "*", "^", "a\nb"])
def test_a_name_that_looks_like_a_pattern(name):
    frame = pl.DataFrame({name: [1.0, None, 3.0, NAN], "a": [5.0, 6.0, 7.0, 8.0]})
    for call in ("robust()", "log().scale.minmax()", "bin(2, method='kmeans')", "impute()"):
        expected = scaled(WAYS["eager"], call, frame.to_series()).to_list()
        for rows in (frame, frame.lazy()):
            fitted = ps.fit(rows, build(call, cs.numeric()))
            assert fitted.transform(frame).to_series().to_list() == exactly(expected)
            assert name in fitted.stats["column"]


def test_a_chain_runs_up_to_its_limit():
    frame, chain = pl.DataFrame({"x": [1.0, 2.0, 5.0]}), x
    for _ in range(50):
        chain = chain.scale.center().scale.minmax()
    fitted = pickle.loads(pickle.dumps(ps.fit(frame, chain)))
    for result in (frame.select(chain), fitted.transform(frame), frame.select(fitted.exprs())):
        assert result["x"].to_list() == close([0, 0.25, 1], abs=1e-12)
    assert fitted.inverse(fitted.transform(frame))["x"].to_list() == close([1, 2, 5])
    with pytest.raises(ValueError, match="a chain may have 100 steps"):
        chain.scale.zscore()


def test_the_users_categories_are_untouched():
    train = pl.DataFrame({"g": ["kept", "secret"], "x": [1, 2]})
    fitted = ps.fit(train, x.scale.center().over("g"), pl.col("g").scale.onehot())
    categories = pl.Categories.random()
    new = train.head(1).cast({"g": pl.Categorical(categories)})
    assert fitted.transform(new).row(0) == ("kept", 0, 1, 0)
    fitted.updated(new)
    assert list(categories) == ["kept"]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (lambda e: e.round(1), [0, 1, 0, 1]),
        (lambda e: (e * 10).cast(pl.Int8), [0, 10, 0, 10]),
        (lambda e: e.clip(0.25).scale.maxabs(), [0.25, 1, 0.25, 1]),
    ],
)
def test_a_selector_leaves_out_its_keys_behind_plain_methods(after, expected):
    frame = pl.DataFrame({"g": [7, 7, 8, 8], "x": [1.0, 3, 5, 9]})
    expr = after(pl.all().scale.minmax()).over("g")
    for found in (
        frame.with_columns(expr),
        frame.lazy().with_columns(expr).collect(),
        ps.fit_transform(frame, expr),
        ps.fit_transform(frame, expr * 1),
    ):
        assert found.to_dict(as_series=False) == {"g": [7, 7, 8, 8], "x": expected}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        # The four rows with weight have a variance of 2,187,500 / 3, and a range of 2,000.
        ("zscore(weights='w')", [0, 1000 / (2_187_500 / 3) ** 0.5]),
        ("robust(weights='w')", [0, 0.5]),
        # All five have squares that sum to 2,500,000.
        ("zscore(ddof=2)", [-(0.3**0.5), 0.3**0.5]),
        ("boxcox(1, ddof=2)", None),
    ],
)
def test_rows_off_the_centre_of_a_group_without_spread_are_not_left_in_units(call, expected):
    frame = pl.DataFrame(
        {"g": list("aaabb"), "x": [1000.0, 2000, 3000, 1500, 2500], "w": [1, 1, 1, 1, 0]}
    )
    expr = build(call).over("g")
    fitted = ps.fit_transform(frame, expr)["x"].to_list()
    assert expected is None or fitted[3:] == pytest.approx(expected)
    for found in (frame.select(expr), frame.lazy().select(expr).collect()):
        assert found["x"].to_list() == pytest.approx(fitted)
