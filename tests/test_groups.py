import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.exceptions import InvalidOperationError
from polars.testing import assert_frame_equal
from ways import INF, NAN, WAYS, build, close, exactly

import polars_scale as ps

x = pl.col("x")
TRAIN = pl.DataFrame({"g": ["a"] * 3 + [None] * 3 + ["empty"], "x": [1, 2, 3, 10, 20, 30, None]})


def rows(*pairs):
    return pl.DataFrame(pairs, {"g": pl.String, "x": pl.Float64}, orient="row")


def test_a_null_key_is_a_group():
    fitted = ps.fit(TRAIN, x.scale.zscore().over("g"))
    assert fitted.transform(rows(("a", 3), (None, 30)))["x"].to_list() == close([1, 1])


@pytest.mark.parametrize("key", ["zulu", "empty"])
def test_groups_without_statistics(key):
    expr, new = x.scale.zscore().over("g"), rows(("a", 3), (key, 5))
    fitted = ps.fit(TRAIN, expr)
    for attempt in (
        fitted.transform,
        fitted.inverse,
        lambda f: f.lazy().select(fitted.exprs()).collect(),
    ):
        with pytest.raises(InvalidOperationError, match=f"column 'x' had no usable.* g={key}\\);"):
            attempt(new)
    assert fitted.transform(rows((key, None), (key, NAN)))["x"].to_list() == exactly([None, NAN])
    assert ps.fit(TRAIN, expr, unseen="null").transform(new)["x"].to_list() == close([1, None])


@pytest.mark.parametrize(
    "call",
    [
        "zscore()",
        "center().scale.minmax()",
        "log().scale.quantile()",
        "yeojohnson()",
        "bin(3, method='kmeans')",
        "impute()",
    ],
)
def test_unseen_global_is_the_fit_without_groups(call):
    new = rows(("zulu", 5), ("empty", 25), ("zulu", None), ("zulu", INF))
    grouped = ps.fit(TRAIN.lazy(), build(call).over("g"), unseen="global")
    assert_frame_equal(grouped.transform(new), ps.fit(TRAIN, build(call)).transform(new))
    assert_frame_equal(grouped.transform(TRAIN[:6]), TRAIN[:6].with_columns(build(call).over("g")))


def test_inverse_looks_up_each_row():
    fitted = ps.fit(rows(("a", 0), ("a", 10), ("b", 100), ("b", 300)), x.scale.minmax().over("g"))
    scaled = rows(("b", 0.5), ("a", 0.2))
    assert fitted.inverse(scaled)["x"].to_list() == close([200, 2])
    assert scaled.select(fitted.inverse_expr("x", x * 1))["x"].to_list() == close([200, 2])


@pytest.mark.parametrize(
    "keys",
    [
        [7, -1, None],
        [0, 1, 2],
        [2**63, 0, 1],
        [0.5, NAN, None],
        [True, False, None],
        [dt.date(2020, 1, 1), dt.date(1, 1, 1), None],
        [dt.timedelta(1), dt.timedelta(2), None],
        [Decimal("1.5"), Decimal("2.5"), None],
        pl.Series([1, 2, None]).cast(pl.Datetime("ns", "UTC")),
        pl.Series(["a", "b", None], dtype=pl.Categorical),
        pl.Series(["a", "b", "c"], dtype=pl.Enum(["c", "b", "a"])),
    ],
)
@pytest.mark.parametrize("by", [["k"], ["k", "j"]])
def test_keys_of_any_dtype(keys, by):
    keys = (
        pl.Series(keys, dtype=pl.UInt64)
        if isinstance(keys, list) and keys[0] == 2**63
        else pl.Series(keys)
    )
    frame = pl.DataFrame(
        {"k": keys.gather([0, 1, 2] * 4), "j": ["u", None] * 6, "x": np.arange(12) ** 2}
    )
    expr = x.scale.minmax().over(by)
    assert_frame_equal(WAYS["parts"](frame, expr), frame.with_columns(expr))
    assert ps.fit(frame, expr).stats["group"].n_unique() == 3 * len(by)


@pytest.mark.parametrize(
    ("train", "new", "expected"),
    [
        ([1.0, 1.5], [1, 2], [0, None]),
        ([1, 2], [1.0, 1.5], [0, None]),
        ([1, 257], pl.Series([1, 2], dtype=pl.Int8), [0, None]),
        ([1, 2], [2**32 + 1, -1], [None, None]),
        (pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"])), ["b", "z"], [-10, None]),
        (["a", "b"], pl.Series(["b", "z"], dtype=pl.Enum(["z", "b"])), [-10, None]),
        (["a", None], [None, None], [-10, -10]),
    ],
)
def test_keys_of_another_dtype_match_only_equal_values(train, new, expected):
    fitted = ps.fit(
        pl.DataFrame({"k": train, "x": [0, 10]}), x.scale.center().over("k"), unseen="null"
    )
    assert fitted.transform(pl.DataFrame({"k": new, "x": [0, 0]}))["x"].to_list() == expected


def test_keys_of_another_kind_are_refused():
    with pytest.raises(TypeError, match="'g' is Int64, but was fitted as String"):
        ps.fit(TRAIN, x.scale.center().over("g")).transform(pl.DataFrame({"g": [1], "x": [1]}))


def test_a_key_that_is_scaled_too():
    frame = pl.DataFrame({"k": [1, 1, 5, 5], "x": [0, 2, 0, 4]})
    fitted = ps.fit(frame, pl.col("k").scale.minmax(), x.scale.center().over("k"))
    assert fitted.transform(frame).rows() == [(0, -1), (0, 1), (1, -2), (1, 2)]
    with pytest.raises(ValueError, match="group key 'k' is itself replaced"):
        fitted.inverse(fitted.transform(frame))


@pytest.mark.parametrize("call", ["zscore()", "minmax()", "robust()", "bin(3, method='quantile')"])
@pytest.mark.parametrize("groups", [3, 100_000])
def test_few_and_many_groups(call, groups):
    random = np.random.default_rng(6)
    frame = pl.DataFrame(
        {"g": random.permutation(400_000) % groups * 7919, "x": random.normal(size=400_000)}
    )
    expr = build(call).over("g")
    assert_frame_equal(
        ps.fit_transform(frame.lazy(), expr).collect(),
        frame.with_columns(expr),
        rel_tol=1e-9,
        abs_tol=1e-11,
    )


@pytest.mark.parametrize("groups", [7, 30_000])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_many_or_dirty_groups_have_numpys_statistics(groups, is_lazy):
    rng = np.random.default_rng(0)
    table = rng.normal(1e6, 1, (groups, 450_000 // groups))
    table[:, :2] = np.nan, np.inf
    table[3] = np.nan
    keys = np.arange(groups).repeat(table.shape[1])
    order = rng.permutation(table.size)
    frame = pl.DataFrame({"g": keys[order], "x": table.ravel()[order]})
    fitted = ps.fit(frame.lazy() if is_lazy else frame, pl.col("x").scale.zscore().over("g"))
    usable = table[:, 2:]
    scores = (table - usable.mean(1, keepdims=True)) / usable.std(1, ddof=1, keepdims=True)
    np.testing.assert_allclose(fitted.transform(frame)["x"], scores.ravel()[order], atol=1e-8)
