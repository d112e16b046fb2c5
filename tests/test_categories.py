import datetime as dt
import json
from collections import Counter
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal, assert_series_equal
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OrdinalEncoder
from ways import INF, NAN, build, close, scaled

import polars_scale as ps

x = pl.col("x")
LETTERS = ["b", "a", None, "c", "b", "d", "a", "b"]
CALLS = ["lump(keep=2)", "ordinal()", "frequency()", "impute('mode')"]
WEIGHTED = [
    "lump(min_count=2, weights='w')",
    "lump(keep=2, weights='w')",
    "frequency(weights='w')",
    "impute('mode', weights='w')",
]
# Two values of each dtype, the lesser first.
PAIRS = {
    "Categorical": pl.Series(["z", "a"], dtype=pl.Categorical).reverse(),
    "Enum": pl.Series(["z", "a"], dtype=pl.Enum(["z", "a"])),
    "Int8": pl.Series([-128, 127], dtype=pl.Int8),
    "UInt64": pl.Series([2**64 - 2, 2**64 - 1], dtype=pl.UInt64),
    "Float32": pl.Series([0.1, 2.5], dtype=pl.Float32),
    "Decimal": pl.Series([Decimal("0.10"), Decimal("2.50")]),
    "Boolean": pl.Series([False, True]),
    "Date": pl.Series([dt.date(1969, 1, 1), dt.date(2020, 1, 1)]),
    "Datetime": pl.Series([1, 2]).cast(pl.Datetime("ns", "Asia/Tokyo")),
    "Duration": pl.Series([dt.timedelta(-1), dt.timedelta(2)]),
    "Time": pl.Series([dt.time(1), dt.time(2)]),
}


def frame(values, **others):
    return pl.DataFrame({"x": values, **others})


def applied(fitted, values, **others):
    return fitted.transform(frame(values, **others))["x"].to_list()


def reloaded(fitted, tmp_path):
    fitted.save(tmp_path / "fit.json")
    return ps.load(tmp_path / "fit.json")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("lump(min_count=2)", ["b", "a", None, "other", "b", "other", "a", "b"]),
        ("lump(keep=3, other='?')", ["b", "a", None, "c", "b", "?", "a", "b"]),
        ("lump(keep=3, min_count=3, other='?')", ["b", "?", None, "?", "b", "?", "?", "b"]),
        ("lump(keep=9)", LETTERS),
        ("lump(min_count=2, other='a')", ["b", "a", None, "a", "b", "a", "a", "b"]),
        ("ordinal()", [1, 0, None, 2, 1, 3, 0, 1]),
        ("ordinal(['d', 'b', 'z'], strict=False)", [1, None, None, None, 1, 0, None, 1]),
        ("frequency()", close([3 / 7, 2 / 7, None, 1 / 7, 3 / 7, 1 / 7, 2 / 7, 3 / 7])),
        ("impute('mode')", ["b", "a", "b", "c", "b", "d", "a", "b"]),
        ("impute('mode').scale.lump(keep=1).scale.ordinal()", [0, 1, 0, 1, 0, 1, 1, 0]),
    ],
)
def test_text(way, call, expected):
    assert scaled(way, call, LETTERS).to_list() == expected


@pytest.mark.parametrize("dtype", PAIRS)
def test_every_kind_of_category(way, dtype):
    pair = PAIRS[dtype]
    values = pair.gather([1, None, 0, 0, 1]).alias("x")
    result = way(values.to_frame(), build("impute('mode')"))
    assert_series_equal(result["x"], pair.gather([1, 0, 0, 0, 1]).alias("x"))
    codes = scaled(way, "ordinal()", values)
    assert (codes.dtype, codes.to_list()) == (pl.UInt32, [1, None, 0, 0, 1])
    assert scaled(way, "frequency()", values).to_list() == [0.5, None, 0.5, 0.5, 0.5]
    text = (pair.dt.to_string() if dtype == "Duration" else pair.cast(pl.String))[0]
    assert scaled(way, "lump(keep=1)", values).to_list() == ["other", None, text, text, "other"]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("frequency()", close([0.4, 0.4, NAN, None, 0.6, 0.6, 0.6])),
        ("ordinal()", [0, 0, None, None, 1, 1, 1]),
        ("lump()", ["0.0", "0.0", None, None, "inf", "inf", "inf"]),
        ("impute('mode')", [0, 0, 0, 0, INF, INF, INF]),
    ],
)
def test_nan_is_missing_and_infinity_is_a_category_but_no_mode(way, call, expected):
    assert scaled(way, call, [-0.0, 0.0, NAN, None, INF, INF, INF]).to_list() == expected


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("values", "dtype"), [([], pl.String), ([None] * 3, pl.String), ([None] * 3, pl.Null)]
)
def test_nothing_to_learn_from(way, call, values, dtype):
    assert scaled(way, call, values, dtype).to_list() == values


