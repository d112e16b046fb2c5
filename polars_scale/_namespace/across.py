"""Expressions that combine several columns."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from polars_scale._namespace.base import written
from polars_scale._namespace.expr import ScaleExpr, built
from polars_scale._plan.recipe import Apply, as_exprs
from polars_scale._transforms.base import AnyTransform
from polars_scale._transforms.products import Interact, NormalizeRows, Polynomial

type Columns = str | pl.Expr | Iterable[str | pl.Expr]


def _across(transform: AnyTransform, **sides: Columns) -> ScaleExpr:
    exprs = [as_exprs([side]) for side in sides.values()]
    for (name, given), side in zip(sides.items(), exprs, strict=True):
        if not side or any(expr.meta.is_literal() for expr in side):
            raise ValueError(
                f"`{name}` must be one or more column names or expressions, got {given!r}"
            )
    options = {name: value for name, value in transform.options.items() if name != "left"}
    text = written(f"ps.{transform.name}", tuple(sides.values()), options)
    return built(Apply(transform, tuple(map(tuple, exprs)), written=text))


def polynomial(columns: Columns, degree: int = 2, *, interaction_only: bool = False) -> ScaleExpr:
    """Multiply columns in every way, from degree 2 up. Learns nothing.

    The outputs are floats in scikit-learn's order, missing where a factor is.

    Parameters
    ----------
    columns
        Names, selectors or expressions.
    degree
        The highest total power.
    interaction_only
        Leave out the terms in which a column occurs twice.

    Examples
    --------
    >>> pl.DataFrame({"a": [2], "b": [3]}).select(ps.polynomial(["a", "b"])).to_dicts()
    [{'a^2': 4.0, 'a*b': 6.0, 'b^2': 9.0}]
    """
    return _across(Polynomial(degree, interaction_only), columns=columns)


def interact(left: Columns, right: Columns) -> ScaleExpr:
    """Multiply each column on the left with each on the right. Learns nothing.

    The outputs are floats named `left*right`, missing where a factor is.

    Examples
    --------
    >>> frame = pl.DataFrame({"a": [2], "b": [3], "x": [10]})
    >>> frame.select(ps.interact(["a", "b"], "x")).to_dicts()
    [{'a*x': 20.0, 'b*x': 30.0}]
    """
    return _across(Interact(0), left=left, right=right)


def normalize_rows(columns: Columns, norm: Literal["l1", "l2", "max"] = "l2") -> ScaleExpr:
    """Divide each row of the columns by its norm. Learns nothing.

    The outputs are floats under the inputs' names. A row of zeros stays so. A row with a
    null or NaN has no norm, so all of it is missing. Infinities are left out of the norm.

    Examples
    --------
    >>> pl.DataFrame({"a": [3], "b": [4]}).select(ps.normalize_rows(["a", "b"])).to_dicts()
    [{'a': 0.6, 'b': 0.8}]
    """
    return _across(NormalizeRows(norm), columns=columns)
