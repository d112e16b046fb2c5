"""Scaling each row by its own window, against exact arithmetic."""

import math
import random
from datetime import date, datetime, timedelta
from fractions import Fraction

import polars as pl
import polars.selectors as cs
import pytest
from exact import columns, quantile, slack
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal, assert_series_equal
from ways import INF, NAN

import polars_scale as ps

x = pl.col("x")
PLAIN = {"zscore": "zscore", "minmax": "minmax", "robust": "robust", "rank": "quantile"}
ON_A_CONSTANT = {"zscore": 0.0, "minmax": 0.5, "robust": 0.0, "rank": 0.5}
kinds = pytest.mark.parametrize("kind", PLAIN)
sides = pytest.mark.parametrize("closed", ["right", "left"])
engines = pytest.mark.parametrize("engine", ["in-memory", "streaming"])

CALLS = {
    **{f"{kind} rows": (f"rolling_{kind}", (4,), {"min_samples": 2}) for kind in PLAIN},
    **{f"{kind} time": (f"rolling_{kind}", ("9i",), {"by": "t"}) for kind in PLAIN},
    **{f"{kind} so far": (f"rolling_{kind}", (), {"closed": "left"}) for kind in PLAIN},
    "ewm": ("ewm_zscore", (3,), {}),
}


@pytest.fixture(params=CALLS)
def scaled(request):
    name, args, options = CALLS[request.param]
    return lambda values: getattr(values.scale, name)(*args, **options)


@pytest.fixture(scope="module")
def panel():
    draw = random.Random(0)
    values = [
        draw.choice([None, NAN, INF, *(draw.gauss(5, 2) for _ in range(20))]) for _ in "." * 60
    ]
    return pl.DataFrame(
        {
            "g": [draw.randrange(3) for _ in values],
            "t": range(60),
            "x": values,
            "n": [2**60 + draw.randrange(50) for _ in values],
        }
    )


def rolling(kind, values, *args, **options):
    return getattr(values.scale, f"rolling_{kind}")(*args, **options)


def is_usable(value):
    return value is not None and math.isfinite(value)


def centre_and_spread(kind, window):
    low, high = min(window), max(window)
    if kind == "minmax":
        return low, high - low
    if kind == "robust":
        return quantile(window, 0.5), quantile(window, 0.75) - quantile(window, 0.25) or high - low
    mean = sum(window) / len(window)
    return mean, math.sqrt(sum((v - mean) ** 2 for v in window) / max(len(window) - 1, 1))


def expected(kind, series, value, window, closed):
    """Return the plain scaler's result on a window of exact values, with a tolerance."""
    if math.isnan(value):
        return value, 0
    if math.isinf(value):
        return float(value > 0) if kind == "rank" else value, 0
    value = Fraction(value)
    if kind == "rank":
        own = closed == "right"
        below = sum((v < value) + (v == value) / 2 for v in window) - own / 2
        return below / (len(window) - own) if len(window) > own else 0.5, 1e-7
    centre, spread = centre_and_spread(kind, window)
    if not spread:
        result = float(value - centre) + ON_A_CONSTANT[kind]
        return result, abs(result) * 1e-6 * (value != centre)
    result = float((value - centre) / spread)
    # Only the window's own values may cost digits, not a large one that has left it.
    own = pl.Series(map(float, window), dtype=series.dtype) if series.dtype.is_float() else series
    return result, slack(own, spread) * (1 + abs(result))


def assert_exact(kind, series, found, windows, min_samples, closed):
    for value, result, rows in zip(series, found, windows, strict=True):
        window = [Fraction(series[i]) for i in rows if is_usable(series[i])]
        if len(window) < min_samples or value is None:
            assert result is None
        elif not is_noise(series.dtype, window):
            want, tolerance = expected(kind, series, value, window, closed)
            assert result == pytest.approx(want, abs=tolerance, rel=0, nan_ok=True)


def is_noise(dtype, window):
    """Tell whether values are so close that the rule for rounding decides, not the formula."""
    epsilon = {pl.Float32: 2**-23, pl.Float64: 2**-52}.get(dtype.base_type(), 0)
    spreads = max(window) - min(window), quantile(window, 0.75) - quantile(window, 0.25)
    return any(0 < spread <= 8 * epsilon * max(map(abs, window)) for spread in spreads)


@kinds
@sides
@given(series=columns(), window=st.none() | st.integers(1, 8), least=st.integers(1, 3))
def test_each_row_is_scaled_by_its_window_of_rows(kind, closed, series, window, least):
    least = min(least, window or least)
    found = rolling(kind, series, window, min_samples=least, closed=closed)
    ends = [i + (closed == "right") for i in range(len(series))]
    windows = [range(max(end - (window or end), 0), end) for end in ends]
    assert found.dtype == (pl.Float32 if series.dtype == pl.Float32 else pl.Float64)
    assert_exact(kind, series, found, windows, least, closed)


