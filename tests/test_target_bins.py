import datetime as dt
import json
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor
from ways import INF, NAN, WAYS

import polars_scale as ps

x = pl.col("x")
ways = st.sampled_from(list(WAYS.values()))


def binned(way, values, targets, count, w=None, **options):
    frame = pl.DataFrame({"x": values, "y": targets} | ({} if w is None else {"w": w}))
    weights = None if w is None else "w"
    return way(frame, x.scale.bin(count, target="y", weights=weights, **options))["x"]


def squared_error(targets, bins, weights=None):
    weights = np.ones(len(targets)) if weights is None else weights
    bins = np.unique(bins, return_inverse=True)[1]
    means = np.bincount(bins, weights * targets) / np.bincount(bins, weights)
    return weights @ (targets - means[bins]) ** 2


def follows_the_rules(targets, bins, weights, monotone, min_share):
    sizes = np.bincount(bins, weights).astype(int).tolist()
    sums = np.bincount(bins, weights * targets).astype(int).tolist()
    steps = [b - a for a, b in pairwise(map(Fraction, sums, sizes, strict=True))]
    is_monotone = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    return min(sizes) >= Fraction(str(min_share)) * sum(sizes) and (is_monotone or not monotone)


@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 4), st.integers(1, 3)), max_size=12),
    st.integers(2, 4),
    st.booleans(),
    st.sampled_from([0, 0.1, 0.25, 0.5]),
    ways,
)
def test_no_allowed_split_is_better(rows, count, monotone, min_share, way):
    values, targets, weights = np.array([*rows, (0, 0, 1), (1, 3, 1)]).T
    rules = weights, monotone, min_share
    splits = (
        np.searchsorted(edges, values, "right")
        for size in range(count)
        for edges in combinations(np.unique(values)[1:], size)
    )
    least = min(
        squared_error(targets, bins, weights)
        for bins in splits
        if follows_the_rules(targets, bins, *rules)
    )
    options = {"monotone": monotone, "min_share": min_share}
    found = binned(way, values, targets, count, weights, **options).to_numpy()
    assert follows_the_rules(targets, found, *rules)
    assert squared_error(targets, found, weights) == pytest.approx(least, abs=1e-9)


def problem(shape, rows, seed):
    random = np.random.default_rng(seed)
    # The tree works in Float32.
    values = np.exp(3 * random.normal(size=rows)).astype(np.float32).astype(float) - 1
    level, noise = values.argsort().argsort() / rows, random.normal(size=rows)
    targets = {
        "noise": noise,
        "rare": 1.0 * (noise > 2),
        "step": 1.0 * (level > 0.377),
        "wave": np.sin(9 * level) + noise,
        "outliers": np.exp(2 * noise),
        "offset": 1e9 + level + noise,
    }
    return values, targets[shape]


@pytest.mark.parametrize("shape", ["noise", "rare", "step", "wave", "outliers", "offset"])
@pytest.mark.parametrize(
    ("rows", "count", "min_share"),
    [(900, 10, 0.2), (2500, 2, 0.05), (3000, 10, 0), (20_000, 5, 0.05)],
)
def test_no_worse_than_a_tree(shape, rows, count, min_share):
    values, targets = problem(shape, rows, 3)
    tree = DecisionTreeRegressor(max_leaf_nodes=count, min_samples_leaf=min_share or 1)
    leaves = tree.fit(values[:, None], targets - targets.mean()).apply(values[:, None])
    found = binned(ps.fit_transform, values, targets, count, min_share=min_share).to_numpy()
    assert np.bincount(found).min() >= min_share * rows
    assert squared_error(targets, found) <= squared_error(targets, leaves) * 1.001


@pytest.mark.parametrize("shape", ["rare", "wave"])
@pytest.mark.parametrize("options", [{}, {"monotone": True}, {"weights": "w"}])
@pytest.mark.usefixtures("small_memory")
def test_passes_over_shuffled_parts_give_the_same_edges(shape, options):
    values, targets = problem(shape, 6000, 4)
    targets[::50] = NAN
    frame = pl.DataFrame({"x": values, "y": targets, "w": np.arange(6000) % 7 / 10})
    expr, shuffled = x.scale.bin(6, target="y", **options), frame.sample(6000, shuffle=True, seed=1)
    parts = [shuffled[:2500].lazy(), shuffled.clear(), shuffled[2500:].lazy()]
    assert ps.fit(parts, expr).stats.equals(ps.fit(frame, expr).stats)


def test_monotone_bins_of_many_rows():
    values, targets = problem("wave", 20_000, 5)
    targets -= values.argsort().argsort() / 10_000
    found = binned(ps.fit_transform, values, targets, 8, monotone=True).to_numpy()
    means = np.bincount(found, targets) / np.bincount(found)
    assert len(means) > 2
    assert (np.diff(means) < 0).all()


