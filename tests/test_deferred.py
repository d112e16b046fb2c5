"""A lazy `fit_transform`: when it reads, what it protects, and what it assumes of Polars."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from polars.exceptions import InvalidOperationError
from polars.testing import assert_frame_equal

import polars_scale as ps
from polars_scale._fitted.deferred import deferred, fitting_once

x, y = pl.col("x"), pl.col("y")
ROWS = pl.DataFrame({"x": [0, 2, 4, 8], "y": [1, 2, 3, 4], "g": ["a", "a", "b", "b"]})
SCALED = ROWS.with_columns(x=pl.Series([0.0, 0.25, 0.5, 1]))
OTHER = pl.LazyFrame({"g": ["a", "b"], "k": [1, 2]})
MINMAX = x.scale.minmax()
ONEHOT = pl.col("g").scale.onehot()

LATER = {
    "nothing": lambda q: q,
    "filter": lambda q: q.filter(y < 3).select("x"),
    "empty filter": lambda q: q.filter(x > 9),
    "head, filter": lambda q: q.head(2).filter(x > 0),
    "filter, head": lambda q: q.filter(x > 0).head(1),
    "slice": lambda q: q.slice(1, 2),
    "tail": lambda q: q.tail(1),
    "length": lambda q: q.select(pl.len()),
    "filtered length": lambda q: q.filter(x > 0.3).select(pl.len()),
    "row index": lambda q: q.with_row_index().select("index"),
    "row index of a head": lambda q: q.head(3).with_row_index().select("index"),
    "cross join": lambda q: q.join(OTHER, how="cross").select("k").sort("k"),
    "self-join": lambda q: q.join(q, on="y").sort("y"),
    "groups": lambda q: q.group_by("g").agg(x.sum()).sort("g"),
}
BETWEEN = {
    "nothing": lambda q: q,
    "filter": lambda q: q.filter(x > -9),
    "sort": lambda q: q.sort("y").head(9),
    "join": lambda q: q.join(OTHER, on="g", how="semi", maintain_order="left"),
}


@pytest.fixture(params=["streaming", "in-memory"])
def engine(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def chain(source, expr, between=BETWEEN["nothing"], stages=6):
    for _ in range(stages):
        source = between(ps.fit_transform(source, expr))
    return source


@pytest.mark.parametrize("kind", ["csv", "parquet", "ipc"])
def test_a_sink_onto_the_source_is_refused(kind, engine, tmp_path):
    path = tmp_path / f"rows.{kind}"
    getattr(ROWS, f"write_{kind}")(path)
    before, source = path.read_bytes(), getattr(pl, f"scan_{kind}")(path)
    scaled = ps.fit_transform(source, MINMAX)
    queries = [
        *(later(scaled) for later in LATER.values()),
        *(chain(source, MINMAX, between, stages=3) for between in BETWEEN.values()),
        ps.fit_transform(source, ONEHOT),
        ps.fit_transform(OTHER.join(source, on="g", how="left"), MINMAX),
        ps.fit_transform(pl.concat([ROWS.lazy(), source]), MINMAX),
        pickle.loads(pickle.dumps(scaled)),
    ]
    for query in queries:
        with pytest.raises(InvalidOperationError, match="also reads from this file"):
            getattr(query, f"sink_{kind}")(path, engine=engine)
        assert path.read_bytes() == before
    getattr(scaled, f"sink_{kind}")(tmp_path / "new", engine=engine)
    assert_frame_equal(getattr(pl, f"read_{kind}")(tmp_path / "new"), SCALED)


def test_a_sink_onto_one_file_of_a_pattern_is_refused(path):
    with pytest.raises(InvalidOperationError, match="also reads from this file"):
        ps.fit_transform(pl.scan_csv(path.parent / "*.csv"), MINMAX).sink_csv(path)
    assert_frame_equal(pl.read_csv(path), ROWS)


@pytest.mark.parametrize("later", LATER)
@pytest.mark.parametrize("stages", [1, 2])
def test_later_operations_see_all_rows_and_the_same_statistics(later, stages, engine, path):
    query = LATER[later](chain(pl.scan_csv(path), MINMAX, stages=stages))
    assert_frame_equal(query.collect(engine=engine), LATER[later](SCALED.lazy()).collect())


def test_the_rows_do_not_depend_on_the_optimiser(engine):
    query = chain(ROWS.lazy(), MINMAX, stages=2)
    assert_frame_equal(query.collect(engine=engine, optimizations=pl.QueryOptFlags.none()), SCALED)


def test_nothing_is_read_until_collected(counted):
    source, reads = counted(ROWS)
    query = chain(source, MINMAX, stages=2)
    assert query.collect_schema() == SCALED.schema
    assert "fit_transform" in query.filter(x > 0).explain()
    assert not reads


@pytest.mark.parametrize("between", BETWEEN)
@pytest.mark.parametrize(("expr", "passes"), [(MINMAX, 1), (MINMAX.over("g"), 2)])
def test_each_fit_of_a_chain_is_made_once(expr, passes, between, engine, counted):
    source, reads = counted(ROWS)
    result = chain(source, expr, BETWEEN[between]).collect(engine=engine)
    assert result["x"].to_list() == ([0, 0.25, 0.5, 1] if passes == 1 else [0, 1, 0, 1])
    assert len(reads) == 6 * passes + 1


def test_the_passes_of_an_outer_fit_share_the_inner_fits(counted):
    source, reads = counted(ROWS)
    with fitting_once(chain(source, MINMAX)) as shared:
        fitted = ps.fit(shared, x.scale.center().scale.maxabs().over("g"))
    assert len(reads) == 6 + 3
    assert fitted.transform(SCALED)["x"].to_list() == [-1, 1, -1, 1]


def test_each_collect_fits_afresh(path, engine):
    query = chain(pl.scan_csv(path), MINMAX, stages=2)
    with_onehot = ps.fit_transform(pl.scan_csv(path), MINMAX, ONEHOT)
    for values in ([0, 2, 4, 8], [8, 4, 2, 0], [0, 1, 2, 4]):
        ROWS.with_columns(x=pl.Series(values)).write_csv(path)
        for frame in (query, with_onehot):
            assert frame.collect(engine=engine)["x"].to_list() == [v / max(values) for v in values]


def test_a_shared_fit_reaches_no_other_query(path, engine):
    def largest(frame):
        return frame.collect(engine=engine)["x"].max()

    query = ps.fit_transform(pl.scan_csv(path), MINMAX)
    with fitting_once(query) as shared, ThreadPoolExecutor(4) as pool:
        assert largest(shared) == 1
        ROWS.with_columns(x // 2).write_csv(path)
        frames = [frame.clone() for frame in (shared, query) * 20]
        assert list(pool.map(largest, frames)) == [0.5, 1] * 20
        assert (largest(shared), largest(query)) == (0.5, 1)
        both = pl.concat([shared.select(x.max()), query.select(x.max())])
        assert both.collect(engine=engine)["x"].to_list() == [0.5, 1]
    assert largest(shared) == 1


def test_categories_that_change_after_the_schema_is_known_are_reported(path):
    query = ps.fit_transform(pl.scan_csv(path), ONEHOT)
    assert "g_b" in query.collect_schema()
    ROWS.with_columns(pl.col("g").replace("b", "c")).write_csv(path)
    with pytest.raises(ValueError, match=r"has column 'g_b'.*now gives column 'g_c'"):
        query.collect()


@pytest.mark.parametrize("schema", [ROWS.schema, None])
@pytest.mark.parametrize("outer_stages", [0, 2])
def test_an_error_in_the_fit_keeps_its_type(schema, outer_stages, engine):
    class Refusal(Exception):
        pass

    def fit(_):
        raise Refusal("no fit")

    with pytest.raises(Refusal, match="no fit"):
        chain(deferred(ROWS.lazy(), fit, schema), MINMAX, stages=outer_stages).collect(
            engine=engine
        )


@pytest.mark.parametrize("collected", [False, True])
def test_a_learned_onehot_pickles(collected):
    query = ps.fit_transform(ROWS.lazy(), MINMAX, ONEHOT)
    if collected:
        query.collect()
    result = pickle.loads(pickle.dumps(query)).collect()
    assert result.select("x", "g_b").rows() == [(0, 0), (0.25, 0), (0.5, 1), (1, 1)]


def test_collecting_a_chain_does_not_swell_its_pickle():
    query = chain(ROWS.lazy(), MINMAX, stages=3)
    size = len(pickle.dumps(query))
    query.collect()
    saved = pickle.dumps(query)
    assert len(saved) < 1.5 * size
    assert_frame_equal(pickle.loads(saved).collect(), SCALED)
