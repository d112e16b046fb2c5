"""An Array's positions are columns. The reference is the same values as columns."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.preprocessing import Normalizer, StandardScaler
from ways import INF, NAN, WAYS, build

import polars_scale as ps
from polars_scale._core import tiles

x = pl.col("x")
ROWS = [
    [1.0, 20.0, 5.0],
    [2.0, NAN, 5.0],
    None,
    [4.0, 50.0, None],
    [INF, 30.0, 5.0],
    [9.0, 0.5, 5.0],
]
CALLS = [
    *("minmax()", "zscore()", "center()", "maxabs()", "robust()", "log()", "log10()", "symlog()"),
    *("log1p().scale.zscore().scale.minmax()", "exp()", "expm1()", "logit(strict=False)"),
]


def arrays(dtype=pl.Float64):
    series = pl.Series("x", ROWS, pl.Array(pl.Float64, 3))
    return series.cast(pl.Array(dtype, 3), strict=False).to_frame()


def by_columns(frame, expr):
    columns = frame.select(x.arr.get(i).alias(str(i)) for i in range(3)).select(expr)
    return columns.select(x=pl.when(frame["x"].is_not_null()).then(pl.concat_arr(pl.all())))


def assert_alike(found, expected):
    assert found.schema == expected.schema
    assert found["x"].is_null().equals(expected["x"].is_null())
    assert_frame_equal(found.explode("x"), expected.explode("x"), rel_tol=1e-6)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int16])
def test_each_position_is_a_column(way, call, dtype):
    frame = arrays(dtype).filter(pl.int_range(pl.len()) < 5)
    assert_alike(way(frame, build(call)), by_columns(frame, build(call, pl.all())))


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_each_array_is_a_row(way, norm):
    hard = pl.DataFrame(
        {"x": [[0.0] * 3, [3e200, -4e200, 0.0], [3e-320, 0.0, 4e-320]]}, arrays().schema
    )
    frame = pl.concat([arrays(), hard])
    expected = by_columns(frame, ps.normalize_rows(pl.all(), norm))
    assert_alike(way(frame, ps.normalize_rows("x", norm)), expected)
    both = way(frame.with_columns(y=x), ps.normalize_rows(["x", "y"], norm))
    assert_alike(both.select(x="y"), expected)


def test_embeddings_agree_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_VALUES", 1000)
    table = np.random.default_rng(0).normal(3, 2, (300, 96)).astype(np.float32)
    frame = pl.DataFrame({"x": table})
    for expr, peer in [
        (x.scale.zscore(ddof=0), StandardScaler),
        (ps.normalize_rows("x"), Normalizer),
    ]:
        for rows in (frame, frame.lazy()):
            found = ps.fit_transform(rows, expr).lazy().collect()["x"]
            assert found.dtype == pl.Array(pl.Float32, 96)
            np.testing.assert_allclose(found.to_numpy(), peer().fit_transform(table), atol=1e-6)
        fitted = ps.fit(frame, expr)
        alone = pl.concat(map(fitted.transform, frame.head(5).iter_slices(1)))
        assert alone.equals(fitted.transform(frame).head(5))


@pytest.mark.parametrize("by_group", [False, True])
def test_a_fit_saves_updates_and_inverts(by_group):
    frame = arrays().with_columns(g=pl.Series(list("ababab")))
    expr = x.scale.log().scale.zscore().over("g") if by_group else x.scale.log().scale.zscore()
    fitted = pickle.loads(pickle.dumps(ps.fit(frame[:4], expr))).updated(frame[4:])
    result = fitted.transform(frame)
    assert_alike(result.select("x"), frame.select(expr))
    for back in (fitted.inverse(result), fitted.inverse(result.lazy()).collect()):
        assert_alike(back.select("x"), frame.select("x"))
    assert_alike(result.select(fitted.inverse_expr("x", "x")), frame.select("x"))
    assert set(fitted.stats["column"]) == {"x[0]", "x[1]", "x[2]"}


def test_positions_can_share_a_scale(way):
    frame = pl.DataFrame({"x": [[0, 10], [5, 20]]}, {"x": pl.Array(pl.Int64, 2)})
    assert way(frame, ps.shared(x.scale.minmax()))["x"].to_list() == [[0, 0.5], [0.25, 1]]


def test_new_arrays_may_be_wider_floats_but_not_longer():
    fitted = ps.fit(arrays(pl.Float32), x.scale.minmax())
    assert_alike(fitted.transform(arrays()), arrays().select(x.scale.minmax()))
    assert fitted.transform(arrays(pl.Float32).clear()).schema == arrays(pl.Float32).schema
    with pytest.raises(TypeError, match=r"'x' is Array\(Float64, shape=\(2,\)\), but was fitted"):
        fitted.transform(pl.DataFrame({"x": np.ones((1, 2))}))


def test_errors():
    for way in ("eager", "fitted"):
        for expr in (x.scale.zscore(), ps.normalize_rows("x")):
            with pytest.raises(TypeError, match=r"'x' is List.*cast it to an Array"):
                WAYS[way](pl.DataFrame({"x": [[1.0, 2.0]]}), expr)
        with pytest.raises(TypeError, match=r"'x' is Array\(String"):
            WAYS[way](pl.DataFrame({"x": [["a"]]}, {"x": pl.Array(pl.String, 1)}), x.scale.zscore())
    with pytest.raises(ps.DataError, match=r"'x\[1\]' has values at or below 0.*1 row"):
        ps.fit_transform(pl.DataFrame({"x": np.array([[1.0, 0.0]])}), x.scale.log())
    with pytest.raises(pl.exceptions.InvalidOperationError, match="'x' has values at or below 0"):
        pl.DataFrame({"x": np.array([[1.0, 0.0]])}).select(x.scale.log())


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_what_lies_under_a_null_array_is_no_bad_value(engine):
    frame = pl.DataFrame({"x": np.array([[1.0, 10.0], [-1.0, 0.0]]), "is_kept": [True, False]})
    logs = pl.when("is_kept").then(x).scale.log10()
    assert frame.lazy().select(logs).collect(engine=engine)["x"].to_list() == [[0, 1], None]


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_whole_arrays_take_any_source_and_can_be_aggregated(engine):
    frame = pl.LazyFrame({"x": np.array([[3.0, 4.0], [0.0, 2.0]]), "g": [1, 1]})
    units = ps.normalize_rows(x.reverse())
    assert frame.select(units).collect(engine=engine)["x"].to_list() == [[0, 1], [0.6, 0.8]]
    lasts = frame.group_by("g").agg(units.last()).collect(engine=engine)
    assert lasts["x"].to_list() == [[0.6, 0.8]]
    assert frame.clear().select(units).collect(engine=engine).shape == (0, 1)
