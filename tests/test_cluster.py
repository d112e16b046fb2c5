"""Fitting and applying over parts, on two Dask worker processes."""

import multiprocessing
import os
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

import polars_scale as ps

pytestmark = pytest.mark.xdist_group("cluster")

RANDOM = np.random.default_rng(11)
FRAME = pl.DataFrame(
    {
        "x": np.sort(RANDOM.lognormal(size=60_000)),
        "n": RANDOM.poisson(4, 60_000),
        "g": RANDOM.choice(list("abc"), 60_000),
    }
).with_columns(
    y=pl.col("x").log() + pl.col("n") + RANDOM.normal(size=60_000), noise=RANDOM.random(60_000)
)
x, n = pl.col("x"), pl.col("n")
EXPRS = [
    x.scale.log().scale.zscore().scale.minmax().alias("chain"),
    x.scale.quantile().alias("q"),
    x.scale.boxcox().alias("power"),
    x.scale.bin(5, method="kmeans").alias("k"),
    n.scale.zscore().over("g").alias("z"),
    x.scale.robust().over("g").alias("r"),
    pl.col("g").scale.onehot(),
]


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def parts(tmp_path):
    cuts = [0, 0, 1, 25_000, 25_000, 40_000, 60_000]
    for i in range(6):
        FRAME[cuts[i] : cuts[i + 1]].write_parquet(tmp_path / f"{i}.parquet")
    return [pl.scan_parquet(tmp_path / f"{i}.parquet") for i in range(6)]


def assert_like_one_frame(result):
    assert_frame_equal(result, ps.fit_transform(FRAME, EXPRS), rel_tol=1e-6, abs_tol=1e-6)


def test_fit_and_apply(client, parts, tmp_path, small_memory):
    fitted = ps.fit(parts, EXPRS, executor=client.get_executor())
    paths = fitted.sink_parquet(parts, tmp_path / "out", executor=client.get_executor())
    assert sorted((tmp_path / "out").iterdir()) == paths
    assert len(paths) == 6
    assert_like_one_frame(pl.read_parquet(paths))
    quantiles = pl.col("transform").is_in(["quantile", "robust"])
    assert_frame_equal(
        fitted.stats.filter(quantiles),
        ps.fit(FRAME, EXPRS).stats.filter(quantiles),
        check_exact=True,
    )


def test_selection(client, parts):
    for select, options in [
        *((ps.select_univariate, {"method": method}) for method in ("correlation", "mutual_info")),
        (ps.select_recursive, {}),
        (ps.select_stepwise, {}),
    ]:
        found = select(parts, "y", keep=2, executor=client.get_executor(), **options)
        assert_frame_equal(found.scores, select(FRAME, "y", keep=2, **options).scores)
    for method in ("anova", "chi2"):
        found = ps.score_features(parts, "g", method=method, executor=client.get_executor())
        assert_frame_equal(found, ps.score_features(FRAME, "g", method=method))


def test_a_worker_killed_mid_job(client, parts, tmp_path, small_memory):
    def die_once(marker, coordinator, batch):
        if os.getpid() != coordinator and not os.path.exists(marker):
            open(marker, "x").close()
            os._exit(1)
        return batch

    def fatal(name):
        kill = partial(die_once, str(tmp_path / name), os.getpid())
        return [
            *parts[:4],
            parts[4].map_batches(kill, streamable=True, validate_output_schema=False),
            parts[5],
        ]

    fitted = ps.fit(fatal("died fitting"), EXPRS, executor=client.get_executor())
    fitted.sink_parquet(fatal("died writing"), tmp_path / "out", executor=client.get_executor())
    assert len(list(tmp_path.glob("died *"))) == 2
    assert len(list((tmp_path / "out").iterdir())) == 6
    assert_like_one_frame(pl.read_parquet(tmp_path / "out"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("not a Parquet file at all"), "PAR1"),
        (lambda path: path.unlink(), "No such file.*{}.parquet"),
        (
            lambda path: FRAME.cast({"n": pl.Float64}).drop("g").write_parquet(path),
            r"\(\S*/{}\.parquet\): .*'n' is Float64 here and Int64.*'g' is absent",
        ),
    ],
)
@pytest.mark.parametrize("index", [2, 4])
def test_a_bad_part_is_named(client, parts, tmp_path, spoil, message, index):
    spoil(tmp_path / f"{index}.parquet")
    with pytest.raises(
        (pl.exceptions.PolarsError, OSError),
        match=rf"part {index}.*{message.format(index)}",
    ):
        ps.fit(parts, x.scale.zscore(), executor=client.get_executor())


