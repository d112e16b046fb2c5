"""One scale for several columns: each must match the same step on the columns end to end."""

import datetime as dt
import pickle

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from ways import INF, NAN, WAYS, build, close

import polars_scale as ps

AB = pl.col("a", "b")
FRAME = pl.DataFrame(
    {
        "a": [1.0, 2.0, None, 8.0, 3.0, 40.0],
        "b": [5.0, NAN, 7.0, INF, 21.0, 6.5],
        "w": [1, 2, 0, 1, 3, 1],
        "g": list("xxxyyy"),
    }
)
CALLS = [
    "zscore()",
    "minmax()",
    "robust()",
    "quantile()",
    "bin(3)",
    "impute('median')",
    "yeojohnson()",
    "zscore(weights='w')",
    "log().scale.center().scale.symlog().scale.maxabs()",
]
UNGROUPED = [name for name in WAYS if "over" not in name]


def end_to_end(frame, expr):
    long = frame.unpivot(["a", "b"], index=["w", "g"], value_name="x").with_columns(expr)
    halves = {name: long.filter(variable=name)["x"] for name in "ab"}
    return frame.with_columns(**halves)


@pytest.mark.parametrize("call", CALLS)
def test_columns_are_pooled(way, call):
    if way not in [WAYS[name] for name in UNGROUPED] and "weights" in call:
        call = "zscore()"  # The decoy group of these ways would have no weight.
    assert_frame_equal(way(FRAME, ps.shared(build(call, AB))), end_to_end(FRAME, build(call)))


@pytest.mark.parametrize("name", UNGROUPED)
@pytest.mark.parametrize("call", ["zscore()", "robust().scale.minmax()", "robust(center=False)"])
def test_over_combines_either_way_round(name, call):
    expected, step = end_to_end(FRAME, build(call).over("g")), build(call, AB)
    for expr in (ps.shared(step).over("g"), ps.shared(step.over("g"))):
        assert_frame_equal(WAYS[name](FRAME, expr), expected)


@pytest.mark.parametrize("name", UNGROUPED)
def test_only_the_steps_inside_are_pooled(name):
    frame = pl.DataFrame({"a": [0, 2], "b": [4, 8], "g": [1, 2]})
    after = ps.shared(AB.scale.center()).scale.maxabs()
    assert WAYS[name](frame, after)["b"].to_list() == close([1 / 9, 1])
    around = ps.shared(AB.scale.center().over("g").scale.maxabs())
    assert WAYS[name](frame, around)["b"].to_list() == close([2 / 3, 1])


def test_selectors_leave_out_keys_and_names_are_kept(way):
    frame = pl.DataFrame({"a": [0, 5], "b": [10, 20], "k": [99, 99]})
    result = way(frame, ps.shared(cs.by_name("a", "b").scale.minmax().name.suffix("_")))
    assert result.select("a_", "b_").rows() == [(0, 0.5), (0.25, 1)]
    keyed = frame.with_columns(ps.shared(cs.numeric().scale.minmax()).over("k"))
    assert keyed.rows() == [(0, 0.5, 99), (0.25, 1, 99)]


@pytest.mark.parametrize(
    "columns",
    [
        (pl.Series([0, 1], dtype=pl.Int8), pl.Series([2, 4], dtype=pl.Float32)),
        (pl.Series([0, 1], dtype=pl.UInt8), pl.Series([2, 4])),
        (pl.Series([0, 1]) + 2**60, pl.Series([2, 4]) + 2**60),
        (
            pl.Series([dt.date(2020, 1, 1), dt.date(2020, 1, 2)]),
            pl.Series([dt.datetime(2020, 1, 3), dt.datetime(2020, 1, 5)]),
        ),
    ],
)
def test_dtypes_of_one_family_mix(way, columns):
    frame = pl.DataFrame(dict(zip("ab", columns, strict=True)))
    result = way(frame, ps.shared(AB.scale.minmax()))
    assert_frame_equal(result, pl.DataFrame({"a": [0.0, 0.25], "b": [0.5, 1.0]}))


def test_text_columns_share_their_codes(way):
    frame = pl.DataFrame({"a": ["b", "c"], "b": ["a", "c"]})
    assert way(frame, ps.shared(AB.scale.ordinal())).rows() == [(1, 0), (2, 2)]


def test_what_cannot_be_pooled_is_refused():
    frame = pl.DataFrame({"a": [1], "b": [dt.date(2020, 1, 1)]})
    for run in (frame.select, lambda expr: ps.fit(frame, expr)):
        with pytest.raises(TypeError, match="cannot share a scale"):
            run(ps.shared(AB.scale.minmax()))
    with pytest.raises(TypeError, match="cannot pool the windows"):
        FRAME.select(ps.shared(AB.scale.rolling_zscore(2)))
    for expr in (AB, "a", AB.scale.zscore() * 2, AB.scale.zscore().abs().scale.minmax()):
        with pytest.raises(TypeError, match="unbroken chain"):
            ps.shared(expr)


def test_a_copy_and_an_outer_method_keep_the_pool():
    frame, expr = pl.DataFrame({"a": [0, 1], "b": [2, 4]}), ps.shared(AB.scale.minmax())
    assert frame.select(pickle.loads(pickle.dumps(expr))).rows() == [(0, 0.5), (0.25, 1)]
    for result in (frame.select(expr * 4), ps.fit_transform(frame, expr * 4)):
        assert result.rows() == [(0, 2), (1, 4)]


@pytest.mark.parametrize("keys", [[], ["g"]])
def test_a_fit_inverts_saves_and_updates(tmp_path, keys):
    expr = ps.shared(AB.scale.zscore())
    expr = expr.over(keys) if keys else expr
    fitted, expected = ps.fit(FRAME, expr), FRAME.with_columns(expr)
    assert_frame_equal(fitted.inverse(expected), FRAME)
    fitted.save(tmp_path / "fit.json")
    assert_frame_equal(ps.load(tmp_path / "fit.json").transform(FRAME), expected)
    ps.fit(FRAME.head(4), expr).save(tmp_path / "part.json")
    for part in (ps.fit(FRAME.head(4), expr), ps.load(tmp_path / "part.json")):
        assert_frame_equal(part.updated(FRAME.tail(2)).transform(FRAME), expected)


def test_an_unseen_group_takes_the_pool_of_all_rows():
    train = pl.DataFrame({"a": [0, 10], "b": [5, 40], "g": ["x", "y"]})
    fitted = ps.fit(train, ps.shared(AB.scale.minmax()).over("g"), unseen="global")
    new = pl.DataFrame({"a": [10, 1], "b": [20, 4], "g": ["new", "x"]})
    assert fitted.transform(new).select(AB).rows() == [(0.25, 0.5), (0.2, 0.8)]


def test_transform_expr_applies_the_shared_scale_to_another_column():
    fitted = ps.fit(pl.DataFrame({"a": [0, 1], "b": [2, 4]}), ps.shared(AB.scale.minmax()))
    other = pl.DataFrame({"c": [1, 8]})
    for name in "ab":
        scaled = other.select(fitted.transform_expr(name, pl.col("c")))
        assert scaled["c"].to_list() == [0.25, 2]
        assert scaled.select(fitted.inverse_expr(name, pl.col("c")))["c"].to_list() == [1, 8]
