import datetime as dt
import pickle
import re
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from exact import columns, in_order, quantile, usable, where_usable
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import KBinsDiscretizer
from ways import INF, WAYS, build, scaled

import polars_scale as ps

ways = st.sampled_from(list(WAYS.values()))
closures = st.sampled_from(["left", "right"])


@given(
    columns(),
    st.integers(1, 12),
    st.sampled_from(["uniform", "quantile", "kmeans"]),
    closures,
    ways,
)
def test_bins_are_in_range_and_order_and_the_same_in_every_way(series, count, method, closed, way):
    call = f"bin({count}, method={method!r}, closed={closed!r})"
    output = scaled(way, call, series)
    found = where_usable(series, output)
    assert all(0 <= index < count for index in found)
    assert in_order(usable(series), found)
    assert output.equals(scaled(WAYS["eager"], call, series))


@given(
    columns([pl.Int8, pl.UInt32, pl.Int64, pl.UInt64]),
    st.integers(2, 12),
    st.booleans(),
    closures,
    ways,
)
def test_integers_meet_exact_edges(series, count, by_count, closed, way):
    values = usable(series)
    low, high = min(values), max(values)
    levels = [Fraction(i, count) for i in range(1, count)]
    edges = [
        quantile(values, level) if by_count else low + (high - low) * level for level in levels
    ]

    def index(value):
        if closed == "left":
            return sum(edge <= value for edge in edges) if value > low else 0
        return count - 1 if value == high > low else sum(edge < value for edge in edges)

    call = f"bin({count}, method={'quantile' if by_count else 'uniform'!r}, closed={closed!r})"
    assert where_usable(series, scaled(way, call, series)) == list(map(index, values))


@pytest.mark.parametrize(
    ("strategy", "options"), [("uniform", {}), ("quantile", {"quantile_method": "linear"})]
)
def test_agrees_with_scikit_learn(way, strategy, options):
    values = np.random.default_rng(1).lognormal(size=6001)
    peer = KBinsDiscretizer(7, encode="ordinal", strategy=strategy, subsample=None, **options)
    assert (
        scaled(way, f"bin(7, method={strategy!r})", values).to_list()
        == peer.fit_transform(values[:, None])[:, 0].tolist()
    )


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Int64, pl.UInt64, pl.Float32, pl.Decimal(5, 1)])
@pytest.mark.parametrize(
    ("closed", "expected"), [("left", [2, 3, 4, 5, None]), ("right", [2, 2, 4, 4, None])]
)
def test_given_edges(way, dtype, closed, expected):
    values = pl.Series([0, 1, 2, 3, None]).cast(dtype)
    assert (
        scaled(way, f"bin([-inf, -5, 1, 1.5, 3, 1e30, inf], closed={closed!r})", values).to_list()
        == expected
    )


def test_edges_outside_the_dtype():
    assert scaled(WAYS["eager"], "bin([-2, -1])", [0, 5], pl.UInt64).to_list() == [2, 2]
    assert scaled(WAYS["eager"], "bin([0, inf])", [-INF, 0, INF]).to_list() == [0, 1, 2]


@pytest.mark.parametrize(
    ("values", "edge"),
    [
        ([dt.date(2020, 1, 1), dt.date(2020, 1, 2)], dt.datetime(2020, 1, 1, 12)),
        ([dt.datetime(2020, 1, 1, 23), dt.datetime(2020, 1, 2)], dt.date(2020, 1, 2)),
        (
            [dt.datetime(2020, 1, 1, h, tzinfo=dt.UTC) for h in (2, 3)],
            dt.datetime.fromisoformat("2020-01-01T12:00+09:00"),
        ),
        ([dt.time(8), dt.time(9)], dt.time(9)),
        ([dt.timedelta(1), dt.timedelta(3)], dt.timedelta(2)),
    ],
)
def test_temporal_edges(way, values, edge):
    assert way(pl.DataFrame({"x": values}), pl.col("x").scale.bin([edge]))["x"].to_list() == [0, 1]
    with pytest.raises(TypeError, match="column like its edges"):
        way(pl.DataFrame({"x": [1]}), pl.col("x").scale.bin([edge]))


def test_labels_make_an_ordered_enum(way):
    output = scaled(way, "bin(3, labels=['low', 'mid', 'high'])", [9, 0, None, 5])
    assert output.dtype == pl.Enum(["low", "mid", "high"])
    assert output.sort(nulls_last=True).to_list() == ["low", "mid", "high", None]


def test_a_mostly_full_column_keeps_its_top_bin(way):
    assert scaled(way, "bin(2, method='quantile', closed='right')", [1, 2, 9, 9, 9]).to_list() == [
        0,
        0,
        1,
        1,
        1,
    ]


def squared_error(values, bins):
    return sum(values[bins == b].var() * np.sum(bins == b) for b in np.unique(bins))


