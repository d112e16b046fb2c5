"""`.scale` expressions as a step of a scikit-learn pipeline."""

from collections.abc import Iterable
from copy import copy
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from polars_scale._core import arguments
from polars_scale._core.extras import require_extra
from polars_scale._expr.expr import as_exprs
from polars_scale._fit.api import fit
from polars_scale._fit.schema import raise_problems

require_extra("sklearn", "sklearn", "polars_scale.sklearn")

from sklearn import get_config  # noqa: E402
from sklearn.base import BaseEstimator, TransformerMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402

__all__ = ["Transformer"]


class Transformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """Fits `.scale` expressions on each training set, and applies them as `with_columns` does.

    It takes a Polars or pandas frame, and returns the same kind unless `set_output` says
    otherwise. Columns that no expression writes pass through. The columns of a NumPy array
    are called `x0`, `x1` and so on.

    Parameters
    ----------
    *exprs, **named_exprs
        As in `ps.fit`. A grid search sets them as the parameter `exprs`.
    unseen
        As in `ps.fit`.

    Attributes
    ----------
    fitted_
        The `Fitted`, with its `stats` and `save`.

    Examples
    --------
    >>> from polars_scale.sklearn import Transformer
    >>> step = Transformer(pl.col("x").scale.minmax()).fit(pl.DataFrame({"x": [0, 4]}))
    >>> step.transform(pl.DataFrame({"x": [1]})).item()
    0.25
    """

    def __init__(
        self,
        *exprs: pl.Expr | Iterable[pl.Expr],
        unseen: Literal["raise", "null", "global"] = "raise",
        **named_exprs: Any,
    ) -> None:
        # scikit-learn rebuilds an estimator from `get_params`, which has them all as `exprs`.
        given = named_exprs.pop("exprs", [])
        more = [*as_exprs(exprs), *(expr.alias(name) for name, expr in named_exprs.items())]
        self.exprs = [*as_exprs([given]), *more] if more else given
        self.unseen = unseen

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return ["exprs", "unseen"]

    def __sklearn_clone__(self) -> Self:
        # Expressions are immutable, so the clone can share them.
        clone = copy(self)
        for name in [name for name in vars(clone) if name.endswith("_")]:
            delattr(clone, name)
        return clone

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the statistics from `X`. `y` is ignored."""
        frame = _as_polars(X, None)
        self.fitted_ = fit(frame, self.exprs, unseen=self.unseen, progress=False)
        self.feature_names_in_ = np.array(frame.collect_schema().names(), object)
        self.n_features_in_ = len(self.feature_names_in_)
        return self

    def transform(self, X: Any) -> Any:
        """Apply the fit. The columns come in the order of `get_feature_names_out`."""
        check_is_fitted(self)
        names = self.feature_names_in_.tolist()
        return self._like(X, self.fitted_.transform(_in_order(_as_polars(X, names), names)))

    def inverse_transform(self, X: Any) -> Any:
        """Return the input columns, in their original units where those can be recovered."""
        frame = _as_polars(X, self.get_feature_names_out().tolist())
        return self._like(
            X, _in_order(self.fitted_.inverse(frame), self.feature_names_in_.tolist())
        )

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> Any:
        """Return the names of the columns that `transform` gives."""
        check_is_fitted(self)
        names = self.feature_names_in_.tolist()
        if input_features is not None and list(input_features) != names:
            raise ValueError(
                f"`input_features` must be the fitted names {names}, got {input_features!r}"
            )
        return np.array([*dict.fromkeys(names + self.fitted_.outputs)], object)

    def set_output(
        self, *, transform: Literal["default", "pandas", "polars"] | None = None
    ) -> Self:
        """Choose the kind of frame to return. `"default"` is the kind that was given."""
        if transform is not None:
            arguments.choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": transform}
        return self

    def _like(self, given: Any, result: pl.DataFrame | pl.LazyFrame) -> Any:
        frame = result.collect() if isinstance(result, pl.LazyFrame) else result
        kind = getattr(self, "_sklearn_output_config", {}).get(
            "transform", get_config()["transform_output"]
        )
        if kind == "pandas" or (kind == "default" and _is_pandas(given)):
            table = frame.to_pandas()
            return table.set_axis(given.index) if _is_pandas(given) else table
        return frame.to_numpy() if kind == "default" and isinstance(given, np.ndarray) else frame


def _is_pandas(table: Any) -> bool:
    return hasattr(table, "iloc") and hasattr(table, "columns")


def _as_polars(table: Any, names: list[str] | None) -> Any:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table
    if _is_pandas(table):
        return pl.from_pandas(table)
    if not isinstance(table, np.ndarray) or table.ndim != 2:
        raise TypeError(
            f"`X` must be a Polars or pandas frame or a 2-D array, got {type(table).__name__}"
        )
    return pl.from_numpy(table, names or [f"x{i}" for i in range(table.shape[1])], orient="row")


def _in_order(frame: Any, names: list[str]) -> Any:
    """Put columns in their training order, since the next step may go by position."""
    places = {name: i for i, name in enumerate(frame.collect_schema())}
    raise_problems([name for name in names if name not in places], [])
    return frame if list(places) == names else frame.select(pl.nth([places[n] for n in names]))
