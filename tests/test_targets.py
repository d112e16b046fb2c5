import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.preprocessing import TargetEncoder
from ways import INF, NAN, build, close

import polars_scale as ps

x = pl.col("x")
ENCODED = x.scale.target_encode("y", fold="id")
# A statistic is refused with a ValueError by a fit, and with Polars' error inside a query.
REFUSED = (ValueError, pl.exceptions.InvalidOperationError)


def sample(rows=60, categories=6, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "x": random.integers(categories, size=rows),
            "y": random.integers(2, size=rows),
            "w": random.integers(4, size=rows),
            "id": np.arange(rows) - 7,
        }
    ).with_columns(x.cast(pl.String))


def with_gaps(data):
    """Blank some categories and targets. The last two rows differ in their targets."""
    row, last = pl.int_range(pl.len()), pl.len() - 2
    return data.with_columns(
        pl.when(row % 11 != 0).then(x),
        pl.when(row >= last).then(row % 2).when(row % 7 != 0).then("y").alias("y"),
        pl.when(row >= last).then(1).otherwise("w").alias("w"),
    )


def effective(rows, is_weighted):
    """Return each row with its weight as an exact number of effective rows."""
    pairs = [(r, Fraction(r["w"] if is_weighted else 1)) for r in rows if r["y"] is not None]
    scale = sum(w for _, w in pairs) / sum(w * w for _, w in pairs)
    return [(row, w * scale) for row, w in pairs]


def exact_mean(rows, label, smoothing, is_weighted):
    pairs = effective([row for row in rows if row["x"] is not None], is_weighted)
    overall = sum(r["y"] * w for r, w in pairs) / sum(w for _, w in pairs)
    own = [(r, w) for r, w in pairs if r["x"] == label]
    count = sum(w for _, w in own)
    total = sum(r["y"] * w for r, w in own)
    return float((total + smoothing * overall) / (count + smoothing) if count else overall)


@pytest.mark.parametrize(("smoothing", "weights"), [(10, None), (0, None), (3, "w")])
def test_target_encode_learns_from_the_other_folds(way, smoothing, weights):
    data = with_gaps(sample(categories=12))
    rows = data.to_dicts()
    expected = [
        row["x"]
        and exact_mean([r for r in rows if (r["id"] - row["id"]) % 5], row["x"], smoothing, weights)
        for row in rows
    ]
    expr = x.scale.target_encode("y", fold="id", smoothing=smoothing, weights=weights)
    assert way(data, expr)["x"].to_list() == close(expected)


@pytest.mark.parametrize("weights", [None, "w"])
def test_woe_follows_its_formula(way, weights):
    data = with_gaps(sample())
    pairs = effective(data.to_dicts(), weights)

    def share(label, y):
        own = sum(w for r, w in pairs if (r["x"], r["y"]) == (label, y))
        return (own + Fraction(1, 2)) / sum(w for r, w in pairs if r["y"] == y)

    expected = [math.log(share(label, 1) / share(label, 0)) for label in data["x"]]
    assert way(data, x.scale.woe("y", weights=weights))["x"].to_list() == close(expected, abs=1e-14)


def test_new_rows_agree_with_scikit_learn():
    data, new = sample(300), pl.DataFrame({"x": ["0", "5", "new"]})
    peer = TargetEncoder(smooth=10.0, target_type="continuous").fit(data.select("x"), data["y"])
    expected = close(np.asarray(peer.transform(new))[:, 0].tolist())
    fitted = ps.fit(data, ENCODED)
    for fold in ([None] * 3, [NAN] * 3, pl.Series([None] * 3, dtype=pl.Int8)):
        assert fitted.transform(new.with_columns(id=pl.Series(fold)))["x"].to_list() == expected
    assert fitted.transform(new)["x"].to_list() == expected
    assert fitted.transform(new.lazy()).collect()["x"].to_list() == expected


@pytest.mark.parametrize("then", ["", ".scale.zscore()"])
def test_random_ids_predict_nothing_on_their_own_rows(way, then):
    data = with_gaps(sample(3000, categories=1500))
    result = way(data, build(f"target_encode('y', fold='id', smoothing=1){then}"))
    # The correlation of unrelated columns has a deviation of about 0.02. A leak gives 0.7.
    assert abs(result.drop_nulls().select(pl.corr("x", "y")).item()) < 0.08


def test_a_row_does_not_move_with_its_own_folds_targets(way):
    data = with_gaps(sample()).cast({"y": pl.Float64})
    is_own = pl.col("id") % 5 == 3
    changed = data.with_columns(y=pl.when(is_own).then(1e30).otherwise("y"))
    assert_frame_equal(
        *(way(each, ENCODED).filter(is_own).select("x") for each in (data, changed)),
        check_exact=True,
    )


def test_later_steps_learn_from_what_the_training_rows_get():
    data = sample()
    encoded = data.select(ENCODED)["x"]
    for source in (data, data.lazy()):
        fitted = ps.fit(source, ENCODED.scale.center())
        assert fitted.transform(data)["x"].to_list() == close(encoded - encoded.mean(), abs=1e-15)
        unseen = fitted.transform(pl.DataFrame({"x": ["new"]})).item()
        assert unseen == pytest.approx(data["y"].mean() - encoded.mean())


def test_rows_without_a_target_need_no_fold(way):
    data = pl.DataFrame({"x": "a", "y": [None, NAN, INF, 1.0, 4.0], "id": [None, None, 0, 0, 1]})
    assert way(data, ENCODED)["x"].to_list() == close([2.5, 2.5, 4, 4, 1])


