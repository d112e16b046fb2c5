"""Plain Polars expressions in a fit. Polars itself gives the expected values."""

import datetime as dt
import json
import pickle
import random
import threading
from decimal import Decimal
from functools import reduce

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from random_expressions import NAMES, SIZE, awkward_frame, random_code

import polars_scale as ps
from polars_scale.sklearn import Transformer

c, x, n = pl.col, pl.col("x"), pl.col("n")
AWKWARD = awkward_frame()
TRAIN = pl.DataFrame(
    {
        "x": [1.0, 2.0, None, 8.0, 5.0, 7.0],
        "n": [1, 2, 3, -999, 5, 6],
        "job": ["a", "a", "b", "b", None, "b"],
        "day": [dt.date(2020, 1 + i % 2, 1 + i) for i in range(6)],
    }
)


def reloaded(fitted):
    return pickle.loads(pickle.dumps(fitted))


def assert_same_as_polars(frame, code):
    """Return whether Polars takes the expression, and if so compare a saved fit with it."""
    try:
        expr = eval(code, NAMES)
        expected = frame.with_columns(expr)
    except pl.exceptions.PolarsError:
        return False
    try:
        fitted = reloaded(ps.fit(frame, expr))
    except TypeError as error:
        # Polars lets some mistakes pass, such as in a branch that no row takes.
        if "cannot take" in str(error):
            return False
        raise
    for found in (fitted.transform(frame), fitted.transform(frame.lazy()).collect()):
        assert found.schema == expected.schema, code
        # NumPy's logs and powers may differ from Polars' in the last bits.
        is_exact = not any(name in code for name in ("log", "exp", "pow", "sin"))
        assert_frame_equal(found, expected, check_exact=is_exact, rel_tol=1e-6, abs_tol=1e-12)
    return True


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_random_expressions_give_what_polars_gives(depth):
    rng = random.Random(depth)
    assert sum(assert_same_as_polars(AWKWARD, random_code(rng, depth)) for _ in range(250)) > 150


