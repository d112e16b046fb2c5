"""Inputs on which other scalers have gone wrong, with their right answers."""

import polars as pl
import pytest
from ways import INF, NAN, build, close, exactly, scaled

import polars_scale as ps

I8, I32, I64, F32, F64 = pl.Int8, pl.Int32, pl.Int64, pl.Float32, pl.Float64
BIG = 1_800_000_000_000_000_000
YEARS = [1962, 2011, 2016, 2018, 2019, 2021]
HALVES = "bin(2, method='quantile')"

EXACT = [
    (I64, [115, 140, 175], "minmax()", [0, 0.4166666666666667, 1]),
    (I64, [10, 10, 10], "minmax()", [0.5, 0.5, 0.5]),
    (F64, [0, 49, 49], "minmax()", [0, 1, 1]),
    (F64, [0, 49], "minmax(0.1, 0.7)", [0.1, 0.7]),
    (F64, [0, 49], "minmax(-0.3, 0.1)", [-0.3, 0.1]),
    (I8, [-100, 0, 100], "minmax()", [0, 0.5, 1]),
    (F64, [1, 3, INF, NAN, None], "minmax()", [0, 1, INF, NAN, None]),
    (F64, [0, 49, 49], "maxabs()", [0, 1, 1]),
    (F64, [0, 0], "maxabs()", [0, 0]),
    (F64, [0.1, 0.1, 0.1], "zscore()", [0, 0, 0]),
    (F64, [8, None], "zscore()", [0, None]),
    (I64, [4, 4, 4, 4, 9], "robust()", [0, 0, 0, 0, 1]),
    (I64, [0, 29, 58], "bin(14)", [0, 7, 13]),
    (I32, [0, 29, 58], "bin(14)", [0, 7, 13]),
    (F64, [0, 0.3, 0.7, 1], "bin(10)", [0, 3, 7, 9]),
    (F32, [0.6, 0.7], "bin([0.7])", [0, 1]),
    (I64, [1, 2, 4, 11], "zscore().scale.minmax().scale.zscore().scale.bin(2)", [0, 0, 0, 1]),
    (F64, [0, 1, 4, INF, NAN], "bin(2)", [0, 0, 1, 1, None]),
    (I64, [0] * 7 + [5, 6, 7], HALVES, [0] * 7 + [1] * 3),
    (F64, [1e-09, 2e-09, 3e-09, 4e-09], HALVES, [0, 0, 1, 1]),
    (F64, [10, 20, 30, 40, NAN, NAN, NAN], HALVES, [0, 0, 1, 1, None, None, None]),
    (F64, [1e3, 1e6, 1e15], "log10()", [3, 6, 15]),
    (F64, [1e-20, None], "log1p()", [1e-20, None]),
    (I64, [1, 0, -2], "log(strict=False)", [0, None, None]),
    (F64, [0.7, 0.7, 0.7], "yeojohnson()", [0, 0, 0]),
    (I64, [1, 5, 5, 5, 5, 5, 9], "quantile()", [0, 0.5, 0.5, 0.5, 0.5, 0.5, 1]),
    (F64, [3], "quantile()", [0.5]),
    (I32, [3, 50000, None], "poly(2)", [9, 2_500_000_000, None]),
]
ROUNDED = [
    (F32, [1e-07, 2e-07, 5e-07], "minmax()", [0, 0.25, 1], 1e-7),
    (F64, [2, NAN, 4, None, 6, -INF], "zscore()", [-1, NAN, 0, None, 1, -INF], 1e-15),
    (I64, [BIG, BIG + 100, BIG + 200], "zscore()", [-1, 0, 1], 1e-15),
    (F32, [48.8566, 48.8567, 48.8569], "zscore(ddof=0)", [-1.069045, -0.2672612, 1.3363062], 1e-6),
    (F64, [10, 20, 30, 40, 50, NAN, NAN], "robust()", [-1, -0.5, 0, 0.5, 1, NAN, NAN], 1e-15),
    (
        I64,
        [500, 501, 502, 504, 530],
        "boxcox(ddof=0)",
        [-1.023, -0.658, -0.339, 0.184, 1.836],
        1e-3,
    ),
    (F64, [4], "yeojohnson(1e-14, standardize=False)", [1.6094379124341132], 1e-15),
]


@pytest.mark.parametrize(("dtype", "values", "call", "expected"), EXACT)
def test_exact_answers(way, dtype, values, call, expected):
    assert scaled(way, call, values, dtype).to_list() == exactly(expected)


@pytest.mark.parametrize(("dtype", "values", "call", "expected", "tolerance"), ROUNDED)
def test_rounded_answers(way, dtype, values, call, expected, tolerance):
    assert scaled(way, call, values, dtype).to_list() == close(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("values", "call", "message"),
    [
        (["1", "2"], "zscore()", "column 'x' is String"),
        ([1, 0, -2], "log()", "column 'x' has values at or below 0.*strict=False.*symlog"),
        ([1, -1], "log1p()", "column 'x' has values at or below -1"),
        ([0.5, 1.0], "logit()", "column 'x' has values that are not strictly between 0 and 1"),
        ([3, 0], "boxcox()", "column 'x' has values at or below 0.*boxcox.*yeojohnson"),
        (YEARS, "boxcox(143, standardize=False)", "column 'x' would overflow"),
        (
            [500, 501, 502, 504, 530],
            "boxcox(standardize=False)",
            "column 'x' would overflow or collapse",
        ),
        ([500, 530], "yeojohnson(-67, standardize=False)", "column 'x' would overflow or collapse"),
    ],
)
def test_errors_name_the_column(way, values, call, message):
    with pytest.raises((TypeError, ValueError, pl.exceptions.InvalidOperationError), match=message):
        scaled(way, call, values)


@pytest.mark.parametrize(
    ("dtype", "train", "call", "new", "expected"),
    [
        (pl.UInt8, [10, 20, 30], "minmax()", [5], [-0.25]),
        (pl.UInt64, [2**63, 2**63 + 20], "minmax()", [2**63 - 5], [-0.25]),
        (I64, [10, 20, 30, 40], "bin(2)", [10, 5, 45], [0, 0, 1]),
        (F64, [1e200, 2e200, 3e200], "zscore()", [4e200], [2]),
        (F64, [1e-200, 2e-200, 3e-200], "zscore()", [4e-200], [2]),
    ],
)
def test_new_data(dtype, train, call, new, expected):
    fitted = ps.fit(pl.DataFrame({"x": train}, {"x": dtype}), build(call))
    assert fitted.transform(pl.DataFrame({"x": new}, {"x": dtype}))["x"].to_list() == close(
        expected
    )
