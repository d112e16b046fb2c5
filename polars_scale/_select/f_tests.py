"""F-tests of one feature at a time. Each leaves out only that feature's missing values."""

import numpy as np
import polars as pl
from scipy import special

from polars_scale._core import dtypes
from polars_scale._core.limits import MAX_CLASSES
from polars_scale._plan.graph import Column, Groups
from polars_scale._scan.tasks import Asking, Subject, ask, both, together
from polars_scale._select.least_squares import centred_products
from polars_scale._select.problem import Problem
from polars_scale._select.score import Score, significance
from polars_scale._statistics.comoments import PairProducts
from polars_scale._statistics.counts import ValueCounts
from polars_scale._statistics.extent import Extent
from polars_scale._statistics.moments import MeanAndDeviation, Moments


def _f_test(explained: float, unexplained: float, df1: int, df2: int) -> Score:
    if df1 < 1 or df2 < 1 or explained + unexplained == 0:
        return Score()
    f = np.inf if unexplained == 0 else explained / unexplained * (df2 / df1)
    # The likelihood ratio with Bartlett's correction, which is close to χ² even on few rows.
    chi_squared = (df2 + df1 / 2 - 1) * np.log1p(f * (df1 / df2))
    return Score(f, float(special.fdtrc(df1, df2, f)), significance(chi_squared, df1))


def anova(problem: Problem) -> Asking[list[Score]]:
    counts = yield from ask(ValueCounts(MAX_CLASSES), [problem.target])
    if counts is None:
        raise ValueError(
            f"the target {problem.target.name!r} has over {MAX_CLASSES:,} classes; "
            'for a quantity use method="correlation"'
        )
    problem.require_variety(counts.height > 1)
    # Rows without a class form a group too, which is then left out.
    classes = counts.select("0").sort("0")
    size = classes.height + 1
    groups = Groups((problem.target,), pl.concat([classes, classes.clear(1)]))
    alike: dict[pl.DataType, list[Column]] = {}
    for feature in problem.features:
        alike.setdefault(feature.dtype, []).append(feature)
    tasks = (
        problem.reader.learn(MeanAndDeviation(), Subject(each, groups)) for each in alike.values()
    )
    scores = {}
    for features, stats in zip(alike.values(), (yield from together(tasks)), strict=True):
        for lane, feature in enumerate(features):
            own = stats[lane * size : (lane + 1) * size - 1]
            scores[feature.name] = _anova(own[np.flatnonzero(own.count.array)])
    return [scores[name] for name in problem.names]


def _anova(stats: Moments) -> Score:
    counts, deviations = stats.count.array, stats.deviation.array
    if len(counts) < 2:
        return Score()
    means = (stats.mean - stats.mean[:1]).array
    unit = max(np.abs(means).max(), deviations.max()) or 1.0
    between = counts @ ((means - np.average(means, weights=counts)) / unit) ** 2
    within = counts @ (deviations / unit) ** 2
    return _f_test(float(between), float(within), len(counts) - 1, counts.sum() - len(counts))


def correlation(problem: Problem) -> Asking[list[Score]]:
    target = problem.target
    if dtypes.is_text(target.dtype):
        raise TypeError(
            f"correlation needs a numeric target, but {target.name!r} is "
            f'{target.dtype}; for classes use method="anova"'
        )
    tasks = [ask(PairProducts(), [feature, target]) for feature in problem.features]
    extent, found = yield from both(
        problem.reader.learn(Extent(), Subject([target])), together(tasks)
    )
    problem.require_variety((extent.max - extent.min).array.item())
    scores = []
    for name, moments in zip(problem.names, found, strict=True):
        (xx, xy), (_, yy) = centred_products(moments, [name, target.name])
        r2 = min(float(xy / xx * (xy / yy)), 1.0) if xx > 0 and yy > 0 else None
        rows = int(moments.counts[0, 0, 0])
        scores.append(Score() if r2 is None else _f_test(r2, 1 - r2, 1, rows - 2))
    return scores