@pytest.mark.parametrize("call", WEIGHTED)
@pytest.mark.parametrize("weight", [0.1, 1e-300, 1e300])
def test_equal_weights_change_nothing(way, call, weight):
    data = frame(LETTERS, w=weight)
    plain = data.with_columns(build(call.replace("weights='w'", "")))
    assert_frame_equal(way(data, build(call)), plain)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("frequency(weights='w')", close([0.25, 0.25, 0.0, 0.75, None])),
        ("impute('mode', weights='w')", ["a", "a", "c", "b", "b"]),
        ("lump(keep=3, weights='w')", ["a", "a", "other", "b", None]),
        # The 8 units of weight are 64 / 38 effective rows, of which b has 1.26.
        ("lump(min_count=1, weights='w')", ["other", "other", "other", "b", None]),
    ],
)
def test_unequal_weights(way, call, expected):
    data = frame(["a", "a", "c", "b", None], w=[1, 1, 0, 6, 9])
    assert way(data, build(call))["x"].to_list() == expected


def test_rounding_in_weights_does_not_break_a_tie(way):
    data = frame(["a", "b", "b", "c", None], w=[0.3, 0.1, 0.2, 0.0, 1.0])
    assert way(data, build("impute('mode', weights='w')"))["x"][-1] == "a"


@pytest.mark.parametrize("bad", [-1.0, None, INF])
def test_a_bad_weight_is_named(way, bad):
    with pytest.raises(pl.exceptions.InvalidOperationError, match="column 'w' has weights"):
        way(frame(["a", "b", None], w=[1.0, 1.0, bad]), build("frequency(weights='w')"))


def test_weighted_mean_and_median(way):
    data = frame([1.0, 5.0, 100.0, None], w=[3, 1, 0, 1])
    assert way(data, build("impute(weights='w')"))["x"][-1] == pytest.approx(2)
    even = data.with_columns(w=pl.Series([2, 2, 0, 1]))
    assert way(even, build("impute('median', weights='w')"))["x"][-1] == pytest.approx(3)


def test_agrees_with_scikit_learn_and_a_counter():
    values = np.random.default_rng(0).zipf(1.5, 2000)
    data, counts = frame(values), Counter(values.tolist())
    result = ps.fit_transform(data, a=x.scale.ordinal(), b=x.scale.frequency())
    assert result["a"].to_list() == OrdinalEncoder().fit_transform(values[:, None])[:, 0].tolist()
    assert result["b"].to_list() == close([counts[v] / 2000 for v in values])
    mode = SimpleImputer(strategy="most_frequent").fit(values[:, None]).statistics_[0]
    assert applied(ps.fit(data, x.scale.impute("mode")), [None, 5]) == [mode, 5]


@pytest.mark.parametrize("call", CALLS)
def test_alike_columns_keep_their_own_tables(call):
    data = pl.DataFrame({"a": [1, 1, 2, 3, None], "b": [3, 3, 3, None, 2], "c": [9, 8, 8, 1, 0]})
    expr = build(call, pl.all())
    assert_frame_equal(ps.fit_transform(data, expr), data.select(expr))


def test_unseen_categories():
    train = frame(LETTERS)
    assert applied(ps.fit(train, x.scale.lump(min_count=2)), ["z", "c", "a"]) == [
        "other",
        "other",
        "a",
    ]
    assert applied(ps.fit(train, x.scale.frequency()), ["z", None]) == [0, None]
    assert applied(ps.fit(train, x.scale.ordinal(strict=False)), ["z", "b"]) == [None, 1]
    with pytest.raises(ps.DataError, match=r"column 'x' has a category that ordinal.*x=z"):
        applied(ps.fit(train, x.scale.ordinal()), ["z"])


