import datetime as dt

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from exact import columns, slack, usable, where_usable
from hypothesis import given
from hypothesis import strategies as st
from polars.exceptions import ColumnNotFoundError, InvalidOperationError
from polars.testing import assert_frame_equal
from ways import NAN, build, close, exactly

import polars_scale as ps

x, y = pl.col("x"), pl.col("y")
TRAIN = pl.DataFrame({"x": [0, 5, 10], "y": [1.0, 2.0, 3.0], "note": list("abc")})
INVERTIBLE = [
    "minmax()",
    "minmax(0.1, 0.7)",
    "zscore()",
    "center()",
    "maxabs()",
    "robust()",
    "symlog().scale.zscore()",
]
MERGEABLE = [
    "minmax()",
    "zscore()",
    "center()",
    "maxabs()",
    "impute()",
    "bin(4)",
    "symlog().scale.zscore()",
]


def test_outputs_follow_with_columns():
    exprs, named = [y.scale.center(), [x.scale.minmax().name.prefix("p_")]], {"z": y.scale.zscore()}
    expected = TRAIN.with_columns(exprs[0], *exprs[1], **named)
    assert_frame_equal(ps.fit_transform(TRAIN, *exprs, **named), expected)
    assert_frame_equal(ps.fit(TRAIN, *exprs, **named).transform(TRAIN.lazy()), expected.lazy())


def test_inputs_are_found_by_name_and_can_be_skipped():
    fitted = ps.fit(TRAIN, cs.numeric().scale.minmax())
    new = pl.DataFrame({"other": [7], "x": [20]})
    assert fitted.transform(new, skip=["y"]).to_dicts() == [{"other": 7, "x": 2}]
    with pytest.raises(ColumnNotFoundError, match=r"'y'.*skip="):
        fitted.transform(new)
    with pytest.raises(ValueError, match=r"got \['target'\]"):
        fitted.transform(TRAIN, skip="target")


def test_errors_list_every_bad_column():
    fitted = ps.fit(pl.DataFrame({name: [1] for name in "abcd"}), pl.all().scale.zscore())
    bad = pl.LazyFrame({"c": ["1"], "d": [dt.time(1)]})
    with pytest.raises(ColumnNotFoundError, match=r"(?s)'a', 'b'.*'c' is String.*'d' is Time"):
        fitted.transform(bad)
    with pytest.raises(ColumnNotFoundError, match=r"(?s)'a', 'b', 'g'.*'c' is String.*'d' is Time"):
        ps.fit(bad, pl.col("a", "b", "c").scale.zscore(), pl.col("d").scale.log().over("g"))


@pytest.mark.parametrize(
    "expr",
    [
        (x - x.mean()).alias("d").scale.log(),
        x.scale.zscore().over("note", order_by="y"),
        x.scale.zscore().over("note", mapping_strategy="join"),
        ps.interact(x.rank(), "y"),
    ],
)
def test_what_would_refit_is_refused_with_the_way_to_write_it(expr):
    with pytest.raises(TypeError, match=r"cannot freeze.*with_columns before ps\.fit"):
        ps.fit(TRAIN, expr)


def test_other_frames_are_refused():
    with pytest.raises(TypeError, match=r"got pandas\.DataFrame.*pl\.from_pandas"):
        ps.fit(TRAIN.to_pandas(), x.scale.zscore())


@given(columns(), st.sampled_from(INVERTIBLE))
def test_inverse_undoes_transform(series, call):
    frame, values = series.to_frame(), usable(series)
    fitted = ps.fit(frame, build(call))
    back = fitted.inverse(fitted.transform(frame))["x"]
    tolerance = 50 * slack(series, np.inf) * float(max(map(abs, values)) + 1)
    assert where_usable(series, back) == close(values, abs=tolerance)
    assert back.is_null().equals(series.is_null())


@given(
    columns(),
    st.sampled_from(
        [*INVERTIBLE, "bin(5)", "quantile(7)", "yeojohnson()", "cyclic(7.1)", "log10(strict=False)"]
    ),
)
def test_a_row_does_not_depend_on_its_batch(series, call):
    frame = series.to_frame()
    fitted = ps.fit(frame, build(call))
    alone = pl.concat(map(fitted.transform, frame.iter_slices(1)))
    assert_frame_equal(alone, fitted.transform(frame), check_exact=True)


