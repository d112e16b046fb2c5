"""What a weight may be: a finite number that is not negative."""

import numpy as np
import polars as pl

from polars_scale._core.arrays import Floats
from polars_scale._core.errors import DataError, Problem
from polars_scale._formula.functions import require
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Operand


def _problem(column: str) -> Problem:
    return Problem(
        column,
        "has weights that are negative, missing or infinite",
        "give 0 to the rows that should not count",
        ("",),
    )


def checked_weights(weights: pl.Series) -> Floats:
    """Return a batch's weights, which may be a view that must not be changed."""
    values = weights.cast(pl.Float64).to_numpy()
    # A null has become NaN, which fails both comparisons.
    if len(values) and not (values.min() >= 0 and values.max() < np.inf):
        first = int(np.argmin((values >= 0) & (values < np.inf)))
        shown = "null" if weights[first] is None else weights[first]
        raise DataError(_problem(weights.name).sentence(f"such as {shown}"))
    return values


def inline_weights(weights: Operand) -> Node:
    """Return each row's weight as Float64, or raise when the query meets a bad one."""
    value = weights.value
    bad = value.test("is_null") | ~value.test("is_finite") | (value < 0)
    return require(value, bad=bad, problem=_problem(weights.field.name), shown=(weights.raw,))
