"""What we assume of Polars' expression trees, whose shapes it does not promise to keep."""

import json

import polars as pl
import polars.selectors as cs
import pytest

import polars_scale as ps
from polars_scale._plan import trees
from polars_scale._plan.recipe import Apply, Over, recipe_of
from polars_scale._rowwise.values import RULES

a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
A, B, C = ({"Column": name} for name in "abc")
ONE = {"Literal": {"Dyn": {"Int": 1}}}


@pytest.mark.parametrize(
    ("expr", "shape"),
    [
        (a + 1, {"BinaryExpr": {"left": A, "op": "Plus", "right": ONE}}),
        (pl.lit(1, pl.Int8), {"Literal": {"Scalar": {"Int8": 1}}}),
        (pl.when(a).then(b).otherwise(c), {"Ternary": {"predicate": A, "truthy": B, "falsy": C}}),
        (a.cast(pl.Int8), {"Cast": {"expr": A, "dtype": {"Literal": "Int8"}, "options": "Strict"}}),
        (a.fill_null(b), {"Function": {"input": [A, B], "function": "FillNull"}}),
        (a.dt.month(), {"Function": {"input": [A], "function": {"TemporalExpr": "Month"}}}),
        (a.alias("z"), {"Alias": [A, "z"]}),
        (a.name.keep(), {"KeepName": A}),
        (a.name.suffix("z"), {"RenameAlias": {"function": {"Suffix": "z"}, "expr": A}}),
        (pl.all(), {"Selector": "Wildcard"}),
        (a.mean(), {"Agg": {"Mean": A}}),
    ],
)
def test_json_has_the_shapes_that_we_read(expr, shape):
    assert json.loads(expr.meta.serialize(format="json")) == shape


@pytest.mark.parametrize(
    ("expr", "order"),
    [
        (a - b, "ba"),
        (a.is_between(b, c), "cba"),
        (pl.when(a).then(b).otherwise(c), "acb"),
        (a.over(b, c), "cba"),
    ],
)
def test_operands_pop_in_the_order_that_we_expect(expr, order):
    assert "".join(operand.meta.output_name() for operand in expr.meta.pop()) == order


def test_every_method_that_we_know_is_read_under_its_python_name():
    arguments = {
        **dict.fromkeys(("cast",), (pl.Int8,)),
        **dict.fromkeys(("is_between", "clip", "replace", "replace_strict"), (1, 2)),
        **dict.fromkeys(("is_in",), ([1],)),
        **dict.fromkeys(("dt.convert_time_zone", "str.starts_with"), ("UTC",)),
    }
    for method in RULES.keys() - {"when"}:
        if method.endswith("_horizontal") or method == "coalesce":
            expr = getattr(pl, method)(a, b)
        else:
            function = eval(f"a.{method}")
            try:
                expr = function(*arguments.get(method, ()))
            except TypeError, ValueError:
                expr = function(b)
            expr = function(b) if expr.meta.eq(a) else expr
        assert trees.tree_of(expr).method == method


def test_a_scale_expression_is_found_under_a_plain_method():
    for scaled, kind in [(a.scale.zscore(), Apply), (cs.numeric().scale.log().over("b"), Over)]:
        (inner,) = trees.tree_of(scaled.abs()).operands
        assert isinstance(recipe_of(inner.expr), kind)
    assert ps.fit(pl.DataFrame({"a": [1, 3]}), -a.scale.minmax()).stats["value"].max() == 3
