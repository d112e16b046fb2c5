"""What a step's statistics say about its training values, in one form for every kind of step."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Floats
from polars_scale._formula.breakpoints import KnownBreakpoints
from polars_scale._formula.exact import ExactValue
from polars_scale._formula.nodes import Node
from polars_scale._plan.graph import Step
from polars_scale._statistics.categories import Categories
from polars_scale._statistics.category_counts import Counts
from polars_scale._statistics.moments import Moments
from polars_scale._statistics.quantiles import Edges, Knots, QuantileEdges, Quantiles
from polars_scale._transforms.categories import ImputeMode
from polars_scale._transforms.encode import OneHot, Ordinal

_DECILES = np.linspace(0, 1, 11)
_MOST_BINS = 20


@dataclass
class Numbers:
    """Each array has an entry for each group."""

    quantiles: list[tuple[Floats, Floats]] = field(default_factory=list)
    """Ascending levels, and the values at them. Those of the extremes are 0 and 1."""
    moments: tuple[Floats, Floats] | None = None
    """The mean, and the standard deviation without a correction."""
    is_by_group: bool = True
    """Whether a grouped step has them for each group, or else once for all its rows."""

    @property
    def extremes(self) -> tuple[Floats, Floats] | None:
        if self.quantiles and not self.quantiles[0][0].any() and self.quantiles[-1][0].min() == 1:
            return self.quantiles[0][1], self.quantiles[-1][1]
        return None

    @property
    def inner(self) -> list[tuple[Floats, Floats]]:
        return self.quantiles[1:-1] if self.extremes else self.quantiles


def counts_of(step: Step) -> Floats | None:
    """Return how many usable values each group had, if the fit says."""
    stats = step.stats
    if isinstance(stats, Categories):
        return None if stats.counts.is_empty() else np.array([stats.counts["rows"].sum()], float)
    count = dict(stats.items()).get("count")
    if not isinstance(count, Node):
        return None
    # Beside extremes, format 1 says only whether there was a value.
    is_flag = step.field.is_verbatim and not (count.array > 1).any()
    return None if is_flag else count.array.astype(float)


def missing_share(step: Step) -> float | None:
    """Return the share of the training rows whose value the step could not use."""
    counts = counts_of(step)
    if counts is None or step.learned is None or not step.learned.rows:
        return None
    return max(1 - counts.sum() / (step.learned.rows * width_of(step)), 0.0)


def width_of(step: Step) -> int:
    return len(step.pool.columns) if step.pool else 1


def numbers_of(step: Step) -> Numbers | None:
    stats, dtype = step.stats, step.field.dtype
    if not (dtypes.is_number(dtype) or dtype.is_temporal()):
        return None
    if isinstance(stats, Counts):
        is_quantity = isinstance(step.transform, ImputeMode) and dtype.is_numeric()
        return _of_cells(stats) if is_quantity else None
    statistic = step.transform.statistic(dtype)
    values = {name: _floats(e) for name, e in stats.items() if isinstance(e, ExactValue)}
    if isinstance(stats, Knots):
        return _of_lists(stats.knots, _floats(stats.knots.points))
    if isinstance(stats, Edges) and isinstance(statistic, QuantileEdges):
        edges = _floats(stats.edges.points).reshape(-1, statistic.bins - 1)
        table = np.column_stack([values["min"], edges, values["max"]])
        lists = KnownBreakpoints.of_sizes(stats.min, np.full(len(table), statistic.bins + 1))
        return _of_lists(lists, table.ravel())
    levels = {"min": 0.0, "max": 1.0}
    if isinstance(statistic, Quantiles):
        levels = dict(zip(values, statistic.levels, strict=True))
    # Format 1 has no extremes beside a mean or a median.
    if step.field.is_verbatim and ("mean" in values or "median" in values):
        levels = {name: level for name, level in levels.items() if name not in ("min", "max")}
    found = Numbers(
        [
            (np.full(len(values[name]), level), values[name])
            for name, level in sorted(levels.items(), key=lambda item: item[1])
            if name in values
        ]
    )
    if isinstance(stats, Moments):
        found.moments = values["mean"], stats.deviation.array
    return found if found.quantiles or found.moments else None


def _floats(value: ExactValue) -> Floats:
    return value.base.array.astype(float) + value.rests


def _of_lists(lists: KnownBreakpoints, points: Floats) -> Numbers:
    """Take a few of each group's evenly spaced quantiles."""
    last = lists.sizes - 1
    most = int(last.max(initial=1))
    chosen = np.linspace(0, 1, most + 1) if most <= _MOST_BINS else _DECILES
    positions = [np.round(level * last).astype(int) for level in chosen]
    return Numbers([(at / last, points[lists.offsets[:-1] + at]) for at in positions])


def _of_cells(stats: Counts) -> Numbers | None:
    cells = stats.cells.select(pl.col("label").cast(pl.Float64), "rows")
    cells = cells.filter(pl.col("label").is_finite()).sort("label")
    if cells.is_empty():
        return None
    ends = cells["rows"].to_numpy().cumsum()
    ranks = np.round(_DECILES * (ends[-1] - 1))
    values = cells["label"].to_numpy()[np.searchsorted(ends, ranks, "right")]
    levels = ranks / (ends[-1] - 1) if ends[-1] > 1 else _DECILES
    return Numbers(list(zip(levels[:, None], values[:, None], strict=True)), is_by_group=False)


def categories_of(step: Step) -> pl.DataFrame | None:
    """Return each known category's `label`, its `group` if any, and its `rows` if counted."""
    transform, stats, dtype = step.transform, step.stats, step.field.dtype
    if isinstance(transform, OneHot | Ordinal):
        # The `lump` before it has seen the categories as they came.
        if transform.also is not None:
            return None
        if transform.categories is not None:
            labels = pl.Series("label", tuple(transform.categories), strict=False)
            return (labels.cast(dtype) if dtypes.is_narrow_float(dtype) else labels).to_frame()
        if isinstance(dtype, pl.Enum):
            return dtype.categories.to_frame("label")
    if isinstance(stats, Categories):
        return stats.categories.to_frame("label").with_columns(stats.counts.get_columns())
    if isinstance(stats, Counts) and not (isinstance(transform, ImputeMode) and dtype.is_float()):
        keys = ["group", "label"] if step.groups else ["label"]
        cells = stats.cells.drop_nulls("label").group_by(keys, maintain_order=True)
        return cells.agg(pl.col("rows").sum())
    return None


def overfit_share(step: Step) -> float:
    """Return about what share of the training rows a step fitted more closely than new ones.

    A row helps to set the statistics of its own group or category. Later steps learned from such
    rows, so new ones may differ from theirs by this share without any change in the data.
    """
    if "fold" in step.guides:
        return 1.0
    stats, counts = step.stats, counts_of(step)
    entries = stats.cells.height if isinstance(stats, Counts) else 0
    if step.groups:
        entries += step.groups.table.height
    if not entries:
        return 0.0
    return 0.1 if counts is None else min(2 * entries / max(counts.sum(), 1), 1.0)
