"""The rules that every transform follows, in every way of running it."""

import datetime as dt
import sys
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from ways import INF, NAN, WAYS, build, close, exactly, scaled

import polars_scale as ps

SCALERS = [
    "minmax()",
    "minmax(0.1, 0.7)",
    "zscore()",
    "robust()",
    "quantile()",
    "quantile(output='normal')",
]
BINS = ["bin(3)", "bin(3, method='quantile')", "bin(3, method='kmeans')", "bin(3, closed='right')"]
POWERS = ["boxcox(strict=False)", "yeojohnson()", "yeojohnson(0.5)"]
DIVIDERS = ["maxabs()", "zscore(center=False)", "robust(center=False)"]
SPLINES = ["spline()", "spline(4, degree=2, method='quantile')"]
# Adding a constant changes none of the first, and multiplying by one none of the second.
ANY_ORIGIN = [*SCALERS, *BINS, *SPLINES]
ANY_UNIT = [*ANY_ORIGIN, *DIVIDERS]
LEARNED = [*ANY_UNIT, *POWERS, "center()", "winsorize()"]
FIXED = [
    *("log(strict=False)", "log2(strict=False)", "log10(strict=False)", "log1p(strict=False)"),
    *("symlog()", "exp()", "expm1()", "logit(strict=False)", "yeojohnson(0.5, standardize=False)"),
    *("bin([0.25, 2])", "bin([0.25], labels=['a', 'b'])", "bin([1, 2], labels='intervals')"),
    *("poly(3)", "cyclic(7)"),
]
KEEP_MISSING = [*LEARNED, *FIXED, "bin(3).scale.onehot()"]
ALL = [*KEEP_MISSING, "impute()", "impute('median')", "impute(0)"]

FRACTIONS = [0.125, 0.25, 0.25, 0.375, 0.875]
COUNTS = [1, 2, 2, 3, 9]


def same(found, expected, tolerance=1e-6):
    if isinstance(found.dtype, pl.Enum):
        return found.to_list() == expected.to_list()
    return found.to_list() == close(expected, rel=tolerance, abs=tolerance)


@pytest.mark.parametrize("call", KEEP_MISSING)
def test_missing_values_keep_their_places_and_stay_out_of_statistics(way, call):
    clean = scaled(WAYS["eager"], call, FRACTIONS)
    dirty = scaled(way, call, [None, NAN, INF, -INF, *FRACTIONS])
    assert dirty.dtype == clean.dtype
    assert same(dirty[4:], clean)
    assert dirty[:2].to_list() == exactly([None, NAN if dirty.dtype.is_float() else None])


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        *((call, [-INF, INF]) for call in ("minmax()", "minmax(0.1, 0.7)", "zscore()", "robust()")),
        *(
            (call, [-INF, INF])
            for call in (*DIVIDERS, "center()", "impute()", "symlog()", "yeojohnson()")
        ),
        *((call, [0, 2]) for call in BINS),
        ("bin([1, 2], labels='intervals')", ["[-inf, 1)", "[2, inf)"]),
        ("spline(degree=1)", [0, 1]),
        ("minmax(clip=True)", [0, 1]),
        ("winsorize(quantiles=(0, 1))", [0.125, 0.875]),
        ("quantile()", [0, 1]),
        ("exp()", [0, INF]),
        ("expm1()", [-1, INF]),
        ("log1p(strict=False)", [None, INF]),
        ("log10(strict=False)", [None, INF]),
    ],
)
def test_infinities_go_through_the_formula(way, call, expected):
    assert scaled(way, call, [-INF, INF, *FRACTIONS])[:2].to_list() == expected


@pytest.mark.parametrize("value", [0.1, 1e-200, 1e200, 7, 2**62 + 1])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        *(
            (call, 0)
            for call in ("zscore()", "center()", "robust()", "boxcox()", "yeojohnson()", *BINS)
        ),
        ("bin(3, method='quantile', closed='right')", 0),
        ("minmax()", 0.5),
        ("minmax(-3, 5)", 1),
        ("quantile()", 0.5),
        ("quantile(output='normal')", 0),
        ("maxabs()", 1),
    ],
)
def test_a_constant_gives_exact_results(call, expected, value):
    for way in ("eager", "streaming-over", "fitted", "parts-over"):
        assert scaled(WAYS[way], call, [value] * 7 + [None]).to_list() == [expected] * 7 + [None]