def test_any_executor_and_parts_without_columns():
    parts = [
        pl.LazyFrame(),
        FRAME[:9].lazy(),
        pl.LazyFrame(schema={"x": pl.String}),
        FRAME[9:].select(FRAME.columns[::-1]),
    ]
    with ThreadPoolExecutor(2) as pool:
        assert_like_one_frame(ps.fit(parts, EXPRS, executor=pool).transform(FRAME))


def test_tasks_are_submitted_only_a_little_ahead(monkeypatch):
    monkeypatch.setattr("polars_scale._scan.parts.BYTES_AHEAD", 1)
    waiting, most = set(), []

    class Finished(Future):
        def result(self):
            waiting.remove(self)
            return super().result()

    class Immediate(Executor):
        def submit(self, task):
            future = Finished()
            future.set_result(task())
            waiting.add(future)
            most.append(len(waiting))
            return future

    fitted = ps.fit(list(FRAME.iter_slices(600)), x.scale.center(), executor=Immediate())
    assert (len(most), max(most)) == (100, 16)
    assert fitted.stats["value"].to_list()[:2] == [60_000, pytest.approx(FRAME["x"].mean())]


def test_inputs_are_never_overwritten(parts, tmp_path):
    with pytest.raises(FileExistsError, match="is not empty"):
        ps.fit(parts, x.scale.log()).sink_parquet(parts, tmp_path)
    assert_frame_equal(pl.concat(parts).collect(), FRAME)


def test_a_failed_part_leaves_no_file(parts, tmp_path):
    with pytest.raises(pl.exceptions.InvalidOperationError, match=r"part 2 .*outside the domain"):
        ps.fit(parts, n.scale.log()).sink_parquet(parts, tmp_path / "out")
    assert not list(tmp_path.glob("*out*"))


def test_a_call_after_a_failure_does_its_work_again(client, parts, tmp_path):
    fitted, executor = ps.fit(parts, EXPRS), client.get_executor()
    whole = (tmp_path / "4.parquet").read_bytes()
    (tmp_path / "4.parquet").write_text("not a Parquet file at all")
    # A notebook holds the last exception, and through it the tasks.
    with pytest.raises(pl.exceptions.PolarsError) as held_fit:
        ps.fit(parts, x.scale.center(), executor=executor)
    with pytest.raises(pl.exceptions.PolarsError) as held_sink:
        fitted.sink_parquet(parts, tmp_path / "out", executor=executor)
    (tmp_path / "4.parquet").write_bytes(whole)
    assert ps.fit(parts, x.scale.center(), executor=executor).stats["value"][0] == 60_000
    paths = fitted.sink_parquet(parts, tmp_path / "out", executor=executor)
    assert_like_one_frame(pl.read_parquet(paths))
    assert held_fit.match("part 4")
    assert held_sink.match("part 4")


def test_a_pool_that_forks_is_refused():
    contexts = [multiprocessing.get_context("fork")]
    contexts += [None] * (multiprocessing.get_start_method() == "fork")
    for context in contexts:
        with ProcessPoolExecutor(1, context) as pool, pytest.raises(ValueError, match="spawn"):
            ps.fit([FRAME], x.scale.zscore(), executor=pool)


def test_a_pool_that_spawns(parts, tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        fitted = ps.fit(parts, EXPRS, executor=pool)
        paths = fitted.sink_parquet(parts, tmp_path / "out", executor=pool)
    assert_like_one_frame(pl.read_parquet(paths))
