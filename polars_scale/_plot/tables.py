"""Counts and samples of columns before and after a fit, streamed from any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.arrays import Floats
from polars_scale._engines.polars.scopes import named
from polars_scale._fitted.expressions import inverse_expr
from polars_scale._formula.breakpoints import Breakpoints
from polars_scale._formula.operand import Field
from polars_scale._plan.graph import Column, Step
from polars_scale._plan.inverse import invertible_steps
from polars_scale._scan.parts import AnyFrame, Parts
from polars_scale._scan.passes import Reader
from polars_scale._scan.tasks import Asking, Subject, ask, together
from polars_scale._statistics.counts import ValueCounts
from polars_scale._statistics.extent import Extent
from polars_scale._transforms.base import OneToOne
from polars_scale._transforms.bins import Bin

# More bars or lines than this would merge into a block.
_MOST_MARKS = 200


def origin_of(column: Column) -> Column | None:
    """Return the input that an output is a one-to-one transform of."""
    while column.step is not None:
        if not isinstance(column.step.transform, OneToOne):
            return None
        column = column.step.inputs[0]
    return column.renamed(str(column.origin))


def steps_of(column: Column) -> str:
    """Name the steps that make a one-to-one output, as in "log, zscore by store"."""
    names, keys = list[str](), dict[str, None]()
    while (step := column.step) is not None:
        if not step.transform.is_inner:
            names.insert(0, step.transform.name)
        keys.update({key.name: None for key in step.groups.keys} if step.groups else {})
        column = step.inputs[0]
    return ", ".join(names) + (f" by {', '.join(keys)}" if keys else "")


@dataclass(frozen=True)
class Bars:
    """The counts of one histogram."""

    field: Field
    table: pl.DataFrame
    """`count`, with either `start` and `end` or a `label`."""


def histograms(frame: AnyFrame, columns: Sequence[Column], bars: int, unseen: str) -> list[Bars]:
    reader = Reader(Parts(frame), unseen=unseen)
    return reader.run(together(_histogram(reader, column, bars) for column in columns))


def _histogram(reader: Reader, column: Column, bars: int) -> Asking[Bars]:
    field = column.field
    indices = column.step.transform.known_outputs() if column.step else None
    labels = field.dtype.categories.to_list() if isinstance(field.dtype, pl.Enum) else indices
    if labels is not None and (indices is None or len(labels) <= _MOST_MARKS):
        counts = yield from _counts(column, labels)
        return Bars(
            field, pl.DataFrame({"label": [str(label) for label in labels], "count": counts})
        )
    extent = yield from reader.learn(Extent(), Subject([column]))
    low, high = extent.min.value.array.item(), extent.max.value.array.item()
    if low == high:
        low, high, bars = low - 0.5, high + 0.5, 1
    binning = Step.of(Bin(bars, "uniform", "left", None), (column,), extent)
    counts = yield from _counts(binning.outputs[0], range(bars))
    edges = axis_values(np.linspace(low, high, bars + 1), field.dtype)
    return Bars(field, pl.DataFrame({"start": edges[:-1], "end": edges[1:], "count": counts}))


def _counts(column: Column, values: Sequence[object]) -> Asking[list[int]]:
    counts = yield from ask(ValueCounts(len(values)), [column])
    assert counts is not None
    found = dict(counts.rows())
    return [found.get(value, 0) for value in values]


def axis_values[Ticks: (Floats, pl.Series)](ticks: Ticks, dtype: pl.DataType) -> Ticks:
    """Convert to what the axis shows: epoch milliseconds, seconds or hours for temporal dtypes."""
    if not dtype.is_temporal():
        return ticks
    unit = 3600e9 if isinstance(dtype, pl.Time) else 1e9 if isinstance(dtype, pl.Duration) else 1e6
    return ticks * (dtypes.tick(dtype) / unit)


def bin_edges(column: Column) -> list[float]:
    """Return an output's bin edges in the units of its input, if it has one set of them."""
    step = column.step
    if step is None or not isinstance(step.transform, Bin):
        return []
    if not 1 < step.transform.count <= _MOST_MARKS:
        return []
    binned = step.inputs[0]
    earlier = invertible_steps(binned)
    if any(each.groups for each in [step, *earlier]) or (binned.step and not earlier):
        return []
    found = step.transform.report(step.stats, step.field)["edges"]
    assert isinstance(found, Breakpoints)
    edges, dtype = pl.Series("edge", found.points.value.array), binned.dtype
    if earlier:
        undo = inverse_expr({"edge": binned}, "null", "edge", pl.col("edge"), strict=False)
        edges = edges.to_frame().select(undo).to_series()
        edges, dtype = edges.to_physical().cast(pl.Float64).drop_nulls(), earlier[-1].field.dtype
    return axis_values(edges.filter(edges.is_finite()).to_numpy(), dtype).tolist()


def sample(frame: AnyFrame, names: Sequence[str], size: int) -> pl.DataFrame:
    """Return about `size` rows, the same ones on every run."""
    rows = frame.lazy().select(map(named, names))
    step = -(-rows.select(pl.len()).collect().item() // size)
    if step <= 1:
        return rows.collect()
    # By hash, as every n-th row could fall in step with a period in the data.
    index = "__polars_scale_row"
    return rows.with_row_index(index).filter(pl.col(index).hash() % step == 0).drop(index).collect()