@pytest.mark.parametrize("call", ["zscore()", "center()"])
def test_a_long_constant_gives_exactly_zero(way, call):
    values = pl.repeat(0.1, 300_000, eager=True).append(pl.Series([INF]))
    assert scaled(way, call, values).unique().sort().to_list() == [0, INF]


@pytest.mark.parametrize(
    ("call", "expected"), [("minmax()", 2.5), ("zscore()", 2), ("robust()", 2)]
)
def test_no_spread_counts_as_one_on_new_data(call, expected):
    fitted = ps.fit(pl.DataFrame({"x": [0.5] * 3}), build(call))
    assert fitted.transform(pl.DataFrame({"x": [2.5]})).item() == expected


@pytest.mark.parametrize("call", [*ANY_UNIT, "boxcox()"])
def test_a_small_spread_is_real(way, call):
    tiny = scaled(way, call, [value * 2.0**-400 for value in FRACTIONS])
    assert same(tiny, scaled(WAYS["eager"], call, FRACTIONS))


@pytest.mark.parametrize("factor", [2.0**1020, 2.0**700, 2.0**-700, 2.0**-1065])
@pytest.mark.parametrize("call", ANY_UNIT)
def test_extreme_magnitudes_give_the_right_answer_or_a_clear_error(call, factor, request):
    if call == SPLINES[1] and factor < sys.float_info.min:
        reason = "a quantile between two subnormal values is rounded to their few digits"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    values = [-15.0, 1.0, 2.0, 7.0, 15.0]
    expected = scaled(WAYS["eager"], call, values)
    for way in ("eager", "streaming", "fitted", "fitted-over", "parts"):
        try:
            found = scaled(WAYS[way], call, [value * factor for value in values])
        except (ValueError, pl.exceptions.InvalidOperationError) as error:
            found = str(error)
        assert "column 'x' has a" in found if isinstance(found, str) else same(found, expected)


@pytest.mark.parametrize("call", ALL)
def test_every_numeric_dtype_gives_the_same_numbers(call):
    expected = scaled(WAYS["eager"], call, COUNTS, pl.Float64)
    wide = [
        pl.Int8,
        pl.UInt16,
        pl.Int32,
        pl.Int64,
        pl.UInt64,
        pl.Int128,
        pl.UInt128,
        pl.Decimal(9, 2),
    ]
    for dtype in [*wide, pl.Float32, pl.Float16]:
        for way in ("eager", "streaming", "fitted-over", "parts"):
            found = scaled(WAYS[way], call, pl.Series(COUNTS).cast(dtype))
            is_narrow = dtype not in wide and expected.dtype.is_float()
            assert found.dtype == (pl.Float32 if is_narrow else expected.dtype)
            assert same(found, expected), (dtype, way)


@pytest.mark.parametrize("call", LEARNED)
def test_the_input_is_never_changed(way, call):
    series = pl.concat([pl.Series([3, 1, 2]), pl.Series([None], dtype=pl.Int64)], rechunk=False)
    scaled(way, call, series)
    assert series.to_list() == [3, 1, 2, None]


@pytest.mark.parametrize("call", ALL)
def test_booleans_are_zero_and_one(call):
    expected = scaled(WAYS["eager"], call, [1.0, 0.0, 1.0, None])
    for way in ("eager", "fitted"):
        assert same(scaled(WAYS[way], call, [True, False, True, None]), expected)


