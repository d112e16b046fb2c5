import datetime as dt
from fractions import Fraction
from itertools import combinations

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
