"""Feature selection beside scikit-learn's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn import feature_selection as sk
from sklearn.linear_model import LinearRegression

import polars_scale as ps
from benchmarks.timing import header, race, row


def _problem(rows: int, columns: int) -> tuple[Any, Any]:
    random = np.random.default_rng(3)
    table = np.asfortranarray(random.normal(size=(rows, columns)))
    return table, table @ random.permutation(np.linspace(0, 1, columns)) + random.normal(size=rows)


def _compare(
    title: str, table: Any, target: Any, ours: Callable[[pl.DataFrame], Any], peer: Any
) -> None:
    frame = pl.DataFrame(table, [f"x{i}" for i in range(table.shape[1])]).with_columns(y=target)
    chosen = []
    times = race(
        {
            "ours": lambda: ours(frame).columns,
            "peer": lambda: list(peer.fit(table, target).get_feature_names_out()),
        },
        lambda _, columns: chosen.append(columns),
    )
    if chosen[0] != chosen[1]:
        raise AssertionError(f"{title} chose {chosen[0]}, and scikit-learn {chosen[1]}")
    row(
        [
            f"{len(table):,} x {table.shape[1]}",
            title,
            times["peer"] / times["ours"],
            *times.values(),
        ]
    )


def run(*, full: bool) -> None:
    header("Selection (ms)", ["input", "method", "× scikit-learn", "polars_scale", "scikit-learn"])
    table, target = _problem(5_000_000, 8)
    classes = np.digitize(target, [-1, 1])
    for method, y, score in [
        ("anova", classes, sk.f_classif),
        ("correlation", target, sk.f_regression),
    ]:
        ours = partial(ps.select_univariate, target="y", method=method, keep=4)
        _compare(method, table, y, ours, sk.SelectKBest(score, k=4))
    table, target = _problem(200_000 if full else 20_000, 30)
    line = LinearRegression()
    _compare(
        "from a model, keep 10",
        table,
        target,
        lambda frame: ps.select_from_model(frame, "y", keep=10),
        sk.SelectFromModel(line, threshold=-np.inf, max_features=10),
    )
    _compare(
        "recursive, keep 10",
        table,
        target,
        lambda frame: ps.select_recursive(frame, "y", keep=10),
        sk.RFE(line, n_features_to_select=10),
    )
    _compare(
        "forward, keep 10",
        table,
        target,
        lambda frame: ps.select_stepwise(frame, "y", keep=10),
        sk.SequentialFeatureSelector(line, n_features_to_select=10),
    )