@pytest.mark.parametrize("call", [*ANY_UNIT, "center()", "symlog()", "poly(2)"])
def test_integers_never_wrap(call):
    ranges = [
        (pl.Int8, -(2**7), 2**7),
        (pl.Int64, -(2**63), 2**63),
        (pl.UInt64, 0, 2**64),
        (pl.Int128, -(2**127), 2**127),
    ]
    for dtype, low, high in ranges:
        values = [low, low + (high - low) // 5, high - (high - low) // 7, high - 1]
        expected = scaled(WAYS["eager"], call, [float(value) for value in values])
        for way in ("eager", "streaming-over", "fitted", "parts-over"):
            assert same(scaled(WAYS[way], call, values, dtype), expected), (dtype, way)


@pytest.mark.parametrize("call", [*ANY_ORIGIN, "center()"])
@pytest.mark.parametrize(("dtype", "offset"), [(pl.Int64, -(2**62) - 77), (pl.UInt64, 2**64 - 99)])
def test_64_bit_integers_keep_their_differences(way, call, dtype, offset):
    found = scaled(way, call, [offset + count for count in COUNTS], dtype)
    assert same(found, scaled(WAYS["eager"], call, COUNTS, pl.Float64), 1e-12)


def test_64_bit_integers_keep_their_differences_far_from_the_minimum(way):
    values = [0, *(1_800_000_000_000_000_000 + i for i in range(4))]
    assert scaled(way, "robust()", values)[1:].to_list() == [-0.5, 0, 0.5, 1]
    assert scaled(way, "quantile()", values).to_list() == [0, 0.25, 0.5, 0.75, 1]
    assert scaled(way, "bin(4, method='quantile')", values).to_list() == [0, 1, 2, 3, 3]
    assert scaled(way, f"bin([{values[2]}])", values).to_list() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("call", ANY_ORIGIN)
@pytest.mark.parametrize(
    "dtype",
    [pl.Date, pl.Time, pl.Duration("ms"), pl.Datetime("ns"), pl.Datetime("us", "Asia/Tokyo")],
    ids=str,
)
def test_temporal_columns_scale_like_their_ticks(call, dtype):
    expected = scaled(WAYS["eager"], call, [*COUNTS, None], pl.Float64)
    offset = 1_800_000_000_000_000_000 if dtype == pl.Datetime("ns") else 20_000
    values = (pl.Series([*COUNTS, None]) + offset).cast(dtype)
    for way in ("eager", "streaming-over", "fitted", "parts-over"):
        found = scaled(WAYS[way], call, values)
        assert found.dtype == expected.dtype
        assert same(found, expected, 1e-12)


@pytest.mark.parametrize("call", ALL)
@pytest.mark.parametrize(
    "values", [["1", "2"], [[1], [2]], [b"1"], pl.Series(["a"], dtype=pl.Categorical)]
)
def test_other_dtypes_are_refused_when_the_plan_is_built(call, values):
    frame = pl.LazyFrame({"price": values})
    message = rf"'price' is {frame.collect_schema()['price'].base_type()}.*; cast"
    with pytest.raises(TypeError, match=message):
        frame.select(build(call, "price")).collect_schema()
    with pytest.raises(TypeError, match=message):
        ps.fit_transform(frame, build(call, "price"))


@pytest.mark.parametrize("call", ["center()", "log()", "winsorize()", "boxcox()", "poly(2)"])
def test_transforms_without_a_meaning_for_times_refuse_them(call):
    with pytest.raises(TypeError, match=r"'x' is Date; turn it into a number"):
        scaled(WAYS["eager"], call, [dt.date(2020, 1, 1)])


@pytest.mark.parametrize("call", ALL[:-1])
def test_no_rows_or_no_usable_value_is_no_error(way, call):
    for dtype, values in [
        (pl.Float64, []),
        (pl.Int64, []),
        (pl.Int64, [None] * 2),
        (pl.Float32, [NAN, None]),
        (pl.Null, [None]),
    ]:
        found = scaled(way, call, values, dtype)
        assert (
            found.dtype
            == scaled(WAYS["eager"], call, [1, 2], pl.Int64 if dtype == pl.Null else dtype).dtype
        )
        assert found.to_list() == exactly(
            values if found.dtype.is_float() else [None] * len(values)
        )


@pytest.mark.parametrize("call", [*ANY_UNIT, "center()", "winsorize()", "yeojohnson()"])
@pytest.mark.parametrize("values", [[INF, NAN], [-INF, NAN], [-INF, INF]])
def test_infinities_alone_give_the_same_inline_and_fitted(call, values):
    assert scaled(WAYS["eager"], call, values).to_list() == exactly(
        scaled(WAYS["fitted"], call, values)
    )


@pytest.mark.parametrize("call", ALL)
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64])
def test_contexts_agree_with_a_loop_over_groups(call, engine, dtype):
    frame = pl.DataFrame(
        {
            "x": pl.Series([1, 20, 2, None, 4, 50, 3, None, 9, 30], dtype=dtype),
            "g": list("ababacadab"),
        }
    )
    expected = pl.concat(part.select(build(call)) for part in frame.sort("g").partition_by("g"))
    grouped = frame.lazy().group_by("g")
    lists = grouped.agg(build(call)).sort("g").drop("g")
    assert_frame_equal(lists.explode(pl.all()).collect(engine=engine), expected)
    empty = frame.clear().lazy().group_by("g").agg(build(call)).drop("g").collect(engine=engine)
    assert empty.schema == lists.collect_schema()
    if expected.columns == ["x"]:
        inside = grouped.agg("x").sort("g").select(pl.col("x").list.eval(build(call, pl.element())))
        assert_frame_equal(inside.explode("x").collect(engine=engine), expected)


