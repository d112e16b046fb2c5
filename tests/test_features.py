"""Transforms that build new columns."""

import datetime as dt
import math
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from exact import columns, where_usable
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn import preprocessing
from ways import INF, NAN, WAYS, build, close, exactly, scaled

import polars_scale as ps

x = pl.col("x")
ways = st.sampled_from(list(WAYS.values()))


@given(columns(), st.integers(1, 6), ways)
def test_onehot_rows_sum_to_one(series, count, way):
    result = way(series.to_frame(), x.scale.bin(count).scale.onehot()).drop("x")
    assert result.schema == {f"x_{i}": pl.UInt8 for i in range(count)}
    assert set(where_usable(series, result.sum_horizontal(ignore_nulls=False))) == {1}


def test_onehot_follows_an_enum_or_the_given_order(way):
    frame = pl.DataFrame({"x": ["b", None, "c"]}, {"x": pl.Enum(["c", "b", "a"])})
    assert way(frame, x.scale.onehot()).drop("x").to_dict(as_series=False) == {
        "x_c": [0, None, 1],
        "x_b": [1, None, 0],
        "x_a": [0, None, 0],
    }
    assert way(frame, x.scale.onehot(["b", "c"], drop_first=True)).columns == ["x", "x_c"]


@pytest.mark.parametrize(
    ("train", "names"),
    [
        (["b", None, "a"], ["x_a", "x_b"]),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ["x_a", "x_b"]),
        ([10, 9], ["x_9", "x_10"]),
        ([2.5, NAN, -1.0], ["x_-1.0", "x_2.5"]),
        ([True, False], ["x_false", "x_true"]),
        ([dt.date(2020, 1, 2), dt.date(2020, 1, 1)], ["x_2020-01-01", "x_2020-01-02"]),
    ],
)
def test_onehot_columns_are_fixed_by_training(train, names, tmp_path):
    frame = pl.DataFrame({"x": train})
    ps.fit(frame.lazy(), x.scale.onehot()).save(tmp_path / "fit.json")
    result = ps.load(tmp_path / "fit.json").transform(frame.head(1)).drop("x")
    assert result.to_dicts() == [dict(zip(names, [0, 1], strict=True))]
    assert ps.fit_transform(frame.lazy(), x.scale.onehot()).collect().columns == ["x", *names]
    with pytest.raises(TypeError, match=r"cannot learn the categories of column 'x'.*ps\.fit"):
        frame.select(x.scale.onehot())


def test_unknown_categories(way):
    frame = pl.DataFrame({"x": ["b", "zebra"]})
    with pytest.raises(
        pl.exceptions.InvalidOperationError, match=r"column 'x' has a category.*zebra"
    ):
        way(frame, x.scale.onehot(["a", "b"]))
    assert way(frame, x.scale.onehot(["a", "b"], strict=False)).row(1) == ("zebra", 0, 0)
    assert way(frame, x.scale.onehot(["a", "b"], strict=False, drop_first=True))[
        "x_b"
    ].to_list() == [1, None]


def test_a_category_is_never_matched_by_rounding():
    fitted = ps.fit(pl.DataFrame({"x": [1.0, 1.5]}), x.scale.onehot(strict=False))
    assert fitted.transform(pl.DataFrame({"x": [1, 2]})).rows() == [(1, 1, 0), (2, 0, 0)]


def test_outputs_are_named_after_an_alias_and_can_be_scaled(way):
    expr = x.alias("d").scale.poly(3).scale.minmax().name.prefix("p_")
    assert way(pl.DataFrame({"x": [0, 1, 2]}), expr).row(1, named=True) == {
        "x": 1,
        "p_d^2": 0.25,
        "p_d^3": 0.125,
    }


@pytest.mark.parametrize("interaction_only", [False, True])
def test_polynomial_agrees_with_scikit_learn(way, interaction_only):
    frame = pl.DataFrame(np.random.default_rng(5).normal(size=(20, 3)), list("abc"))
    peer = preprocessing.PolynomialFeatures(
        5, interaction_only=interaction_only, include_bias=False
    )
    result = way(frame, ps.polynomial(cs.float(), 5, interaction_only=interaction_only))
    np.testing.assert_allclose(result, peer.fit_transform(frame), rtol=1e-14)
    assert result.columns == [name.replace(" ", "*") for name in peer.get_feature_names_out()]


def test_products_do_not_wrap_and_keep_gaps(way):
    frame = pl.DataFrame({"a": [2**62, None, 3], "b": [4, 1, 0], "c": [1.0, 1.0, NAN]})
    result = way(frame, ps.interact("a", ["b", "c"]))
    assert result["a*b"].to_list() == [2.0**64, None, 0]
    assert result["a*c"].to_list() == exactly([2.0**62, None, NAN])


def test_products_of_fitted_steps_are_frozen():
    train = pl.DataFrame({"x": [0, 10], "w": [1, 1]})
    fitted = ps.fit(train, ps.interact(x.scale.bin(2).scale.onehot(), "w"))
    assert fitted.transform(pl.DataFrame({"x": [6, 7], "w": [2, 3]})).rows() == [
        (6, 2, 0, 2),
        (7, 3, 0, 3),
    ]


@given(
    st.lists(st.lists(st.floats(-1e300, 1e300), min_size=3, max_size=3), min_size=1, max_size=5),
    st.sampled_from(["l1", "l2", "max"]),
    ways,
)
def test_rows_get_unit_norms(rows, norm, way):
    result = way(
        pl.DataFrame(rows, list("abc"), orient="row"), ps.normalize_rows(list("abc"), norm)
    )
    norms = np.linalg.norm(result, {"l1": 1, "l2": 2, "max": np.inf}[norm], axis=1)
    assert norms.tolist() == close([float(any(row)) for row in rows])