def test_woe_of_missing_and_unseen_categories():
    data = pl.DataFrame({"x": [None, NAN, 1.0, 1.0], "y": [True, True, False, False]})
    new = pl.DataFrame({"x": [NAN, None, 2.0]})
    expected = close([math.log(5), math.log(5), 0])
    assert ps.fit(data, x.scale.woe("y")).transform(new)["x"].to_list() == expected
    assert data.select(x.scale.woe("y"))["x"].to_list()[:2] == expected[:2]
    complete = ps.fit(data.with_columns(x.fill_nan(3).fill_null(3)), x.scale.woe("y"))
    assert complete.transform(new)["x"].to_list() == [0, 0, 0]


@pytest.mark.parametrize(
    ("call", "columns", "message"),
    [
        ("woe('y')", {"y": [0, 1, 2]}, "column 'y' .* other than 0 and 1"),
        ("woe('y')", {"y": [None, 1, 1]}, "column 'y' .* only one value"),
        ("woe('y', weights='w')", {"w": [0, 0, 1]}, "column 'y' .* only one value"),
        ("woe('y', weights='w')", {"w": [1, 1, -1]}, "column 'w' has weights"),
        ("target_encode('y', fold='id')", {"y": [7, 7, 7]}, "column 'y' .* only one value"),
        ("target_encode('y', fold='id')", {"y": [0, 1e308, 1e308]}, "column 'y' .* beyond"),
        ("target_encode('y', fold='id')", {"id": [0, 5, 10]}, "column 'id' .* same modulo 5"),
        ("target_encode('y', fold='id')", {"id": [None, 1, 2]}, "column 'id' .* is missing"),
    ],
)
def test_bad_values_are_named(way, call, columns, message):
    data = pl.DataFrame({"x": "a", "y": [0, 0, 1], "id": [0, 1, 2]} | columns, strict=False)
    with pytest.raises(REFUSED, match=message):
        way(data, build(call))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("woe('t')", TypeError, "numbers as its `target`, but column 't' is String"),
        ("woe(None)", TypeError, "needs a column as its `target`"),
        ("target_encode('y', fold=None)", TypeError, "needs a column as its `fold`"),
        ("target_encode('y', fold='t')", TypeError, "integers as its `fold`"),
        ("target_encode('y', fold='id', smoothing=-1)", ValueError, "0 or more"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        ps.fit(sample().with_columns(t=x), build(call))


def test_a_fitted_group_may_have_one_target_value():
    data = pl.DataFrame({"x": "a", "y": [0, 0, 1, 3], "id": range(4), "g": [1, 1, 2, 2]})
    assert ps.fit_transform(data, ENCODED.over("g"))["x"].to_list() == close([0, 0, 3, 1])


@pytest.mark.parametrize("call", ["woe('y')", "target_encode('y', fold='id')"])
def test_unseen_groups(call):
    data = sample().with_columns(g=pl.col("id") % 2)
    new, expr = data.with_columns(g=9), build(call)
    pooled = ps.fit(data, expr.over("g"), unseen="global").transform(new)
    assert_frame_equal(pooled, new.with_columns(expr))
    assert ps.fit(data, expr.over("g"), unseen="null").transform(new)["x"].count() == 0
    with pytest.raises(ps.DataError, match="no usable value in training for the group"):
        ps.fit(data, expr.over("g")).transform(new)


@pytest.mark.parametrize("call", ["woe('y'", "target_encode('y', fold='id'"])
@pytest.mark.parametrize("ending", [")", ", weights='w').over('g')"])
def test_updating_streaming_and_saving_equal_one_fit(call, ending, small_memory, tmp_path):
    data = with_gaps(sample(3000, 200)).with_columns(g=-pl.col("id") % 3, w=pl.col("id") + 7)
    expr, path = build(call + ending), tmp_path / "fit.json"
    old, rest = data.head(1000), data.slice(1000)
    # Each update has only one target value, which is no reason to refuse it.
    updated = ps.fit(old, expr)
    for part in rest.partition_by("y"):
        updated.save(path)
        updated = ps.load(path).updated(part)
    for fitted in (updated, ps.fit(data.lazy(), expr)):
        assert_frame_equal(fitted.transform(data), data.with_columns(expr), rel_tol=1e-10)


def test_a_selector_leaves_out_the_target_weights_and_fold():
    data = sample()
    expr = pl.all().scale.target_encode("y", fold="id", weights="w")
    assert data.select(expr).columns == ["x"]
    assert_frame_equal(ps.fit_transform(data, expr).drop("x"), data.drop("x"))


def test_a_series_takes_series():
    data = sample()
    encoded = data["x"].scale.target_encode(data["y"], fold=data["id"])
    assert encoded.to_list() == close(data.select(ENCODED)["x"])


@pytest.mark.parametrize("call", ["woe('y')", "target_encode('y', fold='id')"])
def test_no_target_at_all_gives_no_number(call):
    data = pl.DataFrame({"x": ["a", None], "y": None, "id": [0, 1]})
    assert data.select(build(call))["x"].to_list() == [None, None]
    assert ps.fit(data, build(call), unseen="null").transform(data)["x"].to_list() == [None, None]
    assert ps.fit_transform(data.clear(), build(call)).schema["x"] == pl.Float64
