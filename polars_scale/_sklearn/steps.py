"""What `Transformer` needs to know of the steps behind a fit's outputs."""

from collections.abc import Iterator

import polars as pl

from polars_scale._fitted.fitted import Fitted
from polars_scale._plan.graph import Column, steps_behind
from polars_scale._plan.inverse import invertible_steps

_ENCODERS = ("onehot", "cyclic")
# No input maps to some values of these steps, such as a quantile's level above 1.
_BOUNDED = ("quantile", "boxcox", "yeojohnson", "exp", "expm1")


def encoded_inputs(fitted: Fitted) -> set[str]:
    """Return the input columns that go into a `onehot` or `cyclic`, through any earlier steps."""
    steps = steps_behind(fitted._outputs.values())
    encoded = (step.inputs[0] for step in steps if step.transform.name in _ENCODERS)
    return {name for column in encoded for name in _sources(column)}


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


def bounded_outputs(fitted: Fitted) -> dict[str, list[str]]:
    """Return the outputs that cannot invert every number, each with its group keys."""
    bounded = {}
    for name, column in fitted._outputs.items():
        steps = invertible_steps(column)
        if any(step.transform.name in _BOUNDED for step in steps):
            keys = (key.field.name for step in steps if step.groups for key in step.groups.keys)
            bounded[name] = list(dict.fromkeys(keys))
    return bounded