@kinds
@sides
@given(series=columns(), days=st.none() | st.integers(1, 6), data=st.data())
def test_each_row_is_scaled_by_its_window_of_time(kind, closed, series, days, data):
    """The times are unsorted, and some are tied or null."""
    size, least = len(series), data.draw(st.integers(1, 3))
    times = data.draw(st.lists(st.sampled_from([*range(12), None]), min_size=size, max_size=size))
    by = pl.Series(times, dtype=pl.Int32).cast(pl.Date)
    found = rolling(kind, series, days and f"{days}d", by=by, min_samples=least, closed=closed)
    ages = [range(closed == "left", (days or 99) + (closed == "left"))] * size
    windows = [
        [i for i, then in enumerate(times) if None not in (now, then) and now - then in reach]
        for now, reach in zip(times, ages, strict=True)
    ]
    assert_exact(kind, series, found, windows, least, closed)


@given(series=columns(), half_life=st.sampled_from([0.5, 1, 7.5, 1000]), least=st.integers(1, 3))
def test_ewm_zscore_weighs_rows_by_their_age(series, half_life, least):
    decay = Fraction(0.5 ** (1 / half_life))
    found = series.scale.ewm_zscore(half_life, min_samples=least)
    for now, (value, result) in enumerate(zip(series, found, strict=True)):
        seen = [
            (decay ** (now - i), Fraction(v))
            for i, v in enumerate(series[: now + 1])
            if is_usable(v)
        ]
        if len(seen) < least or not is_usable(value):
            assert repr(result) == repr(None if len(seen) < least else value)
            continue
        total = sum(w for w, _ in seen)
        mean = sum(w * v for w, v in seen) / total
        squares = sum(w * (v - mean) ** 2 for w, v in seen)
        std = squares and math.sqrt(squares / (total - sum(w * w for w, _ in seen) / total))
        if not std:
            assert result == 0
        elif series.dtype.is_integer() or std > 1e-6 * abs(value):
            tolerance = 1e-5 if series.dtype == pl.Float32 else 1e-10
            assert result == pytest.approx(float(Fraction(value) - mean) / std, abs=tolerance)


def test_ewm_zscore_matches_polars_own_expression(panel):
    frame = panel.filter(x.is_finite() | x.is_null())
    by_hand = (x - x.ewm_mean(half_life=4)) / x.ewm_std(half_life=4)
    assert_frame_equal(frame.select(x.scale.ewm_zscore(4)), frame.select(by_hand), rel_tol=1e-10)


@kinds
def test_the_last_row_of_a_window_gets_what_the_plain_scaler_gives_it(kind, panel):
    series = panel["x"]
    plain = [getattr(series[i - 7 : i].scale, PLAIN[kind])()[-1] for i in range(7, 61)]
    found = rolling(kind, series, 7, min_samples=1)[6:]
    assert_series_equal(found, pl.Series("x", plain), rel_tol=1e-12, abs_tol=1e-12)


@pytest.mark.parametrize(
    ("name", "later"), [("x", -3e99), ("x", 5.0), ("x", None), ("x", NAN), ("n", -(2**63))]
)
def test_a_later_row_never_changes_an_earlier_result(scaled, panel, name, later):
    expr = scaled(pl.col(name))
    whole = panel.select(expr)
    for start in (1, 23, 59):
        changed = pl.when(pl.col("t") < start).then(name).otherwise(later)
        for frame in (panel.with_columns(changed), panel.head(start)):
            assert_frame_equal(frame.select(expr).head(start), whole.head(start), check_exact=True)


