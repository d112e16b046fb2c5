import json
import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import accumulate

import numpy as np
import polars as pl
import pytest
from exact import columns, is_noise, slack, usable
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.preprocessing import SplineTransformer, StandardScaler
from ways import INF, NAN, WAYS, build, close

import polars_scale as ps

x = pl.col("x")
ways = st.sampled_from(list(WAYS.values()))
CALLS = [
    "zscore({})",
    "center({})",
    "robust({})",
    "winsorize(quantiles=(0.1, 0.7), {})",
    "impute('mean', {})",
    "impute('median', {})",
    "quantile(output='normal', {})",
    "bin(4, method='quantile', {})",
    "spline(3, degree=1, method='quantile', {})",
]
calls = pytest.mark.parametrize("call", CALLS)
both_kinds = pytest.mark.parametrize("call", ["zscore({})", "robust({})"])


def weighted(call):
    return build(call.format("weights='w'"))


def output(way, call, values, weights):
    result = way(pl.DataFrame({"x": values, "w": weights}), weighted(call))
    return result.drop("w").to_series(-1).to_list()


def learned(data, call, **options):
    return ps.fit(data, weighted(call), **options).stats


def exact_moments(values, weights, ddof):
    total = sum(weights)
    rows = total**2 / sum(w * w for w in weights)
    mean = sum(w * v for v, w in zip(values, weights, strict=True)) / total
    squares = sum(w * (v - mean) ** 2 for v, w in zip(values, weights, strict=True))
    return mean, math.sqrt(squares / (total * (1 - ddof / rows))) if rows > ddof else 0


def exact_quantiles(values, weights, levels):
    pairs = sorted(zip(map(Fraction, values), map(Fraction, weights), strict=True))
    ends = list(accumulate(w for _, w in pairs))
    width = sum(w * w for _, w in pairs) / ends[-1]
    starts = [Fraction(level) * (ends[-1] - width) for level in levels]
    return [
        sum(
            value * (min(end, start + width) - max(end - w, start))
            for (value, w), end in zip(pairs, ends, strict=True)
            if start < end < start + width + w
        )
        / width
        for start in starts
    ]


@st.composite
def weighted_columns(draw):
    """A column, its weights, and the values and weights that count, as fractions."""
    series = draw(columns())
    each = st.integers(0, 4).map(float) | st.floats(1e-3, 1e3)
    weights = draw(st.lists(each, min_size=len(series), max_size=len(series)))
    # The ways by group make another group of the last rows, which must have weight too.
    weights[-2:] = [weight or 1.0 for weight in weights[-2:]]
    kept = [i for i, w in enumerate(weights) if w and usable(series[i : i + 1])]
    values = usable(series[kept]) if kept else []
    assume(len(set(values)) > 1 and not is_noise(values, series.dtype))
    return series, weights, kept, values, [Fraction(weights[i]) for i in kept]


@given(weighted_columns(), ways, st.integers(0, 2))
def test_zscore_is_that_of_exact_fractions(case, way, ddof):
    series, weights, kept, values, shares = case
    mean, std = exact_moments(values, shares, ddof)
    assume(std and slack(series, max(values) - min(values)) < 1e-3)
    found = output(way, f"zscore(ddof={ddof}, {{}})", series, weights)
    error = slack(series, std)
    assert [found[i] for i in kept] == close([(v - mean) / std for v in values], error, error)


@given(weighted_columns(), ways)
def test_robust_is_that_of_exact_fractions(case, way):
    series, weights, kept, values, shares = case
    lower, median, upper = exact_quantiles(values, shares, [0.25, 0.5, 0.75])
    spread = upper - lower or max(values) - min(values)
    assume(slack(series, spread) < 1e-3)
    found = output(way, "robust({})", series, weights)
    error = slack(series, spread) + 1e-13 * (max(values) - min(values)) / spread
    assert [found[i] for i in kept] == close([(v - median) / spread for v in values], error, error)


