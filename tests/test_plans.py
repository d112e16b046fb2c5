"""A plan grows no faster than the job, and what is past a limit is refused."""

from functools import reduce

import polars as pl
import pytest
from ways import build

import polars_scale as ps

x = pl.col("c0")


def wide(columns):
    return pl.DataFrame({f"c{i}": [1.0, 2.0, 4.0 + i] for i in range(columns)})


def vectors(width):
    return pl.DataFrame({"c0": [[1.0] * width]}, {"c0": pl.Array(pl.Float64, width)})


def plan(frame, exprs):
    return frame.lazy().select(exprs).explain(optimized=False)


def chained(expr, call, steps):
    return reduce(lambda earlier, _: build(call, earlier), range(steps), expr)


def categories(count):
    labels = [f"{i:03}" for i in range(count)]
    return pl.DataFrame({"a": labels, "b": labels}).cast(pl.Enum(labels))


def one_hots(name):
    return pl.col(name).scale.onehot()


def of_fit(frame, expr):
    return plan(frame, ps.fit(frame, expr).exprs())


# Each gives a plan for a size, and the power of the size by which its outputs or inputs grow.
GROWTH = {
    "columns": (lambda n: plan(wide(n), pl.all().scale.zscore()), 1),
    "columns with a callback": (lambda n: plan(wide(n), pl.all().scale.robust()), 1),
    "steps": (lambda n: plan(wide(1), chained(x, "center().scale.symlog()", n)), 1),
    "steps that learn nothing": (lambda n: plan(wide(1), chained(x, "log1p()", n)), 1),
    "weighted steps": (lambda n: plan(wide(2), chained(x, "center(weights='c1')", n)), 1),
    "borrowing steps": (
        lambda n: plan(wide(2), chained(x, "zscore(center=False)", n).over("c1")),
        1,
    ),
    "shared steps": (lambda n: plan(wide(3), ps.shared(chained(pl.all(), "center()", n))), 1),
    "shared columns": (lambda n: plan(wide(n), ps.shared(pl.all().scale.zscore())), 1),
    "positions": (lambda n: plan(vectors(n), ps.normalize_rows(x.scale.symlog())), 0),
    "bins": (lambda n: plan(wide(1), x.scale.bin(n * 100)), 0),
    "quantiles": (lambda n: plan(wide(1), x.scale.quantile(n * 100)), 0),
    "one-hot bins": (lambda n: plan(wide(1), x.scale.bin(n).scale.onehot()), 1),
    "fitted categories": (lambda n: of_fit(categories(n).cast(pl.String), one_hots("a")), 1),
    "fitted products": (lambda n: of_fit(wide(n), ps.polynomial(pl.all())), 2),
    "interactions": (lambda n: plan(categories(n), ps.interact(one_hots("a"), one_hots("b"))), 2),
    "norms": (lambda n: plan(wide(n), ps.normalize_rows(pl.all())), 2),
}


@pytest.mark.parametrize("dimension", GROWTH)
def test_a_plan_grows_with_the_job(dimension):
    plan_of, power = GROWTH[dimension]
    assert len(plan_of(16)) < 1.4 * 4**power * len(plan_of(4))


@pytest.mark.parametrize("fitted", [False, True])
def test_a_norm_mentions_a_column_three_times_for_each_output(fitted):
    text = (of_fit if fitted else plan)(wide(20), ps.normalize_rows(pl.all()))
    assert text.count('col("c7")') <= 3 * 20 + 2


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_the_columns_of_a_one_hot_look_a_category_up_once(engine, fitted):
    frame, labels = categories(9).cast(pl.String), categories(9)["a"].to_list()
    expr = pl.col("a").scale.onehot(labels)
    query = frame.lazy().select(ps.fit(frame, expr).exprs() if fitted else expr)
    assert query.explain(engine=engine).count(".to_physical()") <= 3


@pytest.mark.parametrize("call", ["zscore()", "minmax()", "center()", "maxabs()", "impute()"])
def test_a_linear_step_on_a_plain_column_has_no_scope_and_few_masked_extremes(call):
    text = plan(wide(1), build(call, x))
    assert "with_fields" not in text
    assert text.count("(null).min()") + text.count("(null).max()") <= 5


@pytest.mark.parametrize(
    "call", ["zscore()", "minmax()", "bin(9)", "bin([1, 2])", "log()", "log1p().scale.zscore()"]
)
def test_the_common_steps_never_call_python(call):
    for expr in (build(call, x), build(call, x).over("c1")):
        assert "python" not in plan(wide(2), expr).lower()
    assert "python" in plan(wide(1), x.scale.yeojohnson()).lower()


@pytest.mark.parametrize("source", [x, x + 1, x.replace(9, 1), x.is_in([1.0]).cast(pl.Int8)])
@pytest.mark.parametrize("call", ["log1p()", "bin([1, 2])", "symlog().scale.log1p()"])
def test_a_step_that_learns_nothing_streams(source, call):
    assert "implode" not in plan(wide(1), build(call, source))


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("method", ["uniform", "quantile"])
def test_too_many_edges_over_groups_are_refused(engine, method):
    frame = pl.LazyFrame({"c0": range(300), "g": range(300)})
    query = frame.select(x.scale.bin(100_000, method=method).over("g"))
    with pytest.raises(pl.exceptions.InvalidOperationError, match="use fewer bins or groups"):
        query.collect(engine=engine)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="the limit is 20,000"):
        plan(wide(3), pl.all().scale.bin(10_000).scale.onehot())
    with pytest.raises(ValueError, match="put them in an Array"):
        plan(wide(801), ps.normalize_rows(pl.all()))


def test_outputs_that_repeat_too_many_statistics_are_refused():
    for expr in (
        ps.normalize_rows(pl.all().scale.zscore()),
        ps.shared(pl.all().cum_sum().scale.zscore()),
    ):
        with pytest.raises(ValueError, match=r"ps\.fit_transform"):
            plan(wide(110), expr)


def test_hundreds_of_callbacks_do_not_each_hold_a_thread(capfd):
    found = wide(520).lazy().select(pl.all().scale.winsorize(quantiles=(0, 0.5))).collect()
    assert set(found.row(2)) == {2}
    assert not capfd.readouterr().err
