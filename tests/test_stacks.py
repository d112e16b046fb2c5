"""Short, alike columns are worked on as one. The reference is the lazy way, column by column."""

import datetime as dt

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from test_contract import ALL
from ways import INF, NAN, build

import polars_scale as ps
from polars_scale._fit import api, stack, stacking

CHAINS = [
    "log1p(strict=False).scale.zscore().scale.minmax()",
    "impute().scale.robust().scale.bin(3)",
    "zscore().scale.exp()",
    "minmax(clip=True)",
]
CALLS = [call for call in ALL if not call.endswith(("onehot()", "poly(3)", "cyclic(7)"))] + CHAINS
ROWS = 40


def floats(seed):
    random = np.random.default_rng(seed)
    columns = {f"x{i}": random.lognormal(i % 3, 0.7, ROWS).tolist() for i in range(8)}
    columns["x1"][:4] = [None, NAN, INF, -INF]
    columns["x2"][5] = None
    return pl.DataFrame(
        {
            **columns,
            "signed": random.normal(size=ROWS),
            "constant": [0.1] * ROWS,
            "zeros": [0.0] * (ROWS - 3) + [1.0, 2.0, 49.0],
            "missing": [None, NAN] * (ROWS // 2),
        }
    )


def integers(seed):
    random = np.random.default_rng(seed)
    columns = {f"x{i}": random.integers(1, 20 * (i + 1), ROWS).tolist() for i in range(11)}
    columns["x1"][0] = None
    return pl.DataFrame({**columns, "constant": [7] * ROWS})


FRAMES = {
    "Float64": floats,
    "Float32": lambda seed: floats(seed).cast(pl.Float32),
    "Int64": integers,
    "UInt8": lambda seed: integers(seed).cast(pl.UInt8),
}


@pytest.fixture(params=["look-ups", "arrays"])
def stacks(request, monkeypatch):
    """List the widths of the stacks that ran. An error in one is not passed over."""
    widths, gather = [], stack.Stack.gather

    def counted(self, columns):
        widths.append(len(self.members))
        return gather(self, columns)

    monkeypatch.setattr(stack.Stack, "gather", counted)
    for module in (api, stacking):
        monkeypatch.setattr(module, "unless_refused", lambda run, *arguments: run(*arguments))
    if request.param == "arrays":
        monkeypatch.setattr(stack, "MANY_VALUES", 0)
    return widths


def assert_as_by_column(frame, *exprs, tolerance=1e-6):
    expected = ps.fit_transform(frame.lazy(), *exprs).collect()
    for found in ps.fit_transform(frame, *exprs), ps.fit(frame, *exprs).transform(frame):
        assert_frame_equal(found, expected, rel_tol=tolerance, abs_tol=tolerance)


def assert_same_bits(fitted, frame, **options):
    expected = fitted.transform(frame.lazy(), **options).collect()
    assert_frame_equal(fitted.transform(frame, **options), expected, check_exact=True)


@pytest.mark.parametrize("dtype", FRAMES)
@pytest.mark.parametrize("call", CALLS)
def test_a_stack_gives_each_column_its_own_result(stacks, dtype, call):
    frame, expr = FRAMES[dtype](0), build(call, pl.all())
    assert_as_by_column(frame, expr)
    assert stacks[:2] == [12, 12]
    fitted, new = ps.fit(frame, expr, unseen="null"), FRAMES[dtype](1).reverse()
    for rows in new, new.head(1), new.fill_null(3):
        assert_same_bits(fitted, rows)


@pytest.mark.parametrize("call", ["minmax()", "zscore()", "robust()", "maxabs()", "center()"])
def test_a_column_of_extreme_size_does_not_change_the_others(stacks, call):
    plain = floats(0)
    frame = plain.with_columns(
        tiny=pl.col("x0") * 1e-305, huge=pl.col("x0") * 1e200, far=pl.col("x0") + 1e15
    )
    expr = build(call, pl.all())
    assert_as_by_column(frame, expr, tolerance=1e-12)
    assert_same_bits(ps.fit(frame, expr), frame)
    found = ps.fit_transform(frame, expr).select(plain.columns)
    assert_frame_equal(found, ps.fit_transform(plain, expr), check_exact=True)
    assert set(stacks) == {12, 15}


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Datetime("ns", "UTC"), pl.Duration])
@pytest.mark.parametrize("call", ["minmax()", "zscore()", "robust()", "quantile()", "bin(3)"])
def test_large_integers_keep_their_digits(stacks, dtype, call):
    small, expr = integers(0), build(call, pl.all())
    frame = small.with_columns(pl.exclude("x0") + 2**60).cast(dtype)
    found = ps.fit_transform(frame, expr)
    assert stacks == [12]
    assert_frame_equal(found, small.with_columns(expr), rel_tol=1e-12, abs_tol=1e-12)
    assert_same_bits(
        ps.fit(frame.select(pl.all(), y=pl.col("x3")), expr), frame.with_columns(y="x3")
    )


