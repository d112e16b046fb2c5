"""What `Transformer` needs to know of the steps behind a fit's outputs."""

from collections.abc import Collection, Iterator
from typing import get_args

import polars as pl

from polars_scale._fitted.fitted import Fitted
from polars_scale._plan.graph import Column, Step, inputs_behind, steps_behind
from polars_scale._statistics.base import Role

_ENCODERS = ("onehot", "cyclic", "spline")


def encoded_inputs(fitted: Fitted) -> set[str]:
    """Return the input columns that go into an encoder, through any earlier steps."""
    steps = steps_behind(fitted._outputs.values())
    encoded = (step.inputs[0] for step in steps if step.transform.name in _ENCODERS)
    return {name for column in encoded for name in _sources(column)}


def guide_inputs(fitted: Fitted) -> dict[Role, set[str]]:
    """Return the input columns behind the steps' guides of each role."""
    guides: dict[Role, list[Column]] = {role: [] for role in get_args(Role)}
    for step in steps_behind(fitted._outputs.values(), to_learn=True):
        for role, column in step.guides.items():
            guides[role].append(column)
    return {role: set(inputs_behind(columns, to_learn=True)) for role, columns in guides.items()}


def _sources(column: Column) -> Iterator[str]:
    """Yield the input columns whose values a column is made of, which group keys are not."""
    if column.step is None:
        yield str(column.origin)
    else:
        for earlier in column.step.inputs:
            yield from _sources(earlier)


def decoded(fitted: Fitted, frame: pl.DataFrame, inputs: Collection[str]) -> list[pl.Series]:
    """Return input columns from their indicators in `frame`, or nulls for one that has none."""
    if not inputs:
        return []
    names = {column.origin: output for output, column in fitted._outputs.items()}
    found: dict[str, pl.Series] = {}
    for step in steps_behind(fitted._outputs.values()):
        if step.transform.name != "onehot" or not step.outputs:
            continue
        source = step.inputs[0].origin
        is_wanted = isinstance(source, str) and source in inputs and source not in found
        if is_wanted and all(column.origin in names for column in step.outputs):
            indicators = frame[[names[column.origin] for column in step.outputs]]
            found[str(source)] = _category(step, indicators)
    blank = pl.repeat(None, frame.height, dtype=pl.Float64, eager=True)
    return [found.get(name, blank).alias(name) for name in inputs]


def _category(onehot: Step, indicators: pl.DataFrame) -> pl.Series:
    """Return the category of each row's largest indicator, if none is missing and one is set."""
    field, stats = onehot.field, onehot.stats
    categories: pl.Series = onehot.transform.parameters(stats, stats, field).categories
    weights = indicators.cast(pl.Float64).fill_nan(None)
    if onehot.transform.options["drop_first"]:
        weights.insert_column(0, (1 - weights.sum_horizontal()).alias("__polars_scale_first"))
    is_set = pl.when(pl.min_horizontal(pl.all().is_not_null()), pl.max_horizontal("*") > 0)
    place = is_set.then(pl.concat_list(pl.all()).list.arg_max())
    found = categories.gather(weights.select(place).to_series())
    return found.cast(field.dtype) if field.dtype == pl.Enum else found