@given(st.lists(st.integers(-50, 50), min_size=5, max_size=10), st.integers(2, 4), ways)
def test_kmeans_finds_the_best_split(values, count, way):
    values = np.sort(values).astype(float)
    splits = combinations(range(1, len(values)), count - 1)
    least = min(sum(part.var() * len(part) for part in np.split(values, cuts)) for cuts in splits)
    found = scaled(way, f"bin({count}, method='kmeans')", values).to_numpy()
    assert squared_error(values, found) == pytest.approx(least, abs=1e-9)


@pytest.mark.parametrize("shape", ["normal", "lognormal", "outlier", "offset", "rounded"])
@pytest.mark.parametrize("count", [2, 10])
def test_kmeans_is_no_worse_than_scikit_learn(shape, count, small_memory):
    normal = np.random.default_rng(2).normal(size=90_000)
    values = {
        "normal": normal,
        "lognormal": np.exp(2 * normal),
        "outlier": np.append(normal, -1e9),
        "offset": normal + 1e9,
        "rounded": np.round(normal * 5),
    }[shape]
    frame, expr = pl.DataFrame({"x": values}), build(f"bin({count}, method='kmeans')")
    found = frame.select(expr)
    assert ps.fit_transform(frame.lazy(), expr).collect().equals(found)
    peer = KBinsDiscretizer(count, encode="ordinal", strategy="kmeans", subsample=None)
    theirs = squared_error(values, peer.fit_transform(values[:, None])[:, 0])
    assert squared_error(values, found["x"].to_numpy()) <= theirs * (1 + 1e-7)


def intervals(values, *bins, **options):
    return pl.Series("x", values).scale.bin(*bins, labels="intervals", **options)


@pytest.mark.parametrize(
    ("closed", "expected"),
    [
        ("left", ["[-inf, 0.125)", "[0.125, 18)", "[18, inf)"]),
        ("right", ["(-inf, 0.125]", "(0.125, 18]", "(18, inf]"]),
    ],
)
def test_intervals_of_given_edges(way, closed, expected):
    call = f"bin([0.125, 18.0], closed={closed!r}, labels='intervals')"
    output = scaled(way, call, [0, 5, 20, None])
    assert output.dtype == pl.Enum(expected)
    assert output.to_list() == [*expected, None]


@pytest.mark.parametrize(
    ("values", "count", "edges"),
    [
        ([0.1, 0.5], 4, ["0.2", "0.3", "0.4"]),
        (pl.Series([0.1, 0.5], dtype=pl.Float32), 4, ["0.2", "0.3", "0.4"]),
        ([-0.1, 0.2], 3, ["0", "0.1"]),
        ([0.0, 100.0], 3, ["33.3", "66.7"]),
        ([0, 10], 4, ["2.5", "5", "7.5"]),
        ([0, 10_001], 2, ["5000.5"]),
        ([2018.0, 2019.0], 2, ["2018.5"]),
        ([2**62, 2**62 + 3], 2, [f"{2**62 + 1}.5"]),
        ([0, 3e-20], 3, ["1e-20", "2e-20"]),
        ([0, 1e30], 3, ["3.33e+29", "6.67e+29"]),
        ([dt.date(2020, 1, 1), dt.date(2020, 1, 4)], 2, ["2020-01-03"]),
        ([dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 3)], 2, ["2020-01-02"]),
        ([dt.datetime(2020, 1, d, tzinfo=dt.UTC) for d in (1, 2)], 2, ["2020-01-01 12:00+00:00"]),
        ([dt.time(8), dt.time(8, 0, 1)], 2, ["08:00:00.500"]),
        ([dt.timedelta(0), dt.timedelta(3)], 2, ["1d 12h"]),
    ],
)
def test_learned_intervals_read_as_the_nominal_edges(values, count, edges):
    values = values if isinstance(values, pl.Series) else pl.Series(values, strict=False)
    expected = [f"[{low}, {high})" for low, high in pairwise(["-inf", *edges, "inf"])]
    assert intervals(values, count).dtype == pl.Enum(expected)


def test_intervals_of_tied_edges_are_distinct_and_true():
    output = intervals([0, 0, 0, 0, 0, 0, 7], 4, method="quantile")
    assert output.dtype == pl.Enum(["[-inf, 0]", "(0, 0] #1", "(0, 0] #2", "(0, inf)"])
    assert output.to_list() == ["[-inf, 0]"] * 6 + ["(0, inf)"]
    output = intervals([1.0, 9, 9, 9], 2, method="quantile", closed="right")
    assert output.to_list() == ["(-inf, 9)"] + ["[9, inf]"] * 3


@given(columns(), st.integers(1, 8), st.sampled_from(["uniform", "quantile", "kmeans"]), closures)
def test_intervals_name_the_same_bins(series, count, method, closed):
    options = {"method": method, "closed": closed}
    codes = intervals(series, count, **options).to_physical()
    assert codes.to_list() == series.scale.bin(count, **options).to_list()


