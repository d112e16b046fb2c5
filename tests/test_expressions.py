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
from ways import build, close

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