@given(
    st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 3)), min_size=2, max_size=12),
    st.sampled_from([pl.Int8, pl.Int64, pl.Float64]),
    st.sampled_from([1, 0.1]),
    st.integers(2, 6),
    ways,
)
def test_a_value_on_an_edge_starts_the_next_bin(pairs, dtype, unit, bins, way):
    values, weights = zip(*pairs, strict=True)
    edges = exact_quantiles(values, weights, [Fraction(i, bins) for i in range(1, bins)])
    expected = [sum(v >= edge for edge in edges) * (v > min(values)) for v in values]
    call = f"bin({bins}, method='quantile', {{}})"
    assert output(way, call, pl.Series(values, dtype=dtype), np.multiply(weights, unit)) == expected


def test_an_average_that_is_one_of_the_values_comes_out_as_it(way):
    values, weights = [-0.7, 0.0, 0.7], [0.7, 0.1, 0.7]
    assert output(way, "bin(2, method='quantile', {})", values, weights) == [0, 1, 1]
    assert output(way, "robust({})", values, weights)[1] == 0


def test_moments_match_numpy_and_scikit_learn(way):
    random = np.random.default_rng(0)
    values, weights = random.lognormal(size=(2, 50))
    scaler = StandardScaler().fit(values[:, None], sample_weight=weights)
    expected = scaler.transform(values[:, None])[:, 0]
    assert output(way, "zscore(ddof=0, {})", values, weights) == close(expected, abs=1e-13)
    expected = (values - scaler.mean_) / np.sqrt(np.cov(values, aweights=weights))
    assert output(way, "zscore({})", values, weights) == close(expected, abs=1e-13)


@calls
@given(columns(), ways, st.sampled_from([1, 0.1, 49.0, 1.7e308, 5e-324]))
def test_equal_weights_give_the_unweighted_result(call, series, way, weight):
    spread = max(usable(series)) - min(usable(series))
    expected = way(series.to_frame(), build(call.format(""))).to_series(-1)
    error = slack(series, spread or math.inf) * (spread + 1 if "center" in call else 10)
    error = 0 if "bin" in call else float(error)
    assert output(way, call, series, [weight] * len(series)) == close(expected, error, error)


@calls
def test_only_proportions_matter(call):
    values, weights = [1.0, None, 4.0, 4.0, 9.0, 20.0], np.array([3, 1, 1, 2, 5, 1])
    expected = close(output(WAYS["fitted"], call, values, weights), abs=1e-14)
    for way in ("eager", "fitted-over", "parts"):
        for unit in (3e307, 5e-324):
            assert output(WAYS[way], call, values, weights * unit) == expected


@calls
def test_weight_0_leaves_a_row_out(way, call):
    values, weights = [5.0, None, 5.0, 5.0, 5.0, 5.0, 8.0], [1, 1, 2, 1, 1, 1, 1]
    expected = output(way, call, values, weights)
    found = output(way, call, [-1e300, *values, 1e300], [0, *weights, 0])
    assert found[1:-1] == close(expected)


@calls
def test_without_any_weight_a_fit_has_learned_nothing(call):
    frame = pl.DataFrame({"x": [1.0, 2.0], "w": [0, 0]})
    for data in (frame, frame.lazy(), frame.clear(), frame.clear().lazy()):
        stats = learned(data, call)
        assert stats.filter(statistic="count")["value"].to_list() == [0]
        assert stats.filter(pl.col("statistic") != "count")["value"].is_null().all()


@both_kinds
@pytest.mark.parametrize("run", ["eager", "streaming", "fitted"])
def test_a_group_without_weight_is_not_left_in_its_units(run, call):
    frame = pl.DataFrame({"x": [1, 2, 5, 9], "w": [1, 2, 0, 0], "g": [0, 0, 1, 1]})
    with pytest.raises(pl.exceptions.InvalidOperationError, match="unseen='global'"):
        WAYS[run](frame, weighted(call).over("g"))


