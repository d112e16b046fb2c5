"""Scores of one feature at a time. Each leaves out only that feature's missing values."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from scipy import special

from polars_scale._core import dtypes
from polars_scale._core.limits import MAX_CLASSES
from polars_scale._fit.graph import Column, Groups, Step
from polars_scale._fit.learn import learn_stats
from polars_scale._fit.tasks import Asking, ask, together
from polars_scale._select.least_squares import centred_products
from polars_scale._select.problem import Problem
from polars_scale._stats.base import Stats, take
from polars_scale._stats.comoments import CoMomentsProbe
from polars_scale._stats.counts import CountsProbe
from polars_scale._stats.extent import Extent
from polars_scale._stats.moments import Moments
from polars_scale._transforms.bins import Bin

Score: TypeAlias = tuple[float | None, float | None]
"""A score and its p-value."""

_BINS = Bin(10, "quantile", "left", None)
# A numeric column with no more values than this is used as it is, not binned.
_FEW_VALUES = 20
_MAX_CELLS = 1_000_000


def _f_test(explained: float, unexplained: float, df1: int, df2: int) -> Score:
    if df1 < 1 or df2 < 1 or explained + unexplained == 0:
        return None, None
    f = np.inf if unexplained == 0 else explained / unexplained * (df2 / df1)
    return f, float(special.fdtrc(df1, df2, f))


def anova(problem: Problem) -> Asking[list[Score]]:
    counts = yield from ask(CountsProbe(MAX_CLASSES), [problem.target])
    if counts is None:
        raise ValueError(
            f"the target {problem.target.field.name!r} has over {MAX_CLASSES:,} classes; "
            'for a quantity use method="correlation"'
        )
    problem.require_variety(counts.height > 1)
    # Rows without a class form groups too, which are then left out.
    classes = counts.select("0").sort("0")
    missing = pl.DataFrame(
        {"0": [None, np.nan] if classes["0"].dtype.is_float() else [None]}, classes.schema
    )
    groups = Groups((problem.target,), pl.concat([classes, missing]))
    found = yield from together(
        learn_stats(problem.reader, Moments(), x, groups) for x in problem.features
    )
    return [
        _anova(take(stats, np.flatnonzero(stats["count"][: classes.height]))) for stats in found
    ]


def _anova(stats: Stats) -> Score:
    counts = stats["count"]
    if len(counts) < 2:
        return None, None
    means = stats["mean"] - stats["mean"][:1]
    unit = max(np.abs(means).max(), stats["deviation"].max()) or 1.0
    between = counts @ ((means - np.average(means, weights=counts)) / unit) ** 2
    within = counts @ (stats["deviation"] / unit) ** 2
    return _f_test(float(between), float(within), len(counts) - 1, counts.sum() - len(counts))


def correlation(problem: Problem) -> Asking[list[Score]]:
    target = problem.target
    if dtypes.is_text(target.field.dtype):
        raise TypeError(
            f"correlation needs a numeric target, but {target.field.name!r} is "
            f'{target.field.dtype}; for classes use method="anova"'
        )
    probe = CoMomentsProbe(2, complete_rows=True)
    tasks = [ask(probe, [feature, target]) for feature in problem.features]
    extent, *found = yield from together(
        [learn_stats(problem.reader, Extent(), target, None), *tasks]
    )
    problem.require_variety(extent["min"].base != extent["max"].base)
    scores = []
    for name, moments in zip(problem.names, found, strict=True):
        (xx, xy), (_, yy) = centred_products(moments, [name, target.field.name])
        r2 = min(float(xy / xx * (xy / yy)), 1.0) if xx > 0 and yy > 0 else None
        rows = int(moments.counts[0, 0, 0])
        scores.append((None, None) if r2 is None else _f_test(r2, 1 - r2, 1, rows - 2))
    return scores


def _discrete(problem: Problem, column: Column, is_quantity: bool) -> Asking[Column]:
    """Return the column, or its quantile bins if it is a quantity with many values."""
    if not is_quantity or (yield from ask(CountsProbe(_FEW_VALUES), [column])) is not None:
        return column
    statistic = _BINS.statistic(column.field)
    assert statistic is not None
    stats = yield from learn_stats(problem.reader, statistic, column, None)
    return Step(_BINS, (column,), stats).outputs[0]


def _tables(
    problem: Problem, is_quantity: Callable[[pl.DataType], bool]
) -> Asking[list[pl.DataFrame]]:
    """Return each feature's occupied cells against the target, with their expected counts."""
    columns = [problem.target, *problem.features]
    target, *features = yield from together(
        _discrete(problem, c, is_quantity(c.field.dtype)) for c in columns
    )
    pairs = ([target], *([feature, target] for feature in features))
    found = yield from together(ask(CountsProbe(_MAX_CELLS), pair) for pair in pairs)
    for column, counts in zip(columns, found, strict=True):
        if counts is None:
            raise ValueError(
                f"column {column.field.name!r} makes a table of over {_MAX_CELLS:,} cells; "
                "bin it first, or leave it out"
            )
    problem.require_variety(found[0].height > 1)
    count = pl.col("count").cast(pl.Float64)
    margins = count.sum().over("0") * count.sum().over("1")
    return [t.sort("0", "1").with_columns(count, margins=margins) for t in found[1:]]


def _table_test(table: pl.DataFrame, statistic: Callable[[Any, Any], float]) -> Score:
    freedom = (table["0"].n_unique() - 1) * (table["1"].n_unique() - 1)
    if table.is_empty() or freedom == 0:
        return None, None
    observed = table["count"].to_numpy()
    value = max(float(statistic(observed, table["margins"].to_numpy() / observed.sum())), 0.0)
    return value, float(special.chdtrc(freedom, value))


def chi2(problem: Problem) -> Asking[list[Score]]:
    def pearson(observed: Any, expected: Any) -> float:
        # An empty cell adds its expected count.
        return np.sum((observed - expected) ** 2 / expected) + (observed.sum() - expected.sum())

    def is_quantity(dtype: pl.DataType) -> bool:
        return dtype.is_float() or dtype.is_decimal() or dtype.is_temporal()

    return [_table_test(table, pearson) for table in (yield from _tables(problem, is_quantity))]


def mutual_info(problem: Problem) -> Asking[list[Score]]:
    def g_statistic(observed: Any, expected: Any) -> float:
        return 2 * observed @ np.log(observed / expected)

    scores: list[Score] = []
    for table in (
        yield from _tables(problem, lambda dtype: dtype.is_numeric() or dtype.is_temporal())
    ):
        g, p_value = _table_test(table, g_statistic)
        scores.append((0.0 if g is None else g / (2 * float(table["count"].sum())), p_value))
    return scores


METHODS = {"anova": anova, "correlation": correlation, "chi2": chi2, "mutual_info": mutual_info}