@given(columns(), st.sampled_from(MERGEABLE), st.integers(0, 28), st.booleans())
def test_updating_equals_one_fit(series, call, cut, by_group):
    frame = series.to_frame().with_columns(g=pl.int_range(pl.len()) // 4)
    expr = build(call).over("g") if by_group else build(call)
    updated = ps.fit(frame[:cut], expr, unseen="global").updated(frame[cut:].lazy())
    whole = ps.fit(frame, expr, unseen="global")
    rows = pl.concat([frame, frame.with_columns(g=pl.lit(-1, pl.Int64))])
    expected = whole.transform(rows)["x"]
    tolerance = 1e-6 if series.dtype == pl.Float32 else 1e-10
    size = (
        float(max(usable(series)) - min(usable(series))) if call in ("center()", "impute()") else 1
    )
    assert updated.transform(rows)["x"].to_list() == close(
        expected, rel=tolerance, abs=tolerance * size
    )


@pytest.mark.parametrize("order", [1, -1])
def test_updating_with_nothing_usable(order):
    first, second = [pl.DataFrame({"x": values}) for values in ([2.0, 6.0], [NAN, NAN])][::order]
    assert (
        ps.fit(first, x.scale.zscore()).updated(second).transform(pl.DataFrame({"x": [4]})).item()
        == 0
    )


def test_updating_adds_categories_and_leaves_the_old_fit():
    old = ps.fit(TRAIN[1:], pl.col("note").scale.onehot().name.suffix("?"))
    assert old.updated(TRAIN[:1]).outputs == ["note_a?", "note_b?", "note_c?"]
    assert old.outputs == ["note_b?", "note_c?"]


def test_an_update_refuses_new_categories_that_it_cannot_name():
    old, onehot = TRAIN[1:], pl.col("note").scale.onehot()
    assert ps.fit(old, onehot.name.prefix("note_b")).updated(TRAIN).outputs == [
        f"note_bnote_{category}" for category in "abc"
    ]
    plain = ps.fit(old, onehot)
    for fitted in (
        ps.fit(old, onehot.name.to_uppercase()),
        plain.then(old, first=pl.col("note_b")),
        plain.then(old, last=pl.col("note_c")),
        plain.then(old, note_b=x.scale.minmax()),
    ):
        assert fitted.updated(old).outputs == fitted.outputs
        with pytest.raises(ValueError, match="'note' has new categories, and its onehot columns"):
            fitted.updated(TRAIN)


def test_an_update_of_a_fit_on_no_rows_counts_the_new_ones():
    new = pl.DataFrame({"x": [1, None, 3, 4]})
    fitted = ps.fit(new.clear(), x.scale.minmax()).updated(new)
    assert fitted.check(new)["missing_in_training"].item() == 1 / 4


@pytest.mark.parametrize(
    "call", ["robust()", "bin(2, method='kmeans')", "yeojohnson()", "minmax().scale.zscore()"]
)
def test_updating_is_refused_where_statistics_do_not_merge(call):
    with pytest.raises(ValueError, match=r"column 'x': its statistics do not merge.*fit again"):
        ps.fit(TRAIN, build(call)).updated(TRAIN)


def test_updating_never_truncates():
    fitted = ps.fit(TRAIN, x.scale.minmax())
    assert fitted.updated(pl.DataFrame({"x": [20.0, NAN]})).transform(TRAIN)["x"].to_list() == [
        0,
        0.25,
        0.5,
    ]
    with pytest.raises(InvalidOperationError, match="Int64 cannot hold"):
        fitted.updated(pl.DataFrame({"x": [20.5]}))


def test_then_fits_on_earlier_output_and_inverts_through_it():
    first = ps.fit(TRAIN, u=x.scale.minmax(), b=y.scale.bin([1.5]))
    both = first.then(TRAIN, v=pl.col("u").scale.center().over("b"))
    result = both.transform(TRAIN)
    assert result["v"].to_list() == [0, -0.25, 0.25]
    assert both.inverse(result.select("v", "b"))["v"].to_list() == [0, 5, 10]
    assert_frame_equal(TRAIN.with_columns(both.exprs()), result)
    assert first.outputs == ["u", "b"]


def test_inverse_leaves_bins_and_passes_through_clipping():
    fitted = ps.fit(
        TRAIN,
        x.scale.poly(2),
        b=x.scale.bin(2),
        w=x.scale.winsorize().scale.impute().scale.minmax(clip=True),
    )
    assert fitted.inverse(pl.DataFrame({"b": [1], "x^2": [4.0], "w": [0.5]})).row(0) == (1, 4, 5)
    for name in ("b", "x^2"):
        with pytest.raises(ValueError, match="has no inverse"):
            fitted.inverse_expr(name, x)
    with pytest.raises(ValueError, match="one of 'x\\^2', 'b', 'w', got 'z'"):
        fitted.inverse_expr("z", x)


@pytest.mark.parametrize("call", ["minmax()", "zscore()", "robust()", "quantile()"])
@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Time, pl.Duration("us"), pl.Datetime("ns", "Asia/Tokyo")], ids=str
)
def test_inverse_restores_temporal_dtypes(call, dtype):
    offset = 1_800_000_000_000_000_001 if dtype == pl.Datetime else 0
    frame = pl.DataFrame({"x": (pl.Series([3, 10, None, 400]) + offset).cast(dtype)})
    fitted = ps.fit(frame, build(call))
    assert_frame_equal(fitted.inverse(fitted.transform(frame)), frame)
    assert fitted.inverse(pl.DataFrame({"x": [NAN, 1e300]}), strict=False)["x"].null_count() == 2