def test_a_group_without_weight_can_take_the_statistics_of_all_rows():
    frame = pl.DataFrame({"x": [0, 8, 5], "w": [3, 1, 0], "g": [0, 0, 1]})
    fitted = ps.fit(frame, x.scale.center(weights="w").over("g"), unseen="global")
    assert fitted.transform(frame)["x"].to_list() == [-2, 6, 3]


@pytest.mark.parametrize("light", [1e-9, 1e-30])
def test_one_dominant_row_leaves_the_deviation_exact(way, light):
    # Whatever their weights, two values have a sample deviation of their distance over root 2.
    found = output(way, "zscore({})", [5.0, 7.0], [1.0, light])
    assert found[1] - found[0] == pytest.approx(math.sqrt(2), rel=1e-13)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_values_of_any_size_have_a_deviation(way, unit):
    found = output(way, "zscore(ddof=0, {})", [0.0, 5 * unit], [4, 1])
    assert found == close([-0.5, 2])


def test_outliers_cost_a_quantile_no_digits(way):
    values, weights = [-1e280, 1.0, 2.0, 3.0, 4.0, 1e280, None], [1, 2, 3, 1, 2, 1, 1]
    (median,) = exact_quantiles(values[:-1], weights[:-1], [0.5])
    assert output(way, "impute('median', {})", values, weights)[-1] == pytest.approx(median, 1e-14)


def test_knots_run_from_the_least_value_to_the_greatest():
    values, weights = [0, 10, 20, 50], [1, 5, 5, 1]
    frame = pl.DataFrame({"x": values, "w": weights})
    knots = [0, *map(float, exact_quantiles(values, weights, [Fraction(1, 3), Fraction(2, 3)])), 50]
    assert learned(frame, "quantile({})").filter(statistic="knots")["value"].to_list() == close(
        knots
    )
    fitted = ps.fit(frame, weighted("quantile({})"))
    assert fitted.inverse(fitted.transform(frame))["x"].to_list() == values
    found = ps.fit_transform(frame, weighted("spline(4, method='quantile', {})")).drop("x", "w")
    expected = SplineTransformer(knots=np.c_[knots]).fit_transform(np.c_[values])
    np.testing.assert_allclose(found, expected, atol=1e-13)


@both_kinds
@pytest.mark.parametrize("bad", [-1.0, None, NAN, INF])
def test_a_bad_weight_is_an_error_that_names_its_column(way, call, bad):
    with pytest.raises(pl.exceptions.InvalidOperationError, match="column 'w' has weights that"):
        output(way, call, [1.0, None, 3.0], [1.0, bad, 1.0])


@both_kinds
def test_weights_may_be_expressions_and_are_left_out_of_selectors(way, call):
    frame = pl.DataFrame({"x": [1, 2, 6, 9], "w": [True, True, True, False]})
    expected = close(output(way, call, frame["x"], [1, 1, 1, 0]))
    assert output(way, call, frame["x"], frame["w"]) == expected
    name = call.partition("(")[0]
    assert way(frame, getattr(x.scale, name)(weights=(x < 9) * 2))["x"].to_list() == expected
    found = way(frame.cast(pl.Int8), getattr(pl.col("^[xw]$").scale, name)(weights="w"))
    assert found.to_dict(as_series=False) == {"x": expected, "w": [1, 1, 1, 0]}


def survey(rows=12_000):
    random = np.random.default_rng(1)
    values = random.lognormal(size=rows)
    return pl.DataFrame(
        {
            "x": np.where(random.random(rows) < 0.05, NAN, values),
            "w": random.integers(0, 4, rows) * random.choice([1, 7], rows),
            "g": random.integers(0, 3, rows),
        }
    )


