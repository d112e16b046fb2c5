"""What we assume of Polars' private and unstable features. A failure names the one that changed."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_scale._engines.polars import unstable

x = pl.col("x")
FRAME = pl.DataFrame({"x": [1.0, 2.0, 3.0], "y": [4, 5, 6], "g": list("aab")})


def test_a_hook_sees_each_columns_dtype_and_leaves_no_python():
    seen = set()

    def build(found):
        seen.update((expr.meta.output_name(), dtype) for expr, dtype in found)
        return found[0][0] * 2

    expr = unstable.with_dtypes([pl.col("x", "y")], build)
    assert FRAME.select(expr).row(0) == (2, 8)
    assert seen == {("x", pl.Float64), ("y", pl.Int64)}
    assert "python" not in FRAME.lazy().select(expr).explain().lower()


def test_a_hook_can_tell_an_eager_query_from_a_lazy_one():
    expr = unstable.with_dtypes([x], lambda _: pl.lit(unstable.is_eager_query()))
    assert FRAME.select(expr).item()
    assert not FRAME.lazy().select(expr).collect().item()
    assert not FRAME.group_by("g").agg(is_eager=expr)["is_eager"].any()


def test_an_eager_query_can_be_told_to_share_its_parts(capfd):
    with pl.Config(verbose=True):
        assert FRAME.select(unstable.sharing(x + 1)).to_series().to_list() == [2, 3, 4]
    assert "CSE turned on" in capfd.readouterr().err


def test_a_repeated_part_is_not_shared_if_it_mentions_a_null():
    for bound, is_shared in [(2.0, True), (pl.lit(None, pl.Float64).fill_null(2.0), False)]:
        query = FRAME.lazy().select((x < bound).sum(), mean=(x < bound).mean())
        assert ("__POLARS_CSE" in query.explain(engine="in-memory")) == is_shared


def test_a_hook_shows_in_an_expressions_text():
    assert unstable.has_hook(unstable.with_dtypes([x], lambda found: found[0][0]) + 1)
    assert not unstable.has_hook(x + 1)


def test_an_expression_can_change_its_class():
    class Ours(pl.Expr):
        pass

    ours = unstable.recast(x + 1, Ours)
    assert type(ours) is Ours
    assert FRAME.select(ours)["x"].to_list() == [2, 3, 4]


def test_the_name_namespace_is_the_class_that_we_extend():
    assert type(x.name) is unstable.NameMethods


def test_a_struct_gives_back_its_inputs_in_order():
    inputs = unstable.struct_inputs(pl.struct(x, pl.col("y") + 1, pl.col("g")))
    assert FRAME.select(inputs).row(0) == (1, 5, "a")


def test_polars_tells_which_expressions_are_elementwise():
    assert all(map(unstable.is_elementwise, [x, x + 1, x.log().clip(0)]))
    assert not any(map(unstable.is_elementwise, [x.shift(), x - x.mean(), x.drop_nulls(), x.sum()]))
    assert unstable.is_elementwise(x.is_in([1.0]), FRAME.schema)


def test_polars_tells_which_expressions_are_scalars():
    assert [unstable.is_scalar(expr) for expr in (x.sum() + 1, x, x.head(1))] == [
        True,
        False,
        False,
    ]


def test_a_free_field_shows_in_an_expressions_text():
    own = pl.struct(x).struct.with_fields(y=pl.field("x")).struct.field("y")
    assert [unstable.is_field(expr) for expr in (pl.field("x") + 1, x, own)] == [True, False, False]
    assert [unstable.has_scope(expr) for expr in (own, x + 1)] == [True, False]


def test_bin_intervals_counts_the_edges_at_or_below():
    values = pl.DataFrame({"x": [0.5, 1.0, 2.5, float("inf"), None]})
    counts = values.select(unstable.count_at_or_below(x, pl.Series([1.0, 2.0])))["x"]
    assert counts.to_list() == [0, 1, 2, 2, None]
    assert counts.dtype == pl.UInt32


def test_a_code_becomes_its_label():
    codes, dtype = pl.DataFrame({"x": pl.Series([1, None], dtype=pl.UInt32)}), pl.Enum(["a", "b"])
    labels = codes.select(unstable.to_label(x, dtype))["x"]
    assert (labels.to_list(), labels.dtype) == (["b", None], dtype)


def test_a_query_runs_without_optimising():
    assert_frame_equal(unstable.collect_plainly(FRAME.lazy().filter(x > 1)), FRAME.tail(2))


def test_batches_come_in_order_and_at_the_size_asked():
    batches = list(unstable.batches(FRAME.lazy(), 2))
    assert [batch.height for batch in batches] == [2, 1]
    assert_frame_equal(pl.concat(batches), FRAME)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_the_private_constructors_match_the_public_ones(dtype):
    values = np.array([1, 0 if dtype == "int64" else np.nan], dtype)
    frame = unstable.frame_of([unstable.series_of(name, values) for name in "ab"])
    assert_frame_equal(frame, pl.DataFrame({"a": values, "b": values}))


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_branch_that_no_row_takes_is_skipped_behind_a_fence(engine):
    calls = []
    spy = x.map_batches(lambda values: calls.append(1) or values, pl.Float64)
    expr = pl.when((x.sum() > 0) & x.is_not_null()).then(x).otherwise(spy)
    result = FRAME.lazy().select(expr.implode().explode(empty_as_null=False)).collect(engine=engine)
    assert (result["x"].to_list(), calls) == ([1, 2, 3], [])


def test_an_elementwise_callback_gets_the_lists_of_all_groups_at_once():
    heights = []

    def lengths(lists):
        heights.append(len(lists))
        return lists.list.len()

    body = pl.element().implode().map_batches(lengths, pl.UInt32, is_elementwise=True)
    FRAME.select(x.implode().list.eval(body).first().over("g"))
    assert heights == [2]
