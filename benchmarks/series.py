"""Windows on a panel, beside the unguarded Polars expression and pandas."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

import polars_scale as ps
from benchmarks.timing import header, race, row

x = ps.col("x")


def _compare(
    title: str, frame: pl.DataFrame, ours: pl.Expr, by_hand: pl.Expr, peer: Callable[[Any], Any]
) -> None:
    table, results = frame.to_pandas(), {}

    def check(name: str, result: Any) -> None:
        results[name] = result.to_numpy().ravel()

    times = race(
        {
            "ours": lambda: frame.select(ours.over("id")),
            "by hand": lambda: frame.select(by_hand.over("id")),
            "pandas": lambda: peer(table),
        },
        check,
    )
    for name in ("by hand", "pandas"):
        np.testing.assert_allclose(results["ours"], results[name], atol=1e-6, err_msg=title)
    row([title, times["pandas"] / times["ours"], times["by hand"] / times["ours"], *times.values()])


def _flat(by_group: Any) -> Any:
    return by_group.droplevel(0)


def _zscore(table: Any, windows: Any) -> Any:
    return (table.x - _flat(windows.mean())) / _flat(windows.std())


def _minmax(table: Any) -> Any:
    windows = table.groupby("id").x.rolling(60)
    low = _flat(windows.min())
    return (table.x - low) / (_flat(windows.max()) - low)


def _robust(table: Any) -> Any:
    windows = table.groupby("id").x.rolling(60)
    lower, median, upper = (_flat(windows.quantile(level)) for level in (0.25, 0.5, 0.75))
    return (table.x - median) / (upper - lower)


def run(*, full: bool) -> None:
    groups, length = 1000, 2000
    walks = np.random.default_rng(5).normal(size=(groups, length)).cumsum(axis=1)
    frame = pl.DataFrame({"id": np.repeat(np.arange(groups), length), "x": walks.ravel()})
    header(
        f"Windows on {frame.height:,} rows in {groups:,} groups (ms)",
        ["method", "× pandas", "× by hand", "polars_scale", "by hand", "pandas"],
    )
    for rows in (60, 1000):
        _compare(
            f"rolling_zscore({rows})",
            frame,
            x.scale.rolling_zscore(rows),
            (x - x.rolling_mean(rows)) / x.rolling_std(rows),
            lambda table, rows=rows: _zscore(table, table.groupby("id").x.rolling(rows)),
        )
    _compare(
        "rolling_minmax(60)",
        frame,
        x.scale.rolling_minmax(60),
        (x - x.rolling_min(60)) / (x.rolling_max(60) - x.rolling_min(60)),
        _minmax,
    )
    _compare(
        "ewm_zscore(20)",
        frame,
        x.scale.ewm_zscore(20),
        (x - x.ewm_mean(half_life=20)) / x.ewm_std(half_life=20),
        lambda table: _zscore(table, table.groupby("id").x.ewm(halflife=20)),
    )
    if not full:
        return
    lower, median, upper = (x.rolling_quantile(level, "linear", 60) for level in (0.25, 0.5, 0.75))
    robust = (x - median) / (upper - lower)
    _compare("rolling_robust(60)", frame, x.scale.rolling_robust(60), robust, _robust)
    _compare(
        "rolling_rank(60)",
        frame,
        x.scale.rolling_rank(60),
        (x.rolling_rank(60) - 1) / 59,
        lambda table: (_flat(table.groupby("id").x.rolling(60).rank()) - 1) / 59,
    )
