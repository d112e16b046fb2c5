"""What windows, Arrays and `ps.from_sklearn` assume of Polars and scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn.impute import SimpleImputer

x, t = pl.col("x"), pl.col("t")
FRAME = pl.DataFrame({"x": [4.0, None, 1.0, 4.0], "t": [0, 1, 2, 3]})


def wrapped(value):
    return (value + 2**127) % 2**128 - 2**127


def test_int128_products_and_rolling_sums_wrap():
    values = [2**64 - 1, 2**63 + 5, 2**63 + 7, 3]
    frame = FRAME.with_columns(x=pl.Series(values, dtype=pl.Int128))
    squares = [value * value for value in values]
    sums = [wrapped(sum(squares[max(i - 1, 0) : i + 1])) for i in range(len(values))]
    assert frame.select(x * x)["x"].to_list() == [*map(wrapped, squares)]
    for total in ((x * x).rolling_sum(2, min_samples=1), (x * x).rolling_sum_by(t, "2i")):
        assert frame.select(total)["x"].to_list() == sums


@pytest.mark.parametrize(
    ("kernel", "options", "expected"),
    [
        ("min", {}, 1),
        ("max", {}, 4),
        ("sum", {}, 9),
        ("mean", {}, 3),
        ("std", {}, 3**0.5),
        ("var", {"ddof": 0}, 2),
        ("quantile", {"quantile": 0.25, "interpolation": "linear"}, 2.5),
        ("rank", {}, 2.5),
    ],
)
def test_a_rolling_kernel_skips_nulls_by_rows_and_by_a_column(kernel, options, expected):
    by_rows = getattr(x, f"rolling_{kernel}")(window_size=4, min_samples=3, **options)
    by_column = getattr(x, f"rolling_{kernel}_by")(t, "4i", min_samples=3, **options)
    for expr in (by_rows, by_column):
        assert FRAME.select(expr)["x"].to_list() == [None, None, None, pytest.approx(expected)]


def test_list_eval_skips_the_groups_whose_list_is_null():
    seen = []

    def spy(values):
        seen.extend(values)
        return values

    body = pl.element().map_batches(spy, pl.Int64).cum_sum()
    lists = pl.when(t.min() > 0).then(t.implode()).list.eval(body)
    assert FRAME.select(lists.list.last().over(t // 2))["t"].to_list() == [None, None, 5, 5]
    assert seen == [2, 3]


def test_concat_arr_makes_an_array_of_each_row_with_its_nulls():
    arrays = FRAME.head(2).select(pl.concat_arr(x, -x))["x"]
    assert (arrays.to_list(), arrays.dtype) == ([[4, -4], [None, None]], pl.Array(pl.Float64, 2))


def test_an_imputer_keeps_the_dtype_that_it_fills_with():
    assert SimpleImputer().fit(np.float32([[1], [2]]))._fill_dtype == np.float32
