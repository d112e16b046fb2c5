"""`.scale` among the rest of Polars."""

import copy
import pickle
import subprocess
import sys

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.dataset
import pytest
from polars.testing import assert_frame_equal
from ways import INF, NAN, WAYS, build, close

import polars_scale as ps

x = pl.col("x")
FRAME = pl.DataFrame({"x": [1, 2, 3, 11], "y": [0.0, 5.0, None, 10.0], "g": list("aabb")})


def test_selectors_and_names(way):
    result = way(FRAME, cs.by_name("x", "y").scale.minmax().name.suffix("_01"))
    assert result.columns == ["x", "y", "g", "x_01", "y_01"]
    assert result["y_01"].to_list() == [0, 0.5, None, 1]


@pytest.mark.parametrize("name", ["*", "^x$", "", "_0", "a.b", 'é"\n'])
def test_awkward_column_names(name):
    frame, expr = (
        pl.DataFrame({name: [1.0, 3.0], "x": [0.0, 1.0]}),
        pl.first().scale.minmax().scale.center(),
    )
    expected = pl.DataFrame({name: [-0.5, 0.5], "x": [0.0, 1.0]})
    assert_frame_equal(frame.with_columns(expr), expected)
    assert_frame_equal(ps.fit_transform(frame.lazy(), expr).collect(), expected)
    assert_frame_equal(frame.with_columns(ps.fit(frame, expr).exprs()), expected)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_filters_and_later_operations_see_all_rows(engine):
    rows = FRAME.lazy()
    assert rows.filter(x.scale.zscore() < 1).collect(engine=engine).height == 3
    later = rows.with_columns(z=x.scale.minmax(), b=x.scale.bin(2)).filter(x < 4).head(2)
    assert later.collect(engine=engine).select("z", "b").rows() == [(0, 0), (0.1, 0)]


def test_any_expression_can_be_the_input():
    assert FRAME.select((x * -1).filter(x < 4).scale.minmax())["x"].to_list() == [1, 0.5, 0]
    assert FRAME.select(x.sum().scale.log(17)).item() == 1
    nested = FRAME.select(pl.struct("x", "y").struct.with_fields(pl.field("y").scale.robust()))
    assert nested["x"].struct["y"].to_list() == [-1, 0, None, 1]


def test_a_chain_grows_linearly():
    def plan_size(steps):
        chain = ".scale.".join(["zscore()", "symlog()", "minmax()"] * steps)
        return len(FRAME.lazy().select(build(chain)).explain())

    assert plan_size(4) < 2.5 * plan_size(2)


def test_over_applies_to_the_steps_before_it(way):
    result = way(FRAME, x.scale.center().over("g").scale.maxabs())
    assert result["x"].to_list() == close([-0.125, 0.125, -1, 1])


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
def test_a_copy_remembers_its_steps(clone):
    expr = clone(ps.col("x").scale.log().scale.minmax().over("g").alias("z"))
    assert ps.fit(FRAME, expr).transform(FRAME)["z"].to_list() == [0, 1, 0, 1]
    assert FRAME.select(expr)["z"].to_list() == [0, 1, 0, 1]


def test_arrow_in_and_out():
    table = pa.table({"x": [1, None, 3]})
    for rows in (
        pl.from_arrow(table).lazy(),
        pl.scan_pyarrow_dataset(pyarrow.dataset.dataset(table)),
    ):
        for result in (
            rows.with_columns(x.scale.minmax()),
            ps.fit_transform(rows, x.scale.minmax()),
        ):
            assert result.collect().to_arrow().equals(pa.table({"x": [0.0, None, 1.0]}))