def test_new_data_may_have_other_dtypes_and_skipped_columns(stacks):
    train = pl.concat(
        [integers(0), integers(1).select(pl.all().name.suffix("_"))], how="horizontal"
    )
    fitted = ps.fit(train, pl.all().scale.zscore())
    stacks.clear()
    assert_same_bits(fitted, train.with_columns(cs.ends_with("_") / 3))
    assert_same_bits(fitted, train.drop("x0"), skip="x0")
    assert stacks == [12, 12, 23]
    narrow = ps.fit(floats(0).cast(pl.Float32), pl.all().scale.minmax().scale.symlog())
    assert_same_bits(narrow, floats(1))


def test_stacked_and_other_outputs_keep_their_order_and_read_the_inputs(stacks):
    frame = floats(0).with_columns(
        g=pl.Series(["a", "b"] * (ROWS // 2)), n=pl.int_range(ROWS), day=dt.date(2020, 1, 1)
    )
    exprs = [
        pl.col("g").scale.onehot(),
        cs.starts_with("x").name.prefix("a_").scale.minmax().name.suffix("_01"),
        pl.col("x0").scale.zscore().over("g").alias("by_g"),
        *(pl.col(name).scale.zscore() for name in floats(0).columns),
        pl.col("n", "x3").scale.bin(2).name.suffix("_bin"),
        pl.col("x4").scale.poly(2),
    ]
    assert_as_by_column(frame, *exprs)
    assert stacks[:4] == [8, 12, 1, 1]
    found, expected = (ps.fit(rows, exprs).stats for rows in (frame, frame.lazy()))
    assert_frame_equal(found, expected)


def test_a_fit_from_a_stack_saves_updates_and_inverts(stacks, tmp_path):
    frame, expr = floats(0).drop("missing"), pl.all().scale.zscore()
    ps.fit(frame.head(25), expr).save(tmp_path / "fit.json")
    fitted = ps.load(tmp_path / "fit.json").updated(frame.slice(25))
    assert stacks == [11]
    assert_frame_equal(fitted.transform(frame), frame.with_columns(expr))
    assert_frame_equal(fitted.inverse(fitted.transform(frame)), frame)


def test_a_large_frame_is_shared_out_among_stacks(stacks, monkeypatch):
    monkeypatch.setattr(stacking, "MOST_VALUES", 5 * ROWS)
    frame = floats(0)
    before = frame.select(pl.all() * 1)
    assert_as_by_column(frame, pl.all().scale.robust())
    assert stacks[:3] == [5, 5, 2]
    assert_frame_equal(frame, before, check_exact=True)


def test_errors_name_the_column():
    frame = floats(0).drop("x1").with_columns(more=1.0)
    logs = pl.all().scale.log()
    with pytest.raises(pl.exceptions.InvalidOperationError, match=r"'(signed|zeros)' has values"):
        ps.fit_transform(frame, logs)
    with pytest.raises(pl.exceptions.InvalidOperationError, match=r"'(signed|zeros)' has values"):
        ps.fit(frame, logs).transform(frame)
    with pytest.raises(pl.exceptions.InvalidOperationError, match="'missing' had no usable"):
        ps.fit(frame, pl.all().scale.zscore()).transform(frame.with_columns(missing=1.0))
    with pytest.raises(ValueError, match="'x3' has a range over"):
        ps.fit(frame.with_columns(pl.col("x3") * 1e300), pl.all().scale.minmax())
    with pytest.raises(TypeError, match=r"'a' is String(.|\n)*'b' is String"):
        ps.fit_transform(frame.with_columns(a=pl.lit(""), b=pl.lit("")), pl.all().scale.minmax())
    objects = pl.DataFrame({name: pl.Series([object()], dtype=pl.Object) for name in "ab"})
    with pytest.raises(TypeError, match="'b' is Object"):
        ps.fit_transform(objects, pl.all().scale.minmax())
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="'a', 'b'"):
        ps.fit(frame, pl.col("x0", "x2", "a", "b").scale.minmax())
    with pytest.raises(ValueError, match="duplicate output names"):
        ps.fit_transform(frame, pl.all().scale.minmax().alias("y"))
