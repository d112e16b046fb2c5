"""Feature scaling for Polars: lazy, right on dirty data, and reusable on new data.

Importing this package adds the `.scale` namespace to expressions and Series.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import polars as pl

# Everything loads on first use, as NumPy alone would double the time to import Polars.
lazy from polars_scale._core.errors import DataError
lazy from polars_scale._fitted.api import fit, fit_transform, load
lazy from polars_scale._fitted.fitted import Fitted
lazy from polars_scale._from_sklearn.api import from_sklearn
lazy from polars_scale._namespace.across import interact, normalize_rows, polynomial
lazy from polars_scale._namespace.expr import ExprScale, ScaleExpr, col, shared, wrap
lazy from polars_scale._namespace.series import SeriesScale
lazy from polars_scale._select.api import (
    score_features,
    select_from_model,
    select_recursive,
    select_stepwise,
    select_univariate,
)
lazy from polars_scale._select.selection import Selection

__version__ = "0.2.0"

__all__ = [
    "DataError",
    "Fitted",
    "ScaleExpr",
    "Selection",
    "col",
    "fit",
    "fit_transform",
    "from_sklearn",
    "interact",
    "load",
    "normalize_rows",
    "polynomial",
    "score_features",
    "select_from_model",
    "select_recursive",
    "select_stepwise",
    "select_univariate",
    "shared",
    "wrap",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return import_module(f"{__name__}.plot")
        hint = "; import it from polars_scale.sklearn" if name == "Transformer" else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")

    def __dir__() -> list[str]:
        return sorted([*__all__, "plot", "__version__"])


@pl.api.register_expr_namespace("scale")
@pl.api.register_series_namespace("scale")
class _Scale:
    """Stands in for the two namespaces, so that they too load on first use."""

    def __new__(cls, owner: pl.Expr | pl.Series) -> object:  # type: ignore[misc]
        return SeriesScale(owner) if isinstance(owner, pl.Series) else ExprScale(owner)
