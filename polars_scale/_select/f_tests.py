"""F-tests of one feature at a time. Each leaves out only that feature's missing values."""

import numpy as np
import polars as pl
from scipy import special

from polars_scale._core import dtypes
from polars_scale._core.limits import MAX_CLASSES
from polars_scale._fit.graph import Groups
from polars_scale._fit.learn import learn_stats
from polars_scale._fit.tasks import Asking, ask, together
from polars_scale._select.least_squares import centred_products
from polars_scale._select.problem import Problem
from polars_scale._select.score import Score, significance
from polars_scale._stats.base import Stats, take
from polars_scale._stats.comoments import PairProbe
from polars_scale._stats.counts import CountsProbe
from polars_scale._stats.extent import Extent
from polars_scale._stats.moments import Moments


def _f_test(explained: float, unexplained: float, df1: int, df2: int) -> Score:
    if df1 < 1 or df2 < 1 or explained + unexplained == 0:
        return Score()
    f = np.inf if unexplained == 0 else explained / unexplained * (df2 / df1)
    # The likelihood ratio with Bartlett's correction, which is close to χ² even on few rows.
    chi_squared = (df2 + df1 / 2 - 1) * np.log1p(f * (df1 / df2))
    return Score(f, float(special.fdtrc(df1, df2, f)), significance(chi_squared, df1))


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
        return Score()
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
    tasks = [ask(PairProbe(), [feature, target]) for feature in problem.features]
    extent, *found = yield from together(
        [learn_stats(problem.reader, Extent(), target, None), *tasks]
    )
    problem.require_variety(extent["min"].base != extent["max"].base)
    scores = []
    for name, moments in zip(problem.names, found, strict=True):
        (xx, xy), (_, yy) = centred_products(moments, [name, target.field.name])
        r2 = min(float(xy / xx * (xy / yy)), 1.0) if xx > 0 and yy > 0 else None
        rows = int(moments.counts[0, 0, 0])
        scores.append(Score() if r2 is None else _f_test(r2, 1 - r2, 1, rows - 2))
    return scores
