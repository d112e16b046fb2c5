"""What `Transformer` needs to know of the steps behind a fit's outputs."""

from collections.abc import Iterator

import polars as pl

from polars_scale._fitted.fitted import Fitted
from polars_scale._plan.graph import Column, inputs_behind, steps_behind
from polars_scale._statistics.base import Role

_ENCODERS = ("onehot", "cyclic", "spline")


def encoded_inputs(fitted: Fitted) -> set[str]:
    """Return the input columns that go into an encoder, through any earlier steps."""
    steps = steps_behind(fitted._outputs.values())
    encoded = (step.inputs[0] for step in steps if step.transform.name in _ENCODERS)
    return {name for column in encoded for name in _sources(column)}


def guide_inputs(fitted: Fitted, *roles: Role) -> set[str]:
    """Return the input columns behind the steps' guides of these roles."""
    steps = steps_behind(fitted._outputs.values(), to_learn=True)
    guides = (step.guides[role] for step in steps for role in roles if role in step.guides)
    return set(inputs_behind(guides, to_learn=True))


def _sources(column: Column) -> Iterator[str]:
    """Yield the input columns whose values a column is made of, which group keys are not."""
    if column.step is None:
        yield str(column.origin)
    else:
        for earlier in column.step.inputs:
            yield from _sources(earlier)


def decoded(fitted: Fitted, frame: pl.DataFrame, name: str) -> pl.Series:
    """Return an input column from its indicators in `frame`, or nulls if it has none."""
    names = {column.origin: output for output, column in fitted._outputs.items()}
    for step in steps_behind(fitted._outputs.values()):
        if step.transform.name != "onehot" or step.inputs[0].origin != name:
            continue
        outputs = [names[column.origin] for column in step.outputs if column.origin in names]
        if outputs and len(outputs) == len(step.outputs):
            categories: pl.Series = step.transform.parameters(
                step.stats, step.stats, step.field
            ).categories
            weights = frame[outputs].cast(pl.Float64).fill_nan(None)
            if step.transform.options["drop_first"]:
                weights.insert_column(0, (1 - weights.sum_horizontal()).alias(name))
            largest = pl.when(pl.min_horizontal(pl.all().is_not_null()), pl.max_horizontal("*") > 0)
            place = largest.then(pl.concat_list(pl.all()).list.arg_max())
            found = categories.gather(weights.select(place).to_series()).alias(name)
            return found.cast(step.field.dtype) if step.field.dtype == pl.Enum else found
    return pl.repeat(None, frame.height, dtype=pl.Float64, eager=True).alias(name)
