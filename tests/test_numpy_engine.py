"""The NumPy engine, on DataFrames. The reference is the Polars engine, on LazyFrames."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from exact import columns
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from test_contract import ALL
from ways import INF, NAN, build

import polars_scale as ps
from polars_scale._core import tiles
from polars_scale._engines import program

ARITHMETIC = ["minmax(0.1, 0.7, clip=True)", "zscore()", "robust()", "maxabs()", "winsorize()"]
LOGS = [
    "symlog()",
    "log(strict=False)",
    "log10(strict=False)",
    "yeojohnson()",
    "log1p(strict=False)",
]
EDGES = ["bin(4)", "bin(4, method='quantile')", "bin(3, method='quantile', closed='right')"]
ROWS = 40


def floats(seed):
    random = np.random.default_rng(seed)
    table = {f"x{i}": random.lognormal(i % 3, 0.7, ROWS).tolist() for i in range(5)}
    table["x1"][:4] = [None, NAN, INF, -INF]
    table["x2"][5] = None
    odd = {
        "signed": random.normal(size=ROWS),
        "constant": [0.1] * ROWS,
        "zeros": [0.0] * (ROWS - 3) + [1.0, 2.0, 49.0],
        "missing": [None, NAN] * (ROWS // 2),
    }
    return pl.DataFrame(table | odd)


def integers(seed):
    random = np.random.default_rng(seed)
    table = {f"x{i}": random.integers(1, 20 * (i + 1), ROWS).tolist() for i in range(4)}
    table["x1"][0] = None
    return pl.DataFrame({**table, "constant": [7] * ROWS})


FRAMES = {
    "Float64": floats,
    "Float32": lambda seed: floats(seed).cast(pl.Float32),
    "Int64": integers,
    "UInt8": lambda seed: integers(seed).cast(pl.UInt8),
}


@pytest.fixture
def widths(monkeypatch):
    """List how many columns each run of the NumPy engine took."""
    found, run = [], program.run

    def counted(kernel, given, names):
        found.append(len(given))
        return run(kernel, given, names)

    monkeypatch.setattr(program, "run", counted)
    return found


def assert_engines_agree(apply, frame, tolerance):
    expected = apply(frame.lazy()).collect()
    assert_frame_equal(apply(frame), expected, rel_tol=tolerance, abs_tol=tolerance)


@pytest.mark.parametrize("dtype", FRAMES)
@pytest.mark.parametrize("call", [*ALL, "log1p(strict=False).scale.zscore().scale.minmax()"])
def test_each_of_many_columns_gets_its_own_result(dtype, call):
    frame, expr = FRAMES[dtype](0), build(call, pl.all())
    assert_engines_agree(lambda rows: ps.fit_transform(rows, expr), frame, 1e-6)
    fitted, new = ps.fit(frame, expr, unseen="null"), FRAMES[dtype](1).reverse()
    tolerance = 1e-6 if dtype == "Float32" else 1e-12
    assert_engines_agree(fitted.transform, new, tolerance)
    outputs = fitted.transform(new)
    assert_engines_agree(lambda rows: fitted.inverse(rows, strict=False), outputs, 1e3 * tolerance)


@given(columns(), st.lists(st.sampled_from(ARITHMETIC), min_size=1, max_size=3))
def test_arithmetic_has_the_same_bits(series, calls):
    fitted = ps.fit(series.to_frame(), build(".scale.".join(calls)))
    assert_engines_agree(fitted.transform, series.to_frame(), 0)


@given(
    columns(),
    st.lists(st.sampled_from(ARITHMETIC + LOGS), max_size=2),
    st.sampled_from([*EDGES, "quantile()"]),
)
def test_ties_at_edges_agree_exactly(series, calls, last):
    frame = pl.concat([series, series]).to_frame()
    expr = build(".scale.".join([*calls, last]))
    for rows in (frame, frame.lazy()):
        assert_engines_agree(ps.fit(rows, expr, unseen="null").transform, frame, 0)


@pytest.mark.parametrize("call", ["zscore()", "log1p(strict=False).scale.minmax()", "impute()"])
@pytest.mark.parametrize("size", [7, 3 * ROWS])
def test_the_size_of_tiles_changes_nothing(call, size, monkeypatch, widths):
    frame, expr = pl.concat([floats(0)[:11], floats(0)[11:]], rechunk=False), build(call, pl.all())
    fitted = ps.fit(frame, expr)
    expected = fitted.transform(frame)
    monkeypatch.setattr(tiles, "TILE_VALUES", size)
    assert_frame_equal(fitted.transform(frame), expected, check_exact=True)
    assert_frame_equal(ps.fit_transform(frame, expr), expected, rel_tol=1e-13, abs_tol=1e-13)
    assert set(widths) == {frame.width}
    assert_frame_equal(frame, floats(0), check_exact=True)


def test_alike_columns_run_together_however_they_were_fitted(widths, tmp_path):
    frame = pl.concat([floats(0), integers(0).select(pl.all().name.suffix("_n"))], how="horizontal")
    ps.fit(frame.lazy(), [pl.col(name).scale.robust() for name in frame.columns]).save(
        tmp_path / "f"
    )
    fitted = ps.load(tmp_path / "f")
    assert_engines_agree(fitted.transform, frame, 0)
    assert_engines_agree(lambda rows: fitted.transform(rows, skip="x0"), frame.drop("x0"), 0)
    assert_engines_agree(fitted.transform, frame.with_columns(cs.integer() / 3), 0)
    assert widths == [9, 5, 8, 5, 9, 5]


@pytest.mark.parametrize("call", ["minmax()", "zscore()", "robust()", "maxabs()", "center()"])
def test_a_column_of_extreme_size_does_not_change_the_others(call):
    plain, expr, size = floats(0), build(call, pl.all()), pl.col("x0")
    frame = plain.with_columns(tiny=size * 1e-305, huge=size * 1e200, far=size + 1e15)
    assert_engines_agree(ps.fit(frame, expr).transform, frame, 0)
    found = ps.fit_transform(frame, expr).select(plain.columns)
    assert_frame_equal(found, ps.fit_transform(plain, expr), rel_tol=1e-14, abs_tol=1e-14)


def test_a_log_keeps_its_engine_at_any_height(widths, monkeypatch):
    monkeypatch.setattr(program, "MOST_ROWS_FOR_ARITHMETIC", 1)
    monkeypatch.setattr(program, "MOST_ROWS_FOR_SEARCHES", 1)
    frame = floats(0).select("x0")
    for call, expected in [("zscore()", []), ("log()", [1]), ("log().scale.bin(2)", [])]:
        widths.clear()
        ps.fit_transform(frame, build(call, "x0"))
        assert widths == expected


def test_outputs_of_both_engines_keep_their_order_and_read_the_inputs():
    frame = floats(0).with_columns(g=pl.Series(["a", "b"] * (ROWS // 2)), n=pl.int_range(ROWS))
    exprs = [
        pl.col("g").scale.onehot(),
        cs.starts_with("x").name.prefix("a_").scale.minmax().name.suffix("_01"),
        pl.col("x0").scale.zscore().over("g").alias("by_g"),
        cs.float().scale.symlog(),
        pl.col("n", "x3").scale.bin(2).name.suffix("_bin"),
    ]
    assert_engines_agree(lambda rows: ps.fit_transform(rows, exprs), frame, 1e-12)
    assert_frame_equal(*(ps.fit(rows, exprs).stats for rows in (frame, frame.lazy())))


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_columns_that_lie_end_to_end_in_memory_are_never_overwritten(dtype):
    values = pl.Series([1, 2, 4, 8, 16, 32], dtype=dtype)
    frame = pl.DataFrame({"a": values[:3], "b": values[3:]})
    assert ps.fit_transform(frame, pl.all().scale.maxabs()).rows()[0] == (0.25, 0.25)
    assert values.to_list() == [1, 2, 4, 8, 16, 32]