@pytest.mark.parametrize(
    "expr",
    [
        cs.float() * 2,
        (cs.signed_integer() + c("f64")).name.suffix("_sum"),
        c("i8", "u8") - c("f32", "f64"),
        pl.sum_horizontal(cs.unsigned_integer() // 2, 1).alias("total"),
        (1 - c("f32")).name.keep(),
        pl.when("flag").then("i8").otherwise("u8").name.to_uppercase(),
        c("^i.*$").fill_null(0).name.map(lambda name: name[::-1]),
        c("pair").struct.field("*").abs(),
        c("pair").struct.field("b").name.prefix("pair_"),
        cs.binary().is_null(),
        pl.lit("constant"),
        c("day") - pl.lit("2020-02-29").str.to_date(),
        c("f64").clip(upper_bound=pl.lit(pl.Series([1.0, 3.0])).max()),
        c("i8").is_in(pl.Series([1, 3]).implode()),
        c("i8").replace_strict({0: "no", 1: "yes"}, default=c("text")),
        c("f64").round(2, "half_away_from_zero"),
    ],
    ids=str,
)
def test_selectors_names_and_constants_are_those_of_polars(expr):
    fitted, expected = reloaded(ps.fit(AWKWARD, expr)), AWKWARD.with_columns(expr)
    assert_frame_equal(fitted.transform(AWKWARD), expected, check_exact=True)
    assert_frame_equal(AWKWARD.with_columns(fitted.exprs()), expected, check_exact=True)


@pytest.mark.parametrize(
    "expr",
    [
        n.replace(-999, None).scale.impute("median").scale.log1p().scale.zscore(),
        (x / n).scale.robust().clip(-5, 5).cast(pl.Float32),
        (x.scale.zscore() - n.scale.minmax()).abs().scale.maxabs(),
        pl.when(x.scale.bin(2) == 0).then(n.scale.center()).otherwise(0),
        x.scale.zscore().over(c("day").dt.month()),
        x.scale.minmax().over(n.scale.bin([3]) + 1, pl.lit(1)),
        (x.scale.center() * 2).over("job"),
        (x / n).scale.center().over(n > 2),
        (x * n).scale.center().over("n"),
        ps.interact(x + 1, n.abs()),
    ],
    ids=str,
)
def test_steps_and_expressions_mix_in_every_way_of_running(way, expr):
    assert_frame_equal(way(TRAIN, expr), TRAIN.with_columns(expr))


def test_steps_within_an_expression_are_frozen():
    fitted = ps.fit(TRAIN, y=(x.scale.minmax() * 10).over("job") + 1, unseen="global")
    new = pl.DataFrame({"x": [3.0, 8.0, 4.5], "job": ["a", "b", "new"]})
    assert fitted.transform(new)["y"].to_list() == pytest.approx([21, 11, 6])


def test_learned_columns_expand_under_plain_methods():
    flags = c("job").fill_null("none").scale.onehot()
    fitted = ps.fit(TRAIN, flags.cast(pl.Float32), one=pl.sum_horizontal(flags), remainder="drop")
    found = fitted.transform(TRAIN.tail(2))
    assert found.columns == ["job_a", "job_b", "job_none", "one"]
    assert found.rows() == [(0, 0, 1, 1), (0, 1, 0, 1)]
    with pytest.raises(ValueError, match="makes a column 'job_a'"):
        ps.fit(TRAIN.with_columns(job_a=1), flags * 2)


def test_a_selector_within_an_expression_leaves_out_the_keys():
    for expr in (cs.numeric().fill_null(0).scale.center(), cs.numeric().scale.center() * 2):
        assert ps.fit(TRAIN, expr.over("n")).outputs == ["x"]


def test_a_later_stage_and_a_transformer_take_expressions():
    staged = ps.fit(TRAIN, x.scale.minmax()).then(TRAIN, y=x * 7 + n)
    assert staged.transform(TRAIN)["y"].to_list() == pytest.approx([1, 3, None, -992, 9, 12])
    transformer = Transformer((x.fill_null(0) + 1).scale.maxabs()).fit(TRAIN.select(x))
    assert np.asarray(transformer.transform(TRAIN[0, ["x"]])).item() == pytest.approx(2 / 9)


def test_weights_targets_and_folds_may_be_expressions():
    def steps(weights, target, fold):
        return {
            "z": x.scale.zscore(weights=weights),
            "risk": c("job").scale.target_encode(target, fold=fold),
        }

    guides = {"weights": n.abs(), "target": n > 2, "fold": n * 2}
    expected = ps.fit_transform(TRAIN.with_columns(**guides), **steps(*guides))
    assert_frame_equal(ps.fit_transform(TRAIN, **steps(**guides)), expected.drop(*guides))


def test_an_update_learns_through_an_expression():
    expr = (x / n).scale.zscore().over(n > 2) * 2
    merged = ps.fit(TRAIN.head(4), expr).updated(TRAIN.tail(2))
    assert_frame_equal(merged.transform(TRAIN), TRAIN.with_columns(expr))


def test_a_row_does_not_depend_on_its_batch():
    frame = pl.DataFrame({"x": [49.0, 98.0, 7.0]})
    fitted = ps.fit(frame, a=x / 49, b=x // 49, c=x % 49)
    rows = [fitted.transform(frame.lazy().slice(i, 1)).collect() for i in range(3)]
    assert_frame_equal(pl.concat(rows), fitted.transform(frame), check_exact=True)


@pytest.mark.parametrize("branch", [n.scale.log(), n.cast(pl.UInt8), n.cast(pl.UInt8) ** 2])
def test_a_branch_raises_only_for_the_rows_that_take_it(branch):
    for expr in (pl.when(n > 0).then(branch), pl.when(n < 0).then(None).otherwise(branch)):
        fitted, expected = ps.fit(TRAIN, y=expr), TRAIN.with_columns(y=expr)
        assert_frame_equal(fitted.transform(TRAIN), expected)
        assert_frame_equal(fitted.transform(TRAIN.lazy()).collect(), expected)
    with pytest.raises(ps.DataError, match="1 row, such as -2"):
        ps.fit_transform(pl.DataFrame({"n": [-9, -2, 1]}), pl.when(n > -5).then(branch))


def test_inverse_goes_back_to_the_last_other_operation():
    fitted = ps.fit(
        TRAIN,
        ratio=(x / n).scale.zscore().cast(pl.Float32),
        whole=n.cast(pl.Float64).scale.minmax(),
        code=c("job").fill_null("none").scale.ordinal().cast(pl.Float32),
        doubled=(x.scale.minmax() * 2).cast(pl.Float32),
    )
    scaled = fitted.transform(TRAIN)
    back = reloaded(fitted).inverse(scaled)
    assert back["ratio"].to_list() == pytest.approx([1, 1, None, -8 / 999, 1, 7 / 6], abs=1e-6)
    assert back["whole"].to_list() == TRAIN["n"].to_list()
    assert back["code"].to_list() == ["a", "a", "b", "b", "none", "b"]
    assert back["doubled"].equals(scaled["doubled"])
    with pytest.raises(ValueError, match="'doubled' has no inverse"):
        fitted.inverse_expr("doubled", x)


@pytest.mark.parametrize(
    "bounded",
    [
        lambda e: e.clip(0, 0.5),
        lambda e: e.clip(upper_bound=0.5).cast(pl.Float32),
        lambda e: e.clip(0, 0.5).scale.zscore(),
    ],
)
def test_inverse_passes_through_a_clip(bounded):
    frame = pl.DataFrame({"x": [10, 12, 14, 18]})
    fitted = reloaded(ps.fit(frame, bounded(x.scale.minmax())))
    assert fitted.inverse(fitted.transform(frame))["x"].to_list() == [10, 12, 14, 14]


def test_inverse_computes_a_key_from_its_columns():
    fitted = ps.fit(TRAIN, x.scale.zscore().over(c("day").dt.month()))
    assert_frame_equal(fitted.inverse(fitted.transform(TRAIN)), TRAIN)


def _instant(zone, unit="us"):
    return pl.Series([dt.datetime(2020, 1, 1, 3, tzinfo=dt.UTC)]).cast(pl.Datetime(unit, zone))


@pytest.mark.parametrize(
    ("trained", "expr", "new", "expected"),
    [
        ([1], x.fill_null(0) * 2, [2.25, None], [4.5, 0]),
        ([1], x // 2 + x.clip(0, 3), [2.5], [3.5]),
        ([1], x.is_in([1, 2]), [1.0, 1.5], [True, False]),
        ([1], x.replace(1, 7), [1.0, 1.5], [7, 1.5]),
        ([1], x.cast(pl.String), [3.0, float("nan")], ["3", None]),
        ([1], x * 100, pl.Series([100], dtype=pl.Int8), [10_000]),
        (pl.Series([1], dtype=pl.Int8), x + 1, [1000], [1001]),
        (pl.Series([1], dtype=pl.Float32), x + 1, [0.1], [1.1]),
        ([1.0], x / 2, [Decimal("2.5")], [1.25]),
        ([1.0], x.fill_null(3), [None], [3]),
        ([1.0], x.fill_null(3), pl.Series([None], dtype=pl.String), [3]),
        ([True], ~x, [0, 1], [True, False]),
        ([{"a": 1}], x.struct.field("a") + 1, [{"b": 0, "a": 0.5}], [1.5]),
        (pl.Series(["huge"], dtype=SIZE), x > "small", ["large", "small"], [True, False]),
        (pl.Series(["huge"], dtype=SIZE), x.fill_null("small"), ["odd", None], ["odd", "small"]),
        (["a"], x.str.len_chars(), pl.Series(["huge"], dtype=SIZE), [4]),
        (_instant("Asia/Tokyo"), x.dt.hour(), _instant("UTC", "ns"), [12]),
        (_instant("UTC"), x.cast(pl.Int64), _instant("UTC", "ns"), [1_577_847_600_000_000]),
        ([dt.date(2020, 1, 1)], x.dt.day(), [dt.datetime(2020, 1, 9, 12)], [9]),
    ],
)
def test_new_data_of_another_dtype_loses_nothing(trained, expr, new, expected):
    fitted = reloaded(ps.fit(pl.DataFrame({"x": trained}), y=expr))
    frame = pl.DataFrame({"x": new})
    assert fitted.transform(frame)["y"].to_list() == expected
    assert fitted.transform(frame.lazy()).collect()["y"].to_list() == expected


@pytest.mark.parametrize(
    ("trained", "expr", "new"),
    [
        ([1], x.cast(pl.Int32), [2.5]),
        ([1], x.cast(pl.Int8), [300]),
        ([1], x.cast(pl.String), [2.5]),
        (["1"], x.cast(pl.Float64), ["one"]),
        (["1"], x.replace_strict({"1": 1}), ["2"]),
        ([True], ~x, [2]),
        ([dt.date(2020, 1, 1)], x.cast(pl.Int64), [dt.datetime(2020, 1, 9, 12)]),
        (pl.Series(["huge"], dtype=SIZE), x > "small", ["odd"]),
    ],
)
def test_a_value_that_would_be_lost_raises(trained, expr, new):
    fitted = ps.fit(pl.DataFrame({"x": trained}), expr)
    with pytest.raises(ps.DataError, match=r"column 'x' .*1 row, such as"):
        fitted.transform(pl.DataFrame({"x": new}))


@pytest.mark.parametrize(
    ("expr", "message"),
    [
        (x - x.mean(), r"`mean` of 'x'.*\.scale\.center\(\)"),
        (x.scale.zscore().max().over("job"), "`max`"),
        (x.scale.zscore().over(n.rank()), r"`rank` of 'n'.*\.scale\.quantile\(\)"),
        (x.shift().scale.log(), "`shift`"),
        (x / pl.len(), "`len`"),
        (x.scale.rolling_zscore(2).over("job", order_by="day") * 2, "rolling_zscore"),
        (x.rolling_mean(2), "a rolling window"),
        (x.fill_null(strategy="forward"), r"fill_null with a strategy.*\.scale\.impute"),
        (x.is_in(n.implode()), "`implode`"),
        (c("job").str.contains("a"), r"`str\.contains`"),
        (np.log(x), "a Python function"),
        (x.pipe_with_dtype(lambda expr, _: expr), "a Python function"),
        (x.map_batches(lambda s, lock=threading.Lock(): s), "a Python function"),  # noqa: B008
        (x + pl.Series(range(6)), "a Series"),
        (x.cast(pl.String), "a cast to String on Float64, in an expression of 'x'"),
        (n & 1, "bitwise and on Int64"),
        (n.pow(n), r"an integer to the power.*cast\(pl\.Float64\)"),
        (n.cast(pl.Decimal(10, 2)), "a cast to Decimal"),
    ],
)
def test_anything_else_is_refused_by_name(expr, message):
    with pytest.raises(TypeError, match=f"ps.fit cannot freeze {message}"):
        ps.fit(TRAIN, expr)


def test_mistakes_name_their_columns():
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="'a', 'b', 'c'"):
        ps.fit(TRAIN, c("a", "x") + c("b").scale.zscore(), pl.sum_horizontal("c"))
    with pytest.raises(TypeError, match=r"dt\.month cannot take Float64, in an expression of 'x'"):
        ps.fit(TRAIN, x.dt.month())


def test_depth_has_a_limit():
    def total(count):
        return reduce(lambda so_far, _: so_far + x, range(count - 1), x)

    assert reloaded(ps.fit(TRAIN, total(200))).transform(TRAIN)["x"][1] == 400
    for count in (201, 1000):
        with pytest.raises(ValueError, match="nested 200 deep"):
            ps.fit(TRAIN, total(count))


def test_a_fit_prints_its_expressions():
    fitted = ps.fit(TRAIN, y=(x / n.replace(-999, None)).scale.center().clip(-5, 5))
    assert "y = (x / n.replace(-999, None)).center().clip(-5, 5)" in repr(fitted)


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (0, {"position": 1}, "term 0: there is no column 1"),
        (0, {"fields": ["a"]}, "no field 'a'"),
        (1, {"values": ["1"]}, "term 1: '1' is not a value of Int"),
        (1, {"values": []}, "term 1: it must have one value"),
        (2, {"name": "map_batches"}, "term 2: unknown method 'map_batches'"),
        (2, {"name": "dt.year", "operands": [0]}, r"dt\.year cannot take Float64"),
        (2, {"operands": [0, 2]}, "term 2: an operand is not an earlier term"),
        (2, {"operands": [0]}, "term 2: missing a required argument"),
        (3, {"options": {"decimals": "1", "mode": "half_to_even"}}, "term 3: Expected `int`"),
        (3, {"options": {"decimals": 1, "mode": "up"}}, "mode"),
        (3, {"term": "code"}, "term 3: Invalid value 'code'"),
    ],
)
def test_a_damaged_file_names_its_entry(tmp_path, index, change, message):
    path = tmp_path / "fit.json"
    ps.fit(TRAIN, (x + 1).round(1)).save(path)
    saved = json.loads(path.read_text())
    saved["steps"][0]["options"]["terms"][index].update(change)
    path.write_text(json.dumps(saved))
    with pytest.raises(ValueError, match=f"step 0 is inconsistent: .*{message}"):
        ps.load(path)


def test_a_file_cannot_ask_for_unbounded_work(tmp_path):
    path = tmp_path / "fit.json"
    ps.fit(TRAIN, x + x).save(path)
    saved = json.loads(path.read_text())
    doublings = [{"term": "method", "name": "add", "operands": [i, i]} for i in range(1, 60)]
    saved["steps"][0]["options"]["terms"] += doublings
    path.write_text(json.dumps(saved))
    with pytest.raises(ValueError, match="100,000 operations"):
        ps.load(path)