@pytest.mark.parametrize(
    ("dtype", "row", "expected"),
    [
        (pl.Float32, (3e20, 4e20), (0.6, 0.8)),
        (pl.Int32, (30000, 40000), (0.6, 0.8)),
        (pl.Float64, (3e-320, -4e-320), (0.6, -0.8)),
        (pl.Float64, (3, None), (None, None)),
        (pl.Float64, (3, NAN), (NAN, NAN)),
        (pl.Float64, (3, -INF), (1, -INF)),
    ],
)
def test_hard_rows(way, dtype, row, expected):
    frame = pl.DataFrame([row, row], {"a": dtype, "b": dtype}, orient="row")
    assert list(way(frame, ps.normalize_rows(["a", "b"])).row(0)) == close(expected, rel=1e-7)


@given(columns(), st.sampled_from([24, 0.1, 365.25]), ways)
def test_cyclic_lies_on_the_circle(series, period, way):
    result = way(series.to_frame(), x.scale.cyclic(period, harmonics=2))
    assert result.columns == ["x", "x_sin", "x_cos", "x_sin2", "x_cos2"]
    for radius in (
        result["x_sin"] ** 2 + result["x_cos"] ** 2,
        result["x_sin2"] ** 2 + result["x_cos2"] ** 2,
    ):
        found = where_usable(series, radius)
        assert found == close([1] * len(found), rel=1e-6)


def turns(way, values, period):
    result = way(pl.DataFrame({"x": values}), x.scale.cyclic(period))
    return (
        np.arctan2(result["x_sin"].to_numpy(), result["x_cos"].to_numpy()) / math.tau % 1
    ).tolist()


def test_cyclic_phases(way):
    paris = ZoneInfo("Europe/Paris")
    clock_changes = [
        dt.datetime(2024, 3, 31, 6, tzinfo=paris),
        dt.datetime(2024, 10, 27, 6, tzinfo=paris),
    ]
    assert turns(way, clock_changes, "day") == close([1 / 4, 1 / 4])
    assert turns(way, clock_changes, "week") == close([6.25 / 7, 6.25 / 7])
    assert turns(
        way, [dt.date(2024, 12, 31), dt.date(2023, 12, 31), dt.date(1960, 1, 1)], "year"
    ) == close([365 / 366, 364 / 365, 0])
    assert turns(way, [dt.datetime(1969, 12, 31, 18)], "day") == close([3 / 4])
    assert turns(way, [dt.time(18)], "day") == close([3 / 4])
    assert turns(way, [dt.timedelta(hours=-6)], "day") == close([3 / 4])
    assert turns(way, [24 * 10**17 + 6, -6], 24) == close([1 / 4, 3 / 4])
    assert turns(way, [5 * 10**17 + 1], 2.5) == close([2 / 5])
    assert turns(way, [30.0, -6.0], 24) == close([1 / 4, 3 / 4])


def test_time_of_day_is_local(way):
    instants = pl.Series([dt.datetime(2024, 10, 27, hour, 30) for hour in (0, 1, 2)] + [None])
    local = instants.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris")
    assert scaled(way, "time_of_day()", local).to_list() == [2, 2, 3, None]
    assert scaled(way, "time_of_day('90m')", [dt.time(1, 29), dt.time(23, 59)]).to_list() == [0, 15]
    assert (
        way(local.to_frame("x"), x.scale.time_of_day(dt.timedelta(hours=7)).scale.onehot()).width
        == 5
    )


def test_new_times_are_read_in_the_fitted_zone():
    tokyo = pl.DataFrame({"x": [dt.datetime(2024, 1, 1, 9, tzinfo=ZoneInfo("Asia/Tokyo"))]})
    fitted = ps.fit(tokyo, x.scale.time_of_day())
    assert fitted.transform(tokyo.select(x.dt.convert_time_zone("UTC"))).item() == 9


@pytest.mark.parametrize(
    ("values", "call"),
    [
        ([1], "cyclic('day')"),
        ([dt.date(2020, 1, 1)], "cyclic('day')"),
        ([dt.time(1)], "cyclic(24)"),
        ([1], "time_of_day()"),
        ([1], "onehot(['1'])"),
    ],
)
def test_unsuitable_columns(values, call):
    with pytest.raises(TypeError, match="but column 'x' is"):
        scaled(WAYS["eager"], call, values)


def test_too_many_columns_are_refused_with_the_count():
    with pytest.raises(ValueError, match="'x' would make at least 50,000 columns"):
        ps.fit(pl.DataFrame({"x": range(50_000)}), x.scale.onehot())
    wide = pl.DataFrame({str(i): [1.0] for i in range(100)})
    for way in ("eager", "fitted"):
        with pytest.raises(ValueError, match=f"{math.comb(110, 10) - 101:,} columns"):
            WAYS[way](wide, ps.polynomial(pl.all(), 10))
    assert wide.select(ps.polynomial(pl.all())).width == 5050


def test_colliding_names_are_refused(way):
    frame = pl.DataFrame({"a": [1], "a*b": [1], "b*c": [1], "c": [1]})
    with pytest.raises(ValueError, match=r"duplicate output names \['a\*b\*c'\]"):
        way(frame, ps.interact(["a", "a*b"], ["b*c", "c"]))


def test_a_selector_gives_flat_columns(way):
    frame = pl.DataFrame({"a": [2.0], "b": [3.0]})
    expected = frame.with_columns(**{"a^2": 4.0, "b^2": 9.0})
    assert_frame_equal(way(frame, build("poly(2)", cs.float())), expected)