@pytest.mark.parametrize(
    ("call", "own", "pooled"),
    [
        ("lump(keep=1)", ["other", "c"], "a"),
        ("ordinal(strict=False)", [None, 0], 0),
        ("frequency()", [0, 1], 0.5),
    ],
)
def test_unseen_groups(call, own, pooled, tmp_path):
    train, expr = frame(["a", "a", "b", "c", None], g=[1, 1, 1, 2, 3]), build(call).over("g")
    new = {"values": ["c", "c", "a", "a"], "g": [1, 2, 3, 4]}
    for unseen, rest in (("null", None), ("global", pooled)):
        fitted = reloaded(ps.fit(train, expr, unseen=unseen), tmp_path)
        assert applied(fitted, **new) == [*own, rest, rest]
    with pytest.raises(ps.DataError, match="no usable value in training for the group"):
        applied(ps.fit(train, expr), **new)


def test_strict_ordinal_gives_null_for_an_unseen_group_if_asked():
    fitted = ps.fit(frame(["a"], g=[1]), x.scale.ordinal().over("g"), unseen="null")
    assert applied(fitted, ["a", "z"], g=[1, 2]) == [0, None]


def test_each_group_has_its_own_mode():
    train, expr = frame(["a", "b", "b", None], g=[1, 2, 2, 3]), x.scale.impute("mode").over("g")
    new = {"values": [None, None, None, None, "z"], "g": [1, 2, 3, 4, 4]}
    assert applied(ps.fit(train, expr), **new) == ["a", "b", None, None, "z"]
    assert applied(ps.fit(train, expr, unseen="global"), **new) == ["a", "b", "b", "b", "z"]


@pytest.mark.parametrize(
    ("train", "new", "expected"),
    [
        (pl.Series([2.0]), pl.Series([None, 1]), pl.Series([2, 1])),
        (pl.Series([2.5]), pl.Series([None, 1]), pl.Series([2.5, 1.0])),
        (pl.Series([999]), pl.Series([None, 1], dtype=pl.Int8), pl.Series([999, 1])),
        (pl.Series(["a"]), pl.Series([None, "b"], dtype=pl.Enum(["b"])), pl.Series(["a", "b"])),
        (pl.Series(["a"]), pl.Series([None]), pl.Series(["a"])),
    ],
)
def test_the_mode_widens_new_data_only_if_it_must(train, new, expected):
    result = ps.fit(frame(train), x.scale.impute("mode")).transform(frame(new))
    assert_series_equal(result["x"], expected.alias("x"))


def test_a_date_cannot_hold_a_mode_with_a_time():
    fitted = ps.fit(frame([dt.datetime(2020, 1, 1, 5)]), x.scale.impute("mode"))
    with pytest.raises(ps.DataError, match="Date cannot hold its mode"):
        applied(fitted, [dt.date(2020, 1, 1), None])


def test_onehot_after_lump_has_other_even_if_nothing_was_lumped(tmp_path):
    train, lumped = frame(["a", "z"], g=1), x.scale.lump(min_count=1)
    for fitted in (
        ps.fit(train, lumped.scale.onehot()),
        ps.fit(train, lumped.over("g").scale.onehot()),
        ps.fit(train, lumped).then(train, x.scale.onehot()),
    ):
        result = reloaded(fitted, tmp_path).transform(frame(["new"], g=1))
        assert result.drop("x", "g").to_dicts() == [{"x_a": 0, "x_other": 1, "x_z": 0}]


def test_ordinal_after_lump_keeps_a_code_for_other(way):
    assert scaled(way, "lump().scale.ordinal()", ["z", "a"]).to_list() == [2, 0]
    assert scaled(way, "lump().scale.ordinal()", ["z", "a", "other"]).to_list() == [2, 0, 1]
    assert applied(ps.fit(frame(["z", "a"]), x.scale.lump().scale.ordinal()), ["new"]) == [1]


@pytest.mark.parametrize("dtype", PAIRS)
@pytest.mark.parametrize("call", ["ordinal()", "ordinal().scale.zscore()", "ordinal().over('g')"])
def test_ordinal_inverts(dtype, call, tmp_path):
    data = frame(PAIRS[dtype].gather([1, None, 0, 1]), g=[1, 1, 1, 2])
    fitted = reloaded(ps.fit(data, build(call)), tmp_path)
    expected = data.cast({pl.Categorical: pl.String})
    assert_frame_equal(fitted.inverse(fitted.transform(data)), expected)
    assert_frame_equal(fitted.transform(data).with_columns(fitted.inverse_expr("x", "x")), expected)