def test_whole_weights_count_as_repeated_rows():
    values, targets = problem("wave", 400, 6)
    weights = np.arange(400) % 3
    repeated = binned(ps.fit_transform, values.repeat(weights), targets.repeat(weights), 5)
    for factor in (1, 1e-200, 1e200):
        found = binned(ps.fit_transform, values, targets, 5, weights * factor).to_numpy()
        assert found.repeat(weights).tolist() == repeated.to_list()


def test_rows_without_a_target_get_a_bin_but_do_not_count(way):
    values, targets = [9, None, NAN, INF, 2.4, 1, 2, 3, 4], [None, 5, 5, 5, NAN, 0, 0, 1, 1]
    found = binned(way, *(pl.Series(v, dtype=pl.Float64) for v in (values, targets)), 2)
    assert found.to_list() == [1, None, None, 1, 0, 0, 0, 1, 1]


def test_spare_bins_stay_empty():
    frame = pl.DataFrame({"x": [1.0, 2, 4, 8], "y": [True, True, False, False]})
    fitted = ps.fit(frame, x.scale.bin(5, target="y"))
    assert fitted.stats.filter(statistic="edges")["value"].to_list() == pytest.approx([3])
    assert fitted.transform(pl.DataFrame({"x": [-INF, 3, 99, INF]}))["x"].to_list() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    "values",
    [
        [2**62 + i for i in range(4)],
        pl.Series([0, 1, 2**64 - 2, 2**64 - 1], dtype=pl.UInt64),
        [dt.date(2020, 1, day) for day in range(1, 5)],
        pl.Series([0.1, 0.2, 0.3, 0.4], dtype=pl.Float32),
    ],
)
@pytest.mark.parametrize("closed", ["left", "right"])
def test_dtypes(way, values, closed):
    assert binned(way, values, [1, 1, 1, 0], 3, closed=closed).to_list() == [0, 0, 0, 1]


def test_many_large_integers_split_exactly():
    steps = np.random.default_rng(7).permutation(5000) - 2500
    found = binned(ps.fit_transform, steps - 2**62, steps > 123, 4)
    assert found.to_list() == (steps > 123).tolist()


def test_a_group_whose_target_does_not_vary_has_one_bin():
    frame = pl.DataFrame({"g": [1, 1, 2, 2], "x": [1, 2, 1, 2], "y": [0, 1, 1, 1]})
    expr = x.scale.bin(2, target="y").over("g")
    for result in (frame.select(expr), ps.fit_transform(frame, expr)):
        assert result["x"].to_list() == [0, 1, 0, 0]


def test_a_column_without_values(way):
    assert binned(way, [NAN, None], [0, 1], 3).to_list() == [None, None]


@pytest.mark.parametrize(
    ("targets", "weights", "message"),
    [
        ([1, 1, None], [1, 1, 1], "column 'y' has only one value, 1,"),
        ([0, 1, 1], [0, 1, 1], "column 'y' has only one value"),
        ([NAN, None, NAN], [1, 1, 1], "column 'y' has no usable value"),
        ([0, 1, 1], [1, -1, 1], "column 'w' has weights that are negative"),
    ],
)
def test_a_bad_target_or_weight_is_named(way, targets, weights, message):
    with pytest.raises(pl.exceptions.PolarsError, match=message):
        binned(way, [1, 2, 3], targets, 2, weights)


@pytest.mark.parametrize(
    ("bins", "options", "message"),
    [
        ([1, 2], {"target": "y"}, "must be a count"),
        (101, {"target": "y"}, "from 1 to 100"),
        (2, {"target": "y", "method": "quantile"}, "a `target` or a `method`"),
        (2, {"target": "y", "min_share": 0.6}, "from 0 to 0.5"),
        (2, {"monotone": True}, "need a `target`"),
        (2, {"min_share": 0.1}, "need a `target`"),
        (2, {"weights": "w"}, "would not use `weights` with method='uniform'"),
        (2, {"weights": "w", "method": "kmeans"}, "would not use `weights`"),
        ([1], {"weights": "w"}, "would not use `weights` with given edges"),
    ],
)
def test_options_that_do_not_go_together(bins, options, message):
    with pytest.raises(ValueError, match=message):
        x.scale.bin(bins, **options)


def test_a_file_that_uses_more_bins_than_it_has_is_refused(tmp_path):
    path = tmp_path / "fit.json"
    ps.fit(pl.DataFrame({"x": [1, 2], "y": [0, 1]}), x.scale.bin(2, target="y")).save(path)
    document = json.loads(path.read_text())
    document["steps"][0]["statistics"]["used"] = 3
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="'used' does not match"):
        ps.load(path)