@pytest.mark.parametrize(
    "change",
    [
        x,
        x.round(1),
        (x.fill_nan(None) * 1e4).cast(pl.Int64) + 2**60,
        pl.when(pl.int_range(pl.len()) == 1).then(50_000).otherwise("w").alias("w"),
    ],
    ids=["distinct", "tied", "integers", "one-heavy-row"],
)
@pytest.mark.usefixtures("small_memory")
def test_quantiles_of_a_file_are_exact(change, counted):
    frame = survey().with_columns(change)
    kept = frame.filter(x.cast(pl.Float64).is_finite(), pl.col("w") > 0)
    lower, median, upper = exact_quantiles(kept["x"], kept["w"], [0.25, 0.5, 0.75])
    source, reads = counted(frame)
    found = ps.fit(source, weighted("robust({})")).transform(kept.head(20))["x"]
    expected = [(Fraction(v) - median) / (upper - lower) for v in kept["x"].head(20)]
    assert found.to_list() == close(expected, abs=1e-12)
    assert 2 <= len(reads) <= 5


@calls
@pytest.mark.parametrize("keys", [[], ["g"]])
@pytest.mark.usefixtures("small_memory")
def test_parts_on_an_executor_save_the_fit_of_the_whole(call, keys, tmp_path):
    frame = survey()
    expr = weighted(call).over(keys) if keys else weighted(call)
    with ThreadPoolExecutor(2) as executor:
        parts = [part.lazy() for part in frame.sort("w").iter_slices(5_000)]
        ps.fit(parts, expr, executor=executor).save(tmp_path / "fit.json")
    found = ps.load(tmp_path / "fit.json").transform(frame.drop("w"))
    np.testing.assert_allclose(found, frame.with_columns(expr).drop("w"), atol=1e-10)


def test_long_columns_with_their_own_gaps_are_learned_together():
    frame = survey(140_000).with_columns(y=x.fill_nan(1.0), z=x.reverse())
    found = ps.fit_transform(frame, pl.col("x", "y", "z").scale.zscore(ddof=0, weights="w"))
    expected = StandardScaler().fit_transform(frame["x", "y", "z"], sample_weight=frame["w"])
    np.testing.assert_allclose(found["x", "y", "z"], expected, atol=1e-11)


def test_an_update_weighs_old_rows_against_new_ones(tmp_path):
    old = pl.DataFrame({"x": [1, 2, 6], "w": [1, 2, 1], "g": ["a", "a", "b"]})
    new = pl.DataFrame({"x": [4, 9, 3], "w": [30, 5, 8], "g": ["a", "c", "c"]})
    both = pl.concat([old, new])
    ps.fit(old, weighted("zscore({})").over("g")).save(tmp_path / "fit.json")
    fitted = ps.load(tmp_path / "fit.json").updated(new)
    a_mean, a_std = exact_moments([1, 2, 4], [1, 2, 30], 1)
    _, overall = exact_moments(both["x"], both["w"], 1)
    found = fitted.transform(pl.DataFrame({"x": [0, 0], "g": ["a", "b"]}))["x"]
    assert found.to_list() == close([-a_mean / a_std, -6 / overall])


@pytest.mark.usefixtures("small_memory")
def test_weights_that_change_between_reads_are_refused():
    frame, random = survey(), np.random.default_rng(2)
    redrawn = pl.col("w").map_batches(
        lambda w: pl.Series(random.random(len(w))), pl.Float64, is_elementwise=True
    )
    with pytest.raises(ValueError, match="different rows on two reads"):
        learned(frame.lazy().with_columns(redrawn), "robust({})")


def test_saved_sums_that_no_weights_have_are_refused(tmp_path):
    path = tmp_path / "fit.json"
    ps.fit(survey(20), weighted("zscore({})")).save(path)
    document = json.loads(path.read_text())
    document["steps"][0]["statistics"]["squares"] = -1
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="not the sums of any weights"):
        ps.load(path)
