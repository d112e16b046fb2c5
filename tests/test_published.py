"""Published figures: Udacity's Intro to Machine Learning, NIST's reference data, and
chapter 4 of Müller and Guido's Introduction to Machine Learning with Python."""

from importlib.metadata import distribution

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import train_test_split
from ways import close, scaled

import polars_scale as ps

x = pl.col("x")


@pytest.mark.parametrize(
    ("extremes", "value", "expected"),
    [([477, 1_111_258], 200_000, 0.17962407), ([3_285, 34_348_384], 1_000_000, 0.02902059)],
)
def test_enron_pay(extremes, value, expected):
    fitted = ps.fit(pl.DataFrame({"x": [None, *extremes]}), x.scale.minmax())
    assert fitted.transform(pl.DataFrame({"x": [value]})).item() == pytest.approx(
        expected, abs=5e-9
    )


def test_numacc4(way):
    z = scaled(way, "zscore()", [10000000.2] + [10000000.1, 10000000.3] * 500)
    assert z[:3].to_list() == close([0, -1, 1], abs=1e-6)
    assert (z[2] - z[1]) / 2 == pytest.approx(1, abs=1e-8)


@pytest.fixture
def wave():
    random = np.random.RandomState(42)
    values = random.uniform(-3, 3, 120)
    return pl.DataFrame(
        {"x": values, "y": (np.sin(4 * values) + values + random.normal(size=120)) / 2}
    )


def test_wave_bins(wave):
    fitted = ps.fit(wave, x.scale.bin(10))
    assert fitted.stats["value"][:2].to_list() == close([-2.967, 2.921], abs=5e-4)
    assert fitted.transform(wave)["x"][:10].to_list() == [3, 9, 7, 6, 1, 1, 0, 8, 6, 7]


def test_wave_gains_a_slope_for_each_bin(wave):
    bins = x.scale.bin(10).scale.onehot()
    features = wave.select(bins, ps.interact(bins, "x"))
    assert features.width == 20
    slopes = LinearRegression(fit_intercept=False).fit(features, wave["y"]).coef_[10:]
    rows = [wave.filter(features[f"x_{i}"] == 1) for i in range(10)]
    assert slopes.tolist() == close([np.polyfit(r["x"], r["y"], 1)[0] for r in rows], rel=1e-8)


def test_wave_polynomial(wave):
    assert wave.select(x.scale.poly(10))["x^10"][1] == pytest.approx(20918.278, abs=5e-4)


def test_poisson_counts():
    random = np.random.RandomState(0)
    hidden, weights = random.normal(size=(1000, 3)), random.normal(size=3)
    counts = pl.DataFrame(random.poisson(10 * np.exp(hidden)))

    def score(features):
        train, test, y_train, y_test = train_test_split(features, hidden @ weights, random_state=0)
        return Ridge().fit(train, y_train).score(test, y_test)

    assert [score(counts), score(counts.select(pl.all().scale.log1p()))] == close(
        [0.622, 0.875], abs=5e-4
    )


def test_breast_cancer_among_noise():
    real, target = load_breast_cancer(return_X_y=True)
    noisy = np.hstack([real, np.random.RandomState(42).normal(size=(569, 50))])
    train, _, y, _ = train_test_split(noisy, target, random_state=0, test_size=0.5)
    frame = pl.DataFrame(train, [str(i) for i in range(80)]).with_columns(y=y)
    forest = RandomForestClassifier(100, random_state=42)
    selections = [
        ps.select_univariate(frame, "y", method="anova", keep=40),
        ps.select_from_model(frame, "y", model=forest, keep=40),
        ps.select_recursive(frame, "y", model=forest, keep=40),
    ]
    assert [sum(int(name) < 30 for name in s.columns) for s in selections] == [26, 28, 29]


def test_citi_bike():
    trips = pl.read_csv(
        str(distribution("mglearn").locate_file("mglearn/data/citibike.csv")), infer_schema=False
    )
    counts = (
        trips.group_by(at=pl.col("starttime").str.to_datetime("%m/%d/%Y %T").dt.truncate("3h"))
        .len()
        .sort("at")
    )
    counts = counts.upsample("at", every="3h").fill_null(0)
    assert counts.height == 248
    day = pl.col("at").dt.weekday().alias("day")
    days, slots = day.scale.onehot(range(1, 8)), pl.col("at").scale.time_of_day("3h").scale.onehot()
    indicators = counts.select(days, slots)

    def score(model, features):
        return model.fit(features[:184], counts["len"][:184]).score(
            features[184:], counts["len"][184:]
        )

    assert [
        score(LinearRegression(), counts.select(day, pl.col("at").dt.hour())),
        score(Ridge(), indicators),
        score(Ridge(), indicators.with_columns(ps.polynomial(pl.all(), interaction_only=True))),
    ] == close([0.13, 0.62, 0.85], abs=5e-3)
