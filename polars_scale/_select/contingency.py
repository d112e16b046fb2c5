"""Scores from a table of counts: each value of a feature against each of the target."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import special

from polars_scale._core.arrays import Floats
from polars_scale._plan.graph import Column, Step
from polars_scale._scan.tasks import Asking, Subject, ask, together
from polars_scale._select.problem import Problem
from polars_scale._select.score import Score, significance
from polars_scale._statistics.counts import FEW_VALUES, ValueCounts
from polars_scale._transforms.bins import Bin

_BINS = Bin(10, "quantile", "left", None)
_MAX_CELLS = 1_000_000
# A cell that expects this many rows is nearly normal, and one that expects fewer never gets 80.
_FULL_CELL, _SPARSE_COUNTS = 20, np.arange(1, 80, dtype=np.float64)


class _Table:
    """Holds only the occupied cells."""

    def __init__(self, counts: pl.DataFrame) -> None:
        count = pl.col("count").cast(pl.Float64)
        margins = count.sum().over("0") * count.sum().over("1")
        cells = counts.sort("0", "1").select(count, expected=margins / count.sum())
        self.observed, self.expected = cells.to_numpy().T
        self.totals = [counts.group_by(side).agg(count.sum())["count"].to_numpy() for side in "01"]
        self.freedom = math.prod(max(len(totals) - 1, 0) for totals in self.totals)

    def pearson(self) -> tuple[float, float]:
        """Return χ² and its p-value."""
        occupied = np.sum((self.observed - self.expected) ** 2 / self.expected)
        # An empty cell adds its expected count.
        value = max(float(occupied + (self.observed.sum() - self.expected.sum())), 0.0)
        return value, float(special.chdtrc(self.freedom, value))


def _discrete(problem: Problem, column: Column, is_quantity: bool) -> Asking[Column]:
    """Return the column, or its quantile bins if it is a quantity with many values."""
    if not is_quantity or (yield from ask(ValueCounts(FEW_VALUES), [column])) is not None:
        return column
    statistic = _BINS.statistic(column.dtype)
    assert statistic is not None
    stats = yield from problem.reader.learn(statistic, Subject([column]))
    return Step.of(_BINS, (column,), stats).outputs[0]


def _tables(problem: Problem, is_quantity: Callable[[pl.DataType], bool]) -> Asking[list[_Table]]:
    """Return each feature's table against the target."""
    columns = [problem.target, *problem.features]
    target, *features = yield from together(
        _discrete(problem, c, is_quantity(c.dtype)) for c in columns
    )
    pairs = ([target], *([feature, target] for feature in features))
    found = yield from together(ask(ValueCounts(_MAX_CELLS), pair) for pair in pairs)
    for column, counts in zip(columns, found, strict=True):
        if counts is None:
            raise ValueError(
                f"column {column.name!r} makes a table of over {_MAX_CELLS:,} cells; "
                "bin it first, or leave it out"
            )
    of_target, *tables = (counts for counts in found if counts is not None)
    problem.require_variety(of_target.height > 1)
    return [_Table(counts) for counts in tables]


def chi2(problem: Problem) -> Asking[list[Score]]:
    def is_quantity(dtype: pl.DataType) -> bool:
        return dtype.is_float() or dtype.is_decimal() or dtype.is_temporal()

    return [_chi2(table) for table in (yield from _tables(problem, is_quantity))]


def _chi2(table: _Table) -> Score:
    if not table.freedom:
        return Score()
    value, p_value = table.pearson()
    return Score(value, p_value, significance(value, table.freedom))


def mutual_info(problem: Problem) -> Asking[list[Score]]:
    def is_quantity(dtype: pl.DataType) -> bool:
        return dtype.is_numeric() or dtype.is_temporal()

    return [_mutual_info(table) for table in (yield from _tables(problem, is_quantity))]


def _mutual_info(table: _Table) -> Score:
    if not table.freedom:
        return Score(0.0)
    nats = np.average(np.log(table.observed / table.expected), weights=table.observed)
    above_chance = table.observed.sum() * (nats - chance_nats(*table.totals))
    # Pearson's p-value, as that of the G-test is far too small on a sparse table.
    return Score(max(float(nats), 0.0), table.pearson()[1], above_chance)


def chance_nats(row_totals: Floats, column_totals: Floats) -> float:
    """Return the mean mutual information over all shuffles of a table with these totals."""
    n, nats = row_totals.sum(), 0.0
    rows, row_repeats = np.unique(row_totals, return_counts=True)
    for column, repeats in zip(*np.unique(column_totals, return_counts=True), strict=True):
        cells = (1 - rows / n) * (1 - column / n) / 2
        sparse = rows * column / n < _FULL_CELL
        row, count = rows[sparse, None], _SPARSE_COUNTS
        ways = _log_choose(row, count) + _log_choose(n - row, column - count)
        chances = np.exp(ways - _log_choose(n, column))
        cells[sparse] = np.sum(chances * count * np.log(count * n / (row * column)), axis=1)
        nats += repeats * (cells @ row_repeats)
    return float(nats / n)


def _log_choose(n: Floats | float, k: Floats | float) -> Floats:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
