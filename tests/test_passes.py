"""Fitting in bounded memory, and how often the source is read."""

import sys

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal
from ways import INF, NAN, build, close

import polars_scale as ps
from polars_scale._scan import progress
from polars_scale._statistics import brackets

x = pl.col("x")
ROWS = 150_000
RANDOM = np.random.default_rng(7)
NORMAL = RANDOM.normal(size=ROWS)
SHAPES = {
    "sorted": np.sort(NORMAL),
    "descending": -np.arange(ROWS, dtype=float),
    "drifting": np.cumsum(NORMAL),
    "heavy-tailed": RANDOM.standard_cauchy(ROWS) ** 5,
    "tied": RANDOM.poisson(0.5, ROWS),
    "mostly zero": NORMAL * (RANDOM.random(ROWS) < 0.3),
    "periodic": np.arange(ROWS) % 3000,
    "dirty": np.where(RANDOM.random(ROWS) < 0.3, RANDOM.choice([NAN, INF, -INF], ROWS), NORMAL),
    "64-bit": RANDOM.integers(0, 10**5, ROWS) + 2**62,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_streamed_quantiles_are_exact(shape, small_memory):
    values = SHAPES[shape]
    frame, exprs = pl.DataFrame({"x": values}), {"r": x.scale.robust(), "q": x.scale.quantile(200)}
    streamed = ps.fit(frame.lazy(), **exprs)
    assert_frame_equal(streamed.stats, ps.fit(frame, **exprs).stats, check_exact=True)
    expected = np.quantile(values[np.isfinite(values)].astype(float), np.linspace(0, 1, 200))
    assert streamed.stats.filter(statistic="knots")["value"].to_list() == close(
        expected, rel=1e-9, abs=1e-11
    )
    assert_frame_equal(streamed.transform(frame), frame.with_columns(**exprs), abs_tol=1e-11)


@pytest.fixture
def short_brackets(monkeypatch):
    sizes = {"_LEAST_VALUES": 0, "_SAMPLE": ROWS // 10, "_MARGIN": 270, "_CHUNK": 999}
    for name, size in sizes.items():
        monkeypatch.setattr(brackets, name, size)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("levels", [(0.25, 0.75), (0, 1), (0.4999, 0.99999)])
def test_bracketed_quantiles_are_exact(shape, levels, short_brackets, small_memory):
    frame, expr = pl.DataFrame({"x": SHAPES[shape]}), x.scale.robust(quantiles=levels)
    assert_frame_equal(
        ps.fit(frame, expr).stats, ps.fit(frame.lazy(), expr).stats, check_exact=True
    )


def test_brackets_give_the_ranks_or_decline(short_brackets):
    ranks = np.array([ROWS // 4, ROWS // 2, ROWS // 4 + 1])
    assert brackets.select(NORMAL, ranks).tolist() == np.sort(NORMAL)[ranks].tolist()
    in_step_with_the_sample = NORMAL + 100 * (np.arange(ROWS) % 10 == 0)
    assert brackets.select(in_step_with_the_sample, ranks) is None


def test_narrowing_takes_as_many_rounds_as_it_needs(small_memory, monkeypatch, counted):
    for module in ("ranks", "ordered"):
        monkeypatch.setattr(f"polars_scale._statistics.{module}.sample_size", lambda _: 16)
    source, reads = counted(pl.DataFrame({"x": NORMAL}))
    median = ps.fit(source, x.scale.impute("median")).stats["value"][-1]
    assert median == pytest.approx(np.median(NORMAL), rel=1e-15)
    assert len(reads) > 3


@pytest.mark.parametrize("shape", SHAPES)
def test_streamed_moments_match_one_batch(shape, small_memory):
    frame = pl.DataFrame({"x": SHAPES[shape], "g": np.arange(ROWS) // 40_000})
    exprs = {
        "z": x.scale.zscore(),
        "m": x.scale.minmax().over("g"),
        "c": x.scale.zscore().over("g"),
    }
    assert_frame_equal(
        ps.fit_transform(frame.lazy(), **exprs).collect(),
        frame.with_columns(**exprs),
        rel_tol=1e-11,
        abs_tol=1e-11,
    )


def test_all_columns_share_each_pass(counted):
    source, reads = counted(pl.DataFrame({"x": [1, 2, 4], "y": [3, 1, 2], "unused": [0, 0, 0]}))
    both = pl.col("x", "y")
    ps.fit(
        source,
        both.scale.zscore(),
        both.scale.log().scale.robust().name.suffix("r"),
        b=x.scale.bin(2),
    )
    assert [sorted(columns) for columns in reads] == [["x", "y"]]
    ps.fit(source, both.scale.zscore().scale.minmax(), both.scale.log().name.suffix("l"))
    assert len(reads) == 3


def test_per_group_quantiles_hold_one_column_at_a_time(counted):
    source, reads = counted(pl.DataFrame({"x": [1, 2], "y": [3, 1], "g": [0, 0]}))
    ps.fit(source, pl.col("x", "y").scale.robust().over("g"))
    assert [sorted(columns) for columns in reads] == [["g"], ["g", "x"], ["g", "y"]]


@pytest.mark.parametrize("call", ["robust()", "zscore().scale.minmax()", "zscore().over('g')"])
def test_a_source_that_changes_is_reported(call, small_memory):
    reads = iter(range(99))

    def source(columns, *_):
        n = next(reads)
        yield (
            pl.DataFrame({"x": NORMAL[n if "minmax" in call else 0 :] + 99 * n})
            .with_columns(g=pl.lit(n, pl.Int64))
            .select(columns or pl.all())
        )

    with pytest.raises(ValueError, match="different rows on two reads"):
        ps.fit(register_io_source(source, schema={"x": pl.Float64, "g": pl.Int64}), build(call))


@pytest.mark.parametrize(
    ("terminal", "wanted", "shown"),
    [(True, True, True), (True, False, False), (False, True, False)],
)
def test_progress_shows_only_on_a_terminal(terminal, wanted, shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    ps.fit(pl.LazyFrame({"x": [1, 2]}), x.scale.zscore(), progress=wanted)
    printed = capsys.readouterr()
    assert "pass 1" in printed.err if shown else printed == ("", "")
