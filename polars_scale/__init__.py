"""Feature scaling for Polars: lazy, right on dirty data, and reusable on new data.

Importing this package adds the `.scale` namespace to expressions and Series.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from polars_scale._core.errors import DataError
    from polars_scale._fitted.api import fit, fit_transform, load
    from polars_scale._fitted.fitted import Fitted
    from polars_scale._from_sklearn.api import from_sklearn
    from polars_scale._namespace.across import interact, normalize_rows, polynomial
    from polars_scale._namespace.expr import ScaleExpr, col, shared, wrap
    from polars_scale._select.api import (
        score_features,
        select_from_model,
        select_recursive,
        select_stepwise,
        select_univariate,
    )
    from polars_scale._select.selection import Selection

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

# Everything loads on first use, as NumPy alone would double the time to import Polars.
_HOMES = {
    "_core.errors": ("DataError",),
    "_namespace.across": ("interact", "normalize_rows", "polynomial"),
    "_namespace.expr": ("ScaleExpr", "col", "shared", "wrap"),
    "_fitted.api": ("fit", "fit_transform", "load"),
    "_fitted.fitted": ("Fitted",),
    "_from_sklearn.api": ("from_sklearn",),
    "_select.api": (
        "score_features",
        "select_from_model",
        "select_recursive",
        "select_stepwise",
        "select_univariate",
    ),
    "_select.selection": ("Selection",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return import_module(f"{__name__}.plot")
        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(
                    name, getattr(import_module(f"{__name__}.{home}"), name)
                )
        hint = "; import it from polars_scale.sklearn" if name == "Transformer" else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")

    def __dir__() -> list[str]:
        return sorted([*__all__, "plot", "__version__"])


@pl.api.register_expr_namespace("scale")
@pl.api.register_series_namespace("scale")
class _Scale:
    """Stands in for the two namespaces, so that they too load on first use."""

    def __new__(cls, owner: pl.Expr | pl.Series) -> object:  # type: ignore[misc]
        if isinstance(owner, pl.Series):
            from polars_scale._namespace.series import SeriesScale

            return SeriesScale(owner)
        from polars_scale._namespace.expr import ExprScale

        return ExprScale(owner)