@pytest.mark.parametrize("call", ["minmax()", "zscore()", "bin(4)", "quantile()"])
def test_other_time_units_give_the_same_values(call):
    instants = pl.DataFrame({"x": pl.Series([0, 250, 1000]) + 1_700_000_000_000}).cast(
        pl.Datetime("ms")
    )
    for have, want in [("ms", "us"), ("ns", "ms")]:
        fitted, new = (
            ps.fit(instants.cast(pl.Datetime(have)), build(call)),
            instants.cast(pl.Datetime(want)),
        )
        assert_frame_equal(fitted.transform(new), instants.select(build(call)))
        assert_frame_equal(new.select(fitted.exprs()), instants.select(build(call)))


def test_finer_new_data_is_not_truncated():
    def transformed(train, call, new):
        return (
            ps.fit(pl.DataFrame({"x": train}), build(call))
            .transform(pl.DataFrame({"x": new}))["x"]
            .to_list()
        )

    days = [dt.date(2020, 1, 1), dt.date(2020, 1, 2)]
    assert transformed(days, "minmax()", [dt.datetime(2020, 1, 1, 6)]) == [0.25]
    assert transformed(days, "bin(2)", [dt.datetime(2020, 1, 1, h) for h in (11, 12)]) == [0, 1]
    assert transformed([0, 5], "minmax()", [2.5, NAN]) == exactly([0.5, NAN])
    assert transformed([0, 5], "bin(2)", [2.4, 2.5]) == [0, 1]
    assert transformed([1, 4], "boxcox(1, standardize=False)", [2.5]) == close([1.5])
    assert transformed(
        pl.Series([0.0, 1.0], dtype=pl.Float32), "minmax().scale.minmax()", [0.1]
    ) == [0.1]
    assert transformed([0.0, 1.0], "minmax()", [None]) == [None]
    with pytest.raises(InvalidOperationError, match="Float64 cannot hold"):
        transformed([0.0, 1.0], "minmax()", [2**60 + 1])
    with pytest.raises(TypeError, match="was fitted as Date"):
        transformed(days, "minmax()", [dt.datetime(2020, 1, 1, tzinfo=dt.UTC)])


def test_a_column_without_usable_training_values():
    train, new = pl.DataFrame({"x": [None, NAN]}), pl.DataFrame({"x": [1.0, NAN]})
    with pytest.raises(InvalidOperationError, match="column 'x' had no usable value in training"):
        ps.fit(train, x.scale.zscore()).transform(new)
    assert ps.fit(train, x.scale.zscore(), unseen="null").transform(new)["x"].to_list() == exactly(
        [None, NAN]
    )


def test_stats_are_tidy():
    train = TRAIN.with_columns(day=pl.date(2020, 1, x + 1), g=pl.Series(["a", "a", None]))
    fitted = ps.fit(
        train,
        pl.col("note").scale.onehot(),
        pl.col("day").scale.bin(2),
        z=y.scale.zscore().over("g"),
    )
    rows = fitted.stats.select("output", "group", "statistic", "index", "value", "text").rows()
    assert ("z", "g=a", "mean", None, 1.5, None) in rows
    assert ("z", "g=null", "count", None, 1, None) in rows
    assert ("day", None, "edges", 0, 18267, "2020-01-06") in rows
    assert ("note_a", None, "categories", 2, None, "c") in rows
    assert "z = y.zscore(ddof=1).over(g)" in repr(fitted)


def test_a_mistyped_column_raises_alike_after_a_lazy_frame():
    fitted = ps.fit(pl.DataFrame({"x": [1.0, 2.0]}), pl.col("x").scale.zscore())
    fitted.transform(pl.LazyFrame({"x": ["a"]}))
    with pytest.raises(TypeError, match="was fitted as Float64"):
        fitted.transform(pl.DataFrame({"x": ["a"]}))