@given(st.lists(st.integers(-3000, 3000), min_size=1, max_size=9), st.integers(2, 7), closures)
def test_an_integer_lies_in_its_interval(values, count, closed):
    labels = intervals(values, count, method="quantile", closed=closed)
    for value, label in zip(values, labels, strict=True):
        opening, low, high, closing = re.match(r"(.)(.+), (.+)([])])", label).groups()
        assert float(low) <= value if opening == "[" else float(low) < value
        assert value <= float(high) if closing == "]" else value < float(high)


@pytest.mark.parametrize("method", ["uniform", "quantile"])
def test_learned_intervals_need_a_fit(method):
    frame = pl.DataFrame({"a": [0.0, 4], "b": [0.0, 8]})
    expr = pl.all().scale.bin(2, method=method, labels="intervals")
    with pytest.raises(TypeError, match="cannot learn the intervals of column 'a' inline"):
        frame.select(expr)
    fitted = ps.fit(frame, expr)
    for each in (fitted, pickle.loads(pickle.dumps(fitted))):
        assert each.transform(frame).row(1) == ("[2, inf)", "[4, inf)")
    assert ps.fit_transform(frame, expr.scale.onehot()).columns[-1] == "b_[4, inf)"


GROUPS = pl.DataFrame({"g": ["b", "b", "a", "a"], "x": [0, 4, 0, 20], "y": [0, 1, 1, 0]})


@pytest.mark.parametrize(("unseen", "last"), [("null", None), ("global", "[10, inf)")])
def test_intervals_of_all_groups_make_one_enum(unseen, last):
    expr = pl.col("x").scale.bin(2, labels="intervals").over("g")
    fitted = ps.fit(GROUPS.with_columns(x=pl.Series([0, 4, 6, 20])), expr, unseen=unseen)
    new = pl.DataFrame({"g": ["a", "b", "c"], "x": [11, 11, 11]})
    output = fitted.transform(new)["x"]
    assert output.to_list() == ["[-inf, 13)", "[2, inf)", last]
    assert fitted.bins("x", new).filter(count=1)["interval"].to_list() == [
        label or "missing" for label in output
    ]
    onehot = ps.fit(
        GROUPS.with_columns(x=pl.Series([0, 4, 6, 20])), expr.scale.onehot(), unseen=unseen
    )
    assert (f"x_{last}" in onehot.outputs) == (last is not None)


LOANS = pl.DataFrame({"x": [1, 2, 3, 8, None], "y": [0.0, 1, None, 1, 0.5]})


@pytest.mark.parametrize("rows", [LOANS, LOANS.lazy(), [LOANS[:2].lazy(), LOANS[2:]]])
def test_the_table_of_bins(rows):
    fitted = ps.fit(LOANS, pl.col("x").scale.bin([4, 6]))
    assert fitted.bins("x").columns == ["index", "interval"]
    table = fitted.bins("x", rows, target="y")
    assert table.columns == ["index", "interval", "count", "share", "target_mean"]
    assert table.rows() == [
        (0, "[-inf, 4)", 3, pytest.approx(0.6), 0.5),
        (1, "[4, 6)", 0, 0, None),
        (2, "[6, inf)", 1, pytest.approx(0.2), 1),
        (None, "missing", 1, pytest.approx(0.2), 0.5),
    ]


def test_the_table_of_an_output_that_goes_on_after_its_bin():
    woe = pl.col("x").scale.bin(3, target="y").scale.woe("y").cast(pl.Float32)
    named = pl.col("x").scale.bin(2, labels=["low", "high"]).scale.onehot()
    fitted = ps.fit(GROUPS.tail(2), named, woe=woe)
    assert fitted.bins("woe", GROUPS).select("interval", "count").rows() == [
        ("[-inf, 10)", 3),
        ("[10, inf)", 1),
        ("spare #2", 0),
        ("missing", 0),
    ]
    assert fitted.bins("x_low", GROUPS)["label"].to_list() == ["low", "high", None]


def test_the_table_has_the_bins_of_each_group():
    table = ps.fit(GROUPS, pl.col("x").scale.bin(2).over("g")).bins("x", GROUPS[1:])
    assert table.filter(pl.col("count") > 0).rows() == [
        ("g=a", 0, "[-inf, 10)", 1, 0.5),
        ("g=a", 1, "[10, inf)", 1, 0.5),
        ("g=b", 1, "[2, inf)", 1, 1),
    ]


def test_what_has_no_table_of_bins():
    fitted = ps.fit(GROUPS, pl.col("x").scale.bin(2), pl.col("y").scale.zscore())
    with pytest.raises(ValueError, match="does not come from one bin step"):
        fitted.bins("y")
    with pytest.raises(TypeError, match="column of a `frame`"):
        fitted.bins("x", target="y")
    with pytest.raises(TypeError, match="the target 'g' is String"):
        fitted.bins("x", GROUPS, target="g")
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="'z'"):
        fitted.bins("x", GROUPS, target="z")
