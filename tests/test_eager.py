"""An eager query gets other expressions than a lazy one, which must give the same answers."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from ways import INF, NAN, build

import polars_scale as ps

x = pl.col("x")
FRAME = pl.DataFrame(
    {
        "w": [1.0, 2.0, 1.0, 0.5, 3.0, 1.0, 1.0, 2.0],
        "x": [1.0, 0.1 + 0.2, 7.0, 0.3, NAN, None, 2.5, INF],
        "g": [1, 2, 1, 2, 1, 3, 1, 2],
    }
)
FRAMES = {
    "dirty": FRAME,
    "clean": FRAME.with_columns(x=pl.col("w") + pl.int_range(8) ** 2),
    "huge integers": FRAME.with_columns(x=pl.int_range(8) ** 2 + 2**62),
    "one row": FRAME.head(1),
    "no rows": FRAME.clear(),
}
CALLS = [
    *("zscore()", "robust()", "winsorize()", "bin(3)", "bin(3, method='quantile')", "quantile()"),
    *("yeojohnson()", "symlog().scale.minmax().scale.zscore()", "zscore(weights='w')"),
    *("robust(weights='w')", "frequency()", "rolling_zscore(2)"),
]
QUERIES = {
    "a group": lambda rows, step: rows.group_by("g", maintain_order=True).agg(step(x)),
    "Polars' own over": lambda rows, step: rows.select((step(x) + 0).over("g")),
    "an aggregate by group": lambda rows, step: rows.select(step(x).max().over("g")),
    "a filter": lambda rows, step: rows.filter(step(x) > 0.1),
    "a sort": lambda rows, step: rows.sort(step(x), "w", maintain_order=True),
    "a branch": lambda rows, step: rows.select(pl.when(g=1).then(step(x))),
    "a computed input": lambda rows, step: rows.with_columns(step(x.reverse())),
    "a field": lambda rows, step: rows.select(
        pl.struct("x").struct.with_fields(step(pl.field("x")))
    ),
}


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("call", CALLS)
def test_a_step_anywhere_in_a_query(call, query):
    def step(source):
        return build(call, source)

    for frame in FRAMES.values():
        expected = QUERIES[query](frame.lazy(), step).collect()
        assert_frame_equal(QUERIES[query](frame, step), expected, rel_tol=1e-11)


@pytest.mark.parametrize("call", [call for call in CALLS if "weights" not in call])
def test_a_step_on_lists_and_on_a_scalar(call):
    lists = FRAME.group_by("g", maintain_order=True).agg("x")
    for frame, expr in [
        (lists, x.list.eval(build(call, pl.element()))),
        (FRAME, build(call, x.first())),
    ]:
        assert_frame_equal(frame.with_columns(expr), frame.lazy().with_columns(expr).collect())


@pytest.mark.parametrize("first", ["", "symlog().scale.", "robust().scale."])
@pytest.mark.parametrize(
    "call",
    [
        *CALLS,
        *("frequency(weights='w')", "bin(2, target='w')", "target_encode('w', fold='g')"),
        *("rolling_zscore('2i', by='t')", "zscore(center=False).over('g')", "robust().over('g')"),
    ],
)
def test_a_kept_name_is_that_of_the_values_and_not_of_a_guide(first, call):
    frame = FRAMES["clean"].with_row_index("t")
    expr = build(first + call).name.keep()
    assert frame.select(expr).columns == frame.lazy().select(expr).collect().columns == ["x"]


def test_a_lazy_query_inside_an_eager_one_still_streams():
    query = FRAMES["clean"].lazy().group_by(pl.lit(0)).agg(x.scale.robust().median())
    inner = ps.wrap(x).pipe_with_dtype(lambda *_: pl.lit(query.collect()["x"].item()))
    assert FRAME.select(inner).item() == pytest.approx(0, abs=1e-15)
