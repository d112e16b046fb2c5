import mpmath
import numpy as np
import polars as pl
import pytest
from ways import WAYS, build, close, scaled

import polars_scale as ps

SIZES = np.concatenate([np.logspace(-300, 300, 61), np.logspace(-3, 2.8, 200)])
BOTH_SIGNS = np.concatenate([SIZES, -SIZES])
CASES = [
    ("log()", SIZES, mpmath.log),
    ("log2()", SIZES, lambda x: mpmath.log(x, 2)),
    ("log(7, offset=3)", SIZES, lambda x: mpmath.log(x + 3, 7)),
    ("log1p()", BOTH_SIGNS[BOTH_SIGNS > -1], mpmath.log1p),
    ("symlog()", BOTH_SIGNS, lambda x: mpmath.sign(x) * mpmath.log1p(abs(x))),
    ("exp()", BOTH_SIGNS[abs(BOTH_SIGNS) < 700], mpmath.exp),
    ("expm1()", BOTH_SIGNS[BOTH_SIGNS < 700], mpmath.expm1),
    (
        "logit()",
        SIZES[(SIZES < 0.4) | ((SIZES > 0.6) & (SIZES < 1))],
        lambda x: mpmath.log(x / (1 - x)),
    ),
]


@pytest.mark.parametrize(("call", "values", "function"), CASES, ids=[case[0] for case in CASES])
def test_accurate_to_a_few_ulps(call, values, function):
    with mpmath.workdps(40):
        expected = [float(function(mpmath.mpf(value))) for value in values]
    assert scaled(WAYS["streaming"], call, values).to_list() == close(expected, rel=1e-15)


@pytest.mark.parametrize("call", [case[0] for case in CASES])
def test_inverse(call):
    frame = pl.DataFrame({"x": [0.001, 0.3, 0.999, None]})
    fitted = ps.fit(frame, build(call))
    assert fitted.inverse(fitted.transform(frame))["x"].to_list() == close(frame["x"], abs=1e-15)


def test_whole_powers_are_exact(way):
    tens, twos = range(-307, 309), range(-1074, 1024)
    assert scaled(way, "log10()", [float(f"1e{n}") for n in tens]).to_list() == list(tens)
    assert scaled(way, "log2()", [2.0**n for n in twos]).to_list() == list(twos)


def test_an_offset_keeps_the_digits_of_large_integers(way):
    assert scaled(way, f"log(2, offset={-(2**62)})", [2**62 + 1, 2**62 + 8]).to_list() == [0, 3]


def test_the_lenient_form_works_inside_when():
    x = pl.col("x")
    result = pl.DataFrame({"x": [100, 0]}).select(
        pl.when(x > 0).then(x.scale.log10(strict=False)).otherwise(-1)
    )
    assert result["x"].to_list() == [2, -1]


def test_domain_errors_wait_for_the_rows():
    query = pl.LazyFrame({"x": [1, 0]}).select(pl.col("x").scale.log())
    assert query.collect_schema() == {"x": pl.Float64}
    with pytest.raises(pl.exceptions.InvalidOperationError, match="outside the domain of log"):
        query.collect()
