"""What a weight may be: a finite number that is not negative."""

import math

import numpy as np
import polars as pl

from polars_scale._core.arrays import Array, Flags, Floats
from polars_scale._core.errors import DataError, Problem
from polars_scale._formula.aggregates import Aggregate
from polars_scale._formula.functions import require, where
from polars_scale._formula.nodes import Node
from polars_scale._formula.operand import Operand
from polars_scale._statistics.base import Rows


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


def weighted_rows(values: pl.Series, has_weight: Flags) -> tuple[Array, Flags | slice]:
    """Return the usable values of the rows that have weight, and an index of their rows."""
    is_kept, found = has_weight, values
    if values.has_nulls():
        is_kept = is_kept & values.is_not_null().to_numpy()
        # NumPy would get integers with nulls as floats, and lose their digits.
        found = values.fill_null(0)
    array = found.to_numpy()
    if array.dtype.kind == "f" and not math.isfinite(found.sum()):
        is_kept = is_kept & np.isfinite(array)
    return (array, slice(None)) if is_kept.all() else (array[is_kept], is_kept)


def counted_rows(rows: Rows) -> tuple[Array, Floats, Flags | slice]:
    """Return the values of a batch that count, their weights, and an index of their rows."""
    weights = checked_weights(rows.guides["weights"])
    values, kept = weighted_rows(rows.series, weights > 0)
    return values, weights[kept], kept


def unless_weightless(result: Node, x: Operand, weights: Operand) -> Node:
    """Raise, as a fit would, where an inline step has usable values but none has weight."""
    problem = Problem(
        x.field.name,
        f"has values, or a group of them, whose weights in {weights.field.name!r} are all 0",
        "leave those rows out, or use ps.fit with unseen='null' or unseen='global'",
    )
    heaviest = Aggregate("max", where(x.is_usable, weights.value))
    return require(result, bad=heaviest.eq(0), problem=problem)