@pytest.mark.parametrize("code", [2, -1, 0.5, INF])
def test_only_a_code_inverts(code):
    fitted = ps.fit(frame(["a", "b"]), x.scale.impute("mode").scale.ordinal())
    assert fitted.inverse(frame([1.0, code]), strict=False)["x"].to_list() == ["b", None]
    with pytest.raises(ps.DataError, match="no original value maps to"):
        fitted.inverse(frame([code]))


def test_inverse_passes_through_a_mode_of_numbers_and_leaves_text():
    data = frame([1.0, 1.0, 3.0], t="a")
    fitted = ps.fit(data, x.scale.impute("mode").scale.minmax(), pl.col("t").scale.impute("mode"))
    assert_frame_equal(fitted.inverse(fitted.transform(data)), data)


@pytest.mark.parametrize("call", CALLS + WEIGHTED)
@pytest.mark.parametrize("is_grouped", [False, True])
def test_updating_and_streaming_equal_one_fit(call, is_grouped, small_memory, tmp_path):
    random = np.random.default_rng(1)
    rows = np.arange(4000)
    data = frame(random.zipf(1.3, 4000), g=-(rows // 1500), w=random.random(4000) * rows)
    data = data.with_columns(pl.when(x != 3).then(x.cast(pl.String)))
    expr = build(call).over("g") if is_grouped else build(call)
    expected = data.with_columns(expr)
    updated = reloaded(ps.fit(data.head(1000), expr), tmp_path).updated(data.slice(1000))
    for fitted in (reloaded(updated, tmp_path), ps.fit(data.lazy(), expr)):
        assert_frame_equal(fitted.transform(data), expected, rel_tol=1e-12)


@pytest.mark.parametrize("call", CALLS)
def test_a_users_categories_are_untouched(call):
    own = pl.Categories.random()
    new = frame(pl.Series(["a"], dtype=pl.Categorical(own)))
    ps.fit(frame(pl.Series(LETTERS, dtype=pl.Categorical)), build(call)).transform(new)
    ps.fit_transform(new, build(call))
    new.select(build(call))
    assert own.to_series().to_list() == ["a"]


def test_stats_show_shares_and_what_is_kept():
    stats = ps.fit(frame(["b", "a", "b", "b", None]), x.scale.lump(keep=1)).stats
    assert stats.select("statistic", "text", "value").rows() == [
        ("count", None, 4),
        ("shares", "a", 0.25),
        ("shares", "b", 0.75),
        ("kept", "b", None),
    ]


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("group", [0, 1], "has no such group"),
        ("label", ["a", "a"], "is repeated"),
        ("label", ["a", None], "has a null"),
        ("rows", [1, 0], "has no rows"),
        ("rows", [1, 5], "'count' does not match"),
        ("weight", [1, -1], "has a bad weight"),
    ],
)
def test_a_damaged_table_is_refused(column, values, message, tmp_path):
    path = tmp_path / "fit.json"
    ps.fit(frame(["a", "b"], w=1), x.scale.frequency(weights="w")).save(path)
    saved = json.loads(path.read_text())
    for entry in saved["steps"][0]["statistics"]["cells"]["columns"]:
        entry[2] = values if entry[0] == column else entry[2]
    path.write_text(json.dumps(saved))
    with pytest.raises(ValueError, match=message):
        ps.load(path)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("lump(keep=0)", ValueError, "`keep` must be an integer of 1 or more"),
        ("lump(min_count=0.1)", TypeError, "`min_count` must be an integer"),
        ("lump(other=None)", TypeError, "`other` must be a string"),
        ("ordinal(['a', 'a'])", ValueError, "different values"),
        ("ordinal(range(10**9))", ValueError, "the limit is 10,000,000"),
        ("ordinal([1, 2])", TypeError, "a column like its categories"),
        ("impute(0, weights='x')", ValueError, "takes no `weights`"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        ps.fit(frame(["a"]), build(call))


def test_updating_with_a_category_outside_the_enum_names_the_column():
    train = pl.DataFrame({"x": pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"]))})
    with pytest.raises(ps.DataError, match="column 'x' has categories that its fitted Enum lacks"):
        ps.fit(train, pl.col("x").scale.frequency()).updated(pl.DataFrame({"x": ["c"]}))