@kinds
@sides
@pytest.mark.parametrize("options", [{"window": 7}, {"window": "7i", "by": "t"}], ids=str)
@pytest.mark.parametrize(
    ("spike", "level"), [(3.3e120, 0.1), (-1e17, 1e9 + 0.7), (1e30, 0.0), (-(2**63), 2**62 + 1)]
)
def test_a_window_forgets_a_spike(kind, closed, options, spike, level):
    tail = [level] * 30 + [level + step for step in (1, 3, 2)]
    frame = pl.DataFrame({"x": [level + 1, spike, spike // 3, *tail]}).with_row_index("t")
    expr = rolling(kind, x, **options, closed=closed)
    found = frame.select(expr)["x"]
    assert set(found[10:-3]) == {ON_A_CONSTANT[kind]}
    assert_series_equal(found[-3:], frame[3:].select(expr)["x"][-3:])


@sides
@pytest.mark.parametrize("size", [1e7, 1e17, 1e30, 1e140])
@pytest.mark.parametrize("by", [None, "t"])
def test_the_mean_keeps_no_trace_of_spikes_in_any_group(closed, size, by):
    draw = random.Random(3)
    calm = [draw.gauss(0, 1) for _ in range(40)]
    spiked = pl.Series([*(draw.gauss(0, size) for _ in range(3)), None, NAN, *calm[5:]])
    frame = pl.DataFrame({"x": [*calm, *spiked], "g": [0] * 40 + [1] * 40}).with_row_index("t")
    expr = x.scale.rolling_zscore("5i" if by else 5, by=by, min_samples=2, closed=closed)
    found = frame.select(expr.over("g"))["x"]
    ends = [i + (closed == "right") for i in range(40)]
    windows = [range(max(end - 5, 0), end) for end in ends]
    assert_exact("zscore", frame["x"][:40], found[:40], windows, 2, closed)
    assert_exact("zscore", spiked, found[40:], windows, 2, closed)


@kinds
@sides
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_rounding_noise_is_a_constant(kind, closed, dtype):
    ulp = 2.0**-19 if dtype == pl.Float32 else 2.0**-48
    series = pl.Series([20 + ulp * step for step in (0, 4, 0, 4, 1, 0, 4, 3, 0)], dtype=dtype)
    assert set(rolling(kind, series, 3, closed=closed)[3:]) == {ON_A_CONSTANT[kind]}
    assert set(series.scale.ewm_zscore(50)[2:]) == {0}


@kinds
def test_a_constant_whose_sum_overflows(kind):
    assert rolling(kind, pl.Series([1.7e308] * 5), 3)[2:].to_list() == [ON_A_CONSTANT[kind]] * 3


def test_a_small_spread_of_float32_is_real():
    series = pl.Series([1e7, 1e7 + 6, 1e7 + 3, 1e7], dtype=pl.Float32)
    assert series.scale.rolling_zscore(3).to_list() == [None, None, 0, -1]


@pytest.mark.parametrize("level", [0.1, 1e9 + 0.7, 0.0, 2**62 + 1])
def test_ewm_zscore_fades_to_zero_on_a_constant(level):
    found = pl.Series([level + 1, level + 10**12, *[level] * 2000]).scale.ewm_zscore(5)
    assert found[700:].abs().max() < 1e-15


@pytest.mark.parametrize("size", [1e-200, 1e200])
@pytest.mark.parametrize("call", [("rolling_zscore", 3), ("ewm_zscore", 3)], ids=str)
def test_squares_that_overflow_are_an_error(size, call):
    series = pl.Series("x", [1.0, 2.0, 3.0]) * size
    with pytest.raises(ps.DataError, match=r"^column 'x' has a window .* squares overflow"):
        getattr(series.scale, call[0])(call[1])
    assert series.scale.rolling_minmax(3)[2] == 1


def test_min_samples_is_a_whole_window_of_rows_or_else_two():
    series = pl.Series([1.0, 2, 3, NAN, 5, 6, 7])
    assert series.scale.rolling_minmax(3).to_list() == [None, None, 1, None, None, None, 1]
    assert series.scale.rolling_minmax()[:3].to_list() == [None, 1, 1]


@engines
@pytest.mark.parametrize("name", ["x", "n"])
def test_groups_in_any_order(scaled, panel, engine, name):
    expr, shuffled = scaled(pl.col(name)), panel.sample(fraction=1, shuffle=True, seed=1).lazy()
    each = pl.concat(part.with_columns(expr) for part in panel.partition_by("g")).sort("t")
    ordered = shuffled.with_columns(expr.over("g", order_by="t")).sort("t")
    assert_frame_equal(ordered.collect(engine=engine), each)
    assert_frame_equal(panel.lazy().with_columns(expr.over("g")).collect(engine=engine), each)
    summary = panel.lazy().group_by("g").agg(expr.min(), last=expr.last()).sort("g")
    wanted = each.group_by("g").agg(pl.col(name).min(), last=pl.col(name).last()).sort("g")
    assert_frame_equal(summary.collect(engine=engine), wanted)


@engines
def test_windows_span_batches_and_come_before_filters(scaled, panel, engine):
    parts = pl.concat([panel[i : i + 7].lazy() for i in range(0, 60, 7)])
    found = parts.with_columns(scaled(x)).filter(pl.col("t") > 30).collect(engine=engine)
    assert_frame_equal(found, panel.with_columns(scaled(x))[31:])


@engines
def test_chains(scaled, panel, engine):
    chain = scaled(scaled(x.scale.impute(0).scale.symlog())).scale.robust().over("g")
    steps = panel.with_columns(x.scale.impute(0).scale.symlog())
    for step in (scaled(x), scaled(x), x.scale.robust()):
        steps = steps.with_columns(step.over("g"))
    assert_frame_equal(panel.lazy().with_columns(chain).collect(engine=engine), steps)


@pytest.mark.parametrize("options", [{}, {"order_by": "t"}], ids=str)
def test_a_selector_leaves_out_the_keys_and_times(panel, options):
    def scale(values):
        return values.scale.rolling_zscore("9i", by="t").over("g", **options)

    assert_frame_equal(
        panel.select(scale(cs.numeric())), panel.select(scale(x), scale(pl.col("n")))
    )


def test_a_selector_leaves_out_the_order(panel):
    expr = cs.numeric().scale.rolling_zscore(3).over("g", order_by="t")
    assert panel.select(expr).columns == ["x", "n"]


@pytest.mark.parametrize("values", [[], [None, None], [NAN, NAN]], ids=str)
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int64, pl.Null])
def test_no_usable_value(scaled, values, dtype):
    frame = pl.Series("x", values, pl.Float64).cast(dtype, strict=False).to_frame()
    frame = frame.with_row_index("t")
    for expr in (scaled(x), scaled(x).over(pl.col("t") // 5)):
        assert_series_equal(
            frame.select(expr)["x"], pl.Series("x", [None] * len(values), pl.Float64)
        )


@pytest.mark.parametrize(
    "dtype",
    [pl.UInt8, pl.Int128, pl.Decimal(9, 2), pl.Date, pl.Datetime("ns", "UTC"), pl.Duration("ms")],
    ids=str,
)
def test_dtypes(scaled, dtype):
    frame = pl.DataFrame({"x": [3, 200, None, 7, 7, 90], "t": range(6)})
    assert_frame_equal(frame.select(scaled(x.cast(dtype))), frame.select(scaled(x.cast(float))))


@pytest.mark.parametrize("window", ["2d", "48h", timedelta(days=2)], ids=str)
@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns", "Asia/Tokyo")])
def test_durations(window, dtype):
    days = pl.Series([date(2024, 1, day) for day in (1, 2, 3, 9)]).cast(dtype)
    assert pl.Series([1, 5, 3, 4]).scale.rolling_minmax(window, by=days).to_list() == [
        None,
        1,
        0,
        None,
    ]


def test_a_series_takes_its_times_as_a_series():
    with pytest.raises(TypeError, match="`by` must be a Series"):
        pl.Series([1, 2]).scale.rolling_rank("2d", by="t")


def test_all_rows_so_far_may_span_centuries():
    times = pl.Series([datetime(2250, 1, 1), datetime(1700, 1, 1)], dtype=pl.Datetime("ns"))
    assert pl.Series([1, 5]).scale.rolling_minmax(by=times).to_list() == [0, None]


@kinds
def test_a_huge_window_takes_no_room(kind, panel):
    found = rolling(kind, panel["x"], 4_000_000_000, min_samples=2)
    assert_series_equal(found, rolling(kind, panel["x"], 60, min_samples=2))


def test_a_fit_refuses_and_says_why(scaled, panel):
    for expr in (scaled(x), scaled(x).scale.minmax().over("g")):
        with pytest.raises(TypeError, match=r"cannot freeze (rolling|ewm)_.*with_columns"):
            ps.fit(panel, expr)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "`window` must be an integer from 1"),
        ({"window": 2.5}, "`window` must be an integer"),
        ({"window": "30d"}, "needs `by`"),
        ({"window": 30, "by": "t"}, "'30d' or '30i'.*order_by"),
        *[
            ({"window": w, "by": "t"}, "positive duration")
            for w in ("0d", "-1d", "30 days", "1d1i")
        ],
        ({"window": timedelta(hours=-1), "by": "t"}, "positive duration"),
        ({"window": 3, "min_samples": 4}, "`min_samples` must be an integer from 1 to 3"),
        ({"min_samples": 0}, "`min_samples`"),
        ({"closed": "both"}, "`closed` must be one of"),
    ],
    ids=str,
)
def test_bad_arguments_are_refused_at_the_call(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        x.scale.rolling_zscore(**options)


@pytest.mark.parametrize("half_life", [0, -1, INF, "3d"])
def test_a_bad_half_life_is_refused_at_the_call(half_life):
    with pytest.raises((TypeError, ValueError), match="`half_life`"):
        x.scale.ewm_zscore(half_life)


@pytest.mark.parametrize(
    ("window", "dtype", "message"),
    [("3d", pl.String, "to_datetime"), ("3d", pl.Int64, "'30i'"), ("3i", pl.Date, "'30d'")],
)
def test_by_must_suit_the_window(panel, window, dtype, message):
    frame = panel.with_columns(pl.col("t").cast(dtype))
    with pytest.raises(TypeError, match=f"column 't' is {dtype}.*{message}"):
        frame.select(x.scale.rolling_rank(window, by="t"))