def test_import_loads_nothing_until_it_is_used():
    script = """
import sys, polars as pl
before = set(sys.modules)
import polars_scale as ps
assert set(sys.modules) - before == {"polars_scale"}, set(sys.modules) - before
ps.fit(pl.LazyFrame({"x": [1, 2, 4]}), pl.col("x").scale.yeojohnson())
assert not {"dask", "sklearn", "scipy", "altair", "pandas", "tqdm"} & set(sys.modules)
assert all(getattr(ps, name) for name in ps.__all__)
assert ps.plot.histograms
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(("module", "hidden"), [("plot", "altair"), ("sklearn", "sklearn")])
def test_a_missing_extra_says_what_to_install(module, hidden):
    script = f"import sys; sys.modules[{hidden!r}] = None; import polars_scale.{module}"
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert f'pip install ".[{module}]"' in result.stderr


@pytest.mark.parametrize(
    "call", ["robust()", "zscore()", "log1p().scale.minmax()", "quantile()", "yeojohnson()"]
)
def test_a_step_runs_under_an_aggregate_in_a_streamed_group(call):
    expr = build(call)
    expected = [part.select(expr.max()).item() for part in FRAME.partition_by("g")]
    rows = FRAME.lazy()
    assert rows.group_by("g").agg(expr.max()).sort("g").collect()["x"].to_list() == close(expected)
    assert rows.select(expr.max().over("g")).collect()["x"][::2].to_list() == close(expected)


def test_a_fit_runs_under_an_aggregate_in_a_streamed_group():
    fitted = ps.fit(FRAME, x.scale.log1p().scale.minmax().over("g"))
    (forward,), back = fitted.exprs(), fitted.inverse_expr("x", (x > 2).cast(pl.Float64))
    query = FRAME.lazy().group_by("g").agg(a=forward.max(), b=back.max()).sort("g")
    assert query.collect().drop("g").rows() == [tuple(close([1, 1])), tuple(close([1, 11]))]


def test_a_one_hot_filters_a_scan_and_joins(tmp_path):
    FRAME.write_parquet(tmp_path / "rows.parquet")
    scan = pl.scan_parquet(tmp_path / "rows.parquet")
    fitted = ps.fit(FRAME, pl.col("g").scale.onehot()).exprs()[0]
    assert fitted.meta.output_name() == "g_a"
    inline = pl.col("g").scale.onehot(["b", "a"], drop_first=True)
    for is_a in (fitted, inline):
        assert scan.filter(is_a == 1).collect()["x"].to_list() == [1, 2]
        assert scan.join(scan, on=is_a).collect().height == 8


def test_a_selector_under_a_plain_method_leaves_out_the_keys(way):
    frame = pl.DataFrame({"x": [1, None, 5], "k": [7, 7, 7]})
    result = way(frame, cs.numeric().fill_null(0).scale.minmax().over("k"))
    assert result.rows() == [(0.2, 7), (0, 7), (1, 7)]


@pytest.mark.parametrize("name", ["eager", "streaming", "fitted"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64])
@pytest.mark.parametrize(
    ("call", "spreads"),
    [("zscore(ddof=0, center=False)", (4, 8**0.5)), ("robust(center=False)", (4, 8))],
)
def test_a_constant_group_borrows_the_spread_of_all_rows(name, dtype, call, spreads):
    frame = pl.DataFrame({"x": pl.Series([0, 8, 4, 4], dtype=dtype), "g": list("aabb")})
    own, borrowed = spreads
    expected = [0, 8 / own, 4 / borrowed, 4 / borrowed]
    assert WAYS[name](frame, build(call).over("g"))["x"].to_list() == close(expected)
    later = build(call).scale.impute().over("g")
    assert WAYS[name](frame, later)["x"].to_list() == close(expected)


def test_expressions_read_a_fold_only_where_the_frame_has_it():
    frame = pl.DataFrame({"x": list("aaabbb"), "y": [1, 0, 1, 0, 0, 1], "id": range(6)})
    fitted = ps.fit(frame, x.scale.target_encode("y", fold="id"))
    assert not fitted.transform(frame)["x"].equals(fitted.transform(frame.drop("id"))["x"])
    for rows in (frame, frame.drop("id")):
        for exprs in (fitted.exprs(), fitted.transform_expr("x", x)):
            assert_frame_equal(rows.with_columns(exprs), fitted.transform(rows))


LONG = pl.int_range(9_000, eager=True)
MIDDLE = (LONG == 4_500).cast(pl.Float64)


@pytest.mark.parametrize("name", ["eager", "streaming"])
@pytest.mark.parametrize("call", ["zscore()", "minmax()", "center()", "maxabs()", "impute()"])
@pytest.mark.parametrize(
    "values",
    [
        MIDDLE,
        MIDDLE.cast(pl.Float32),
        LONG * 2 + MIDDLE.replace(1, INF),
        LONG * 2 + MIDDLE.replace(1, -INF),
        LONG * 2 + MIDDLE.replace(1, NAN),
        (LONG % 3).cast(pl.Float64).scatter(range(3_000), INF),
        LONG.cast(pl.Float64).scatter(range(3_000), None),
        (LONG % 2 * 2.0**-54 + 0.3).scatter([0, 4_500], [INF, NAN]),
        LONG % 5 + 2**62,
        LONG * 10**14,
    ],
)
def test_the_linear_steps_match_a_fit_on_long_awkward_columns(name, call, values):
    frame = values.to_frame("x")
    expected = ps.fit_transform(frame, build(call))
    largest = expected["x"].filter(expected["x"].is_finite()).abs().max()
    tolerance = largest * (1e-6 if values.dtype == pl.Float32 else 1e-12)
    assert_frame_equal(WAYS[name](frame, build(call)), expected, rel_tol=0, abs_tol=tolerance)


@pytest.mark.parametrize("call", ["zscore()", "minmax()"])
def test_a_range_that_overflows_is_refused(call):
    values = LONG.cast(pl.Float64).scatter([4_500, 4_501], [1e308, -1e308])
    with pytest.raises(pl.exceptions.InvalidOperationError, match="column 'x' has a range"):
        values.to_frame("x").select(build(call))