@pytest.mark.parametrize("call", ALL)
def test_series_have_the_same_methods(call):
    series = pl.Series("x", [Decimal("0.5"), None, Decimal("0.75"), Decimal("0.25")])
    if "onehot" in call:
        call = "onehot([0.5, 0.75, 0.25])"
    found = build(call, series)
    found = found if isinstance(found, pl.DataFrame) else found.to_frame()
    assert_frame_equal(found, series.to_frame().select(build(call)))


@pytest.mark.parametrize("call", ALL)
def test_an_output_holds_no_python_except_one_aggregate_for_a_search(call):
    frame = pl.LazyFrame({"x": FRACTIONS})
    searches = call in ("boxcox(strict=False)", "yeojohnson()", "bin(3, method='kmeans')")
    sorts = any(word in call for word in ("robust", "quantile", "winsorize", "median"))
    inline = frame.select(build(call))
    # Polars shares nothing between the outputs of an inline expression.
    outputs = len(inline.collect_schema())
    assert inline.explain().count("python") == (outputs if searches or sorts else 0)
    assert "python" not in ps.fit(frame, build(call)).transform(frame).explain()


@pytest.mark.parametrize("call", [*ALL, "log1p().scale.zscore().scale.quantile()"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64])
def test_a_scaled_value_can_be_aggregated(call, dtype):
    frame = pl.DataFrame(
        {"x": pl.Series([1, 20, 2, None, 4, 50], dtype=dtype), "g": list("ababab")}
    )
    by_group = ps.fit(frame, build(call).over("g")).exprs()
    for exprs in ([build(call)], by_group):
        expected = frame.select("g", *(expr.over("g") for expr in exprs))
        peaks = [expr.max() for expr in exprs]
        found = frame.lazy().group_by("g").agg(peaks).sort("g").collect(engine="streaming")
        assert_frame_equal(found, expected.group_by("g").max().sort("g"))
        found = frame.lazy().select(peak.over("g") for peak in peaks).collect(engine="streaming")
        assert_frame_equal(found, expected.select(pl.exclude("g").max().over("g")))


@pytest.mark.parametrize("call", ALL)
def test_a_filter_on_a_scan_and_a_projection_of_no_columns(call, tmp_path):
    frame, expr = pl.DataFrame({"x": FRACTIONS, "g": list("ababa")}), build(call).over("g")
    frame.write_parquet(tmp_path / "rows.parquet")
    scan, fitted = pl.scan_parquet(tmp_path / "rows.parquet"), ps.fit(frame, expr)
    last = fitted.exprs()[-1]
    expected = frame.with_columns(y=last).filter(pl.col("y") == pl.col("y").first()).drop("y")
    assert_frame_equal(scan.filter(last == frame.select(last)[0, 0]).collect(), expected)
    for rows in (scan.with_columns(expr), fitted.transform(scan), ps.fit_transform(scan, expr)):
        assert rows.with_row_index().select("index").collect().height == 5


@pytest.mark.parametrize("call", ALL)
@pytest.mark.parametrize("dtype", [pl.String, pl.Null, pl.Date, pl.Boolean])
def test_a_column_with_no_value_may_have_any_dtype(call, dtype):
    fitted = ps.fit(pl.DataFrame({"x": FRACTIONS}), build(call), remainder="drop")
    expected = fitted.transform(pl.DataFrame({"x": [None] * 2}, {"x": pl.Float64}))
    blank = pl.DataFrame({"x": [None] * 2}, {"x": dtype})
    assert_frame_equal(fitted.transform(blank), expected)
    assert_frame_equal(fitted.transform(blank.lazy()).collect(), expected)


@pytest.mark.parametrize("call", [*ANY_UNIT, "boxcox(strict=False)"])
@pytest.mark.parametrize("by_group", [False, True])
def test_units_change_nothing_on_new_data(call, by_group):
    metres = pl.DataFrame({"x": [4.0, 4, 4, 4, 4, 4, 17.5, 3, 0, 0], "g": list("aaaaaaabcc")})
    new = pl.DataFrame({"x": [5.0, 19, 2.5, 7, 1.5], "g": list("aabbc")})
    expr = build(call).over("g") if by_group else build(call)
    found = []
    for in_unit in (pl.col("x"), pl.col("x") * 1000):
        fitted = ps.fit(metres.with_columns(in_unit), expr, unseen="null", remainder="drop")
        found.append(fitted.transform(new.with_columns(in_unit)))
    assert_frame_equal(*found, rel_tol=1e-6)
