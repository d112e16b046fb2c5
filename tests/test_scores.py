import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import adjusted_mutual_info_score, mutual_info_score
from ways import INF, NAN, close

import polars_scale as ps
from polars_scale._select.contingency import chance_nats

METHODS = ["anova", "correlation", "chi2", "mutual_info"]
RANDOM = np.random.default_rng(8)
CLASSES = RANDOM.integers(0, 3, 5000)
SIGNAL = np.round(RANDOM.normal(size=5000) * 30 + CLASSES * 2)
FRAME = pl.DataFrame(
    {
        "plain": SIGNAL,
        "epoch": SIGNAL + 1.7e9,
        "nanos": SIGNAL.astype(int) + 1_700_000_000_000_000_000,
        "gaps": pl.Series(SIGNAL).scatter(range(0, 5000, 7), None).scatter([1, 2], [NAN, INF]),
        "y": pl.Series(CLASSES).scatter([3, 4], None),
    }
)


def usable(name):
    rows = FRAME.filter(pl.col("gaps" if name == "gaps" else "plain").is_finite()).drop_nulls("y")
    return rows["plain"].to_numpy(), rows["y"].to_numpy()


@pytest.fixture(params=["memory", "stream", "parts"])
def data(request, small_memory):
    return {
        "memory": lambda f: f,
        "stream": lambda f: f.lazy(),
        "parts": lambda f: [f[:1], f[:0], f[1:].lazy()],
    }[request.param]


def test_anova(data):
    result = ps.score_features(data(FRAME), "y", method="anova")
    assert result.columns == ["feature", "score", "p_value"]
    for name, *found in result.rows():
        values, classes = usable(name)
        assert found == close(stats.f_oneway(*(values[classes == c] for c in range(3))), rel=1e-9)
    assert [name for name in result["feature"] if name != "gaps"] == ["plain", "epoch", "nanos"]


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.with_columns(pl.col("y").cast(pl.Float64).fill_null(NAN)),
        FRAME.drop_nulls("y").with_columns(pl.col("gaps").fill_null(NAN)),
    ],
    ids=["null target", "NaN target", "no nulls"],
)
def test_correlation(data, frame):
    for name, *found in ps.score_features(data(frame), "y", method="correlation").rows():
        values, target = usable(name)
        r, p = stats.pearsonr(values, target)
        assert found == close([r**2 / (1 - r**2) * (len(values) - 2), p], rel=1e-9)


def test_chi2(data):
    frame = FRAME.select(
        "y", sign=pl.col("gaps").sign(), word=(pl.col("nanos") % 40).cast(pl.String)
    )
    result = ps.score_features(data(frame), "y", method="chi2")
    assert result.height == 2
    for name, *found in result.rows():
        rows = frame.select(name, "y").drop_nulls().drop_nans()
        table = stats.contingency.crosstab(rows[name].to_numpy(), rows["y"].to_numpy()).count
        assert found == close(stats.chi2_contingency(table, correction=False)[:2], rel=1e-9)


def test_mutual_information_is_that_of_deciles(data):
    values = RANDOM.normal(size=5000) * (1 + CLASSES)
    deciles = np.searchsorted(np.quantile(values, np.arange(1, 10) / 10), values, "right")
    found = ps.score_features(
        data(pl.DataFrame({"x": values, "y": CLASSES})), "y", method="mutual_info"
    )
    assert found["score"].item() == pytest.approx(mutual_info_score(deciles, CLASSES))


@pytest.mark.parametrize("method", ["chi2", "mutual_info"])
def test_many_values_do_not_pass_for_a_signal(data, method):
    random = np.random.default_rng(8)
    target = random.random(2000) < 0.4
    frame = pl.DataFrame(
        {
            "id": np.arange(2000).astype(str),
            "postcode": random.integers(0, 500, 2000).astype(str),
            "weak": target ^ (random.random(2000) < 0.4),
            "y": target,
        }
    )
    found = ps.score_features(data(frame), "y", method=method)
    assert found["feature"][0] == "weak"
    assert found["score"][0] == found["score"].min()
    assert found["p_value"][1:].min() > 0.01


@pytest.mark.parametrize("method", METHODS)
def test_a_few_lucky_rows_do_not_pass_for_a_signal(method):
    target = np.arange(2000) % 2
    noisy = target ^ (np.random.default_rng(8).random(2000) < 0.4)
    frame = pl.DataFrame({"lucky": [0.0, 1.0, 0.01] + [None] * 1997, "weak": noisy, "y": target})
    assert ps.select_univariate(frame, "y", keep=1, method=method).columns == ["weak"]


def test_chi2_ranks_on_where_p_values_underflow():
    target = np.arange(40_000) % 2
    frame = pl.DataFrame(
        {"half": target * (np.arange(40_000) < 20_000), "all": target, "y": target}
    )
    found = ps.score_features(frame, "y", method="chi2")
    assert found.select("feature", "p_value").rows() == [("all", 0), ("half", 0)]


@pytest.mark.parametrize("shape", [(2, 2), (10, 3), (400, 3), (3, 400), (60, 60)])
def test_mutual_information_by_chance(shape):
    random = np.random.default_rng(9)
    first, second = ((random.random(1500) ** 2 * size).astype(int) for size in shape)
    totals = [np.unique(labels, return_counts=True)[1] for labels in (first, second)]
    adjusted = adjusted_mutual_info_score(first, second, average_method="max")
    most = max(map(stats.entropy, totals))
    expected = (mutual_info_score(first, second) - adjusted * most) / (1 - adjusted)
    assert chance_nats(*totals) == pytest.approx(expected, rel=0.01)


def test_perfect_features_come_first():
    separated = pl.DataFrame(
        {"other": [1, 2, 3, 2, 3, 4], "x": [0.1] * 3 + [0.2] * 3, "y": list("aaabbb")}
    )
    assert ps.score_features(separated, "y").row(0) == ("x", INF, 0)
    line = pl.DataFrame({"other": [1, 3, 2], "x": [1, 2, 4], "y": [3, 6, 12]})
    name, score, _ = ps.score_features(line, "y").row(0)
    assert name == "x"
    assert score > 1e14


@pytest.mark.parametrize("method", METHODS)
def test_constant_and_empty_features_come_last(method):
    frame = pl.DataFrame(
        {"flat": [0.7] * 200, "void": [NAN] * 200, "x": np.arange(200) % 2, "y": range(200)}
    )
    frame = frame.with_columns(pl.col("y") // 2) if method == "anova" else frame
    nothing = 0 if method == "mutual_info" else None
    assert ps.score_features(frame, "y", method=method).rows()[1:] == [
        ("flat", nothing, None),
        ("void", nothing, None),
    ]


def test_select_univariate():
    chosen = ps.select_univariate(
        FRAME.with_columns(noise=pl.int_range(5000) % 2),
        "y",
        keep=2,
        features=["noise", "nanos", "plain"],
    )
    assert chosen.columns == ["plain", "nanos"]
    assert chosen.scores.select("feature", "rank", "kept", "reason").row(2) == (
        "noise",
        3,
        False,
        "not among the 2 largest scores, allowing for chance",
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("target", [0.7, None])
def test_a_constant_target(method, target):
    with pytest.raises(ValueError, match="the target 'y' is constant"):
        ps.score_features(FRAME.with_columns(y=pl.lit(target, pl.Float64)), "y", method=method)
