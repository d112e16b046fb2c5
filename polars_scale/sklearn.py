"""`.scale` expressions as a step of a scikit-learn pipeline."""

import re
import warnings
from collections.abc import Iterable
from copy import copy
from typing import Literal, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_scale._core import arguments
from polars_scale._core.extras import require_extra
from polars_scale._engines.polars.scopes import named
from polars_scale._fitted.api import fit
from polars_scale._fitted.fitted import Fitted
from polars_scale._namespace.expr import wrap
from polars_scale._plan.recipe import as_exprs
from polars_scale._plan.schema import raise_problems

require_extra("sklearn", "sklearn", "polars_scale.sklearn")

from sklearn import get_config  # noqa: E402
from sklearn.base import BaseEstimator, TransformerMixin  # noqa: E402
from sklearn.utils import Tags  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402

from polars_scale._sklearn import steps  # noqa: E402
from polars_scale._sklearn.tables import Input, Kind, Output, Table  # noqa: E402

__all__ = ["Transformer"]

Exprs: TypeAlias = pl.Expr | Iterable[pl.Expr]

# An array's column within an output's name. What follows "_" may be a category that looks like one.
_NUMBERED = re.compile(r"(?<![^\W_])(x\d+)(_[^*]*|\b)")


class Transformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """Fits `.scale` expressions on each training set, and applies them as `with_columns` does.

    It takes a Polars or pandas frame or an array, and returns the same kind unless `set_output`
    says otherwise. `onehot` and `cyclic` replace their input. Other columns that no expression
    writes pass through as they are. Columns without names are called `x0`, `x1` and so on.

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
        *exprs: Exprs,
        unseen: Literal["raise", "null", "global"] = "raise",
        **named_exprs: Exprs,
    ) -> None:
        # scikit-learn rebuilds an estimator from `get_params`, which has them all as `exprs`.
        given = named_exprs.pop("exprs", [])
        more = [*as_exprs(exprs), *(_aliased(*pair) for pair in named_exprs.items())]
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Input, y: object = None) -> Self:
        """Learn the statistics from `X`. `y` is ignored."""
        table = Table.of(X)
        frame = table.read(table.names)
        fitted = fit(frame, self.exprs, unseen=self.unseen, progress=False)
        replaced = steps.encoded_inputs(fitted).difference(fitted.outputs)
        self._ends_ = _fit_ends(fitted, frame)
        self._names_in_ = table.names
        self._names_out_ = [
            name for name in dict.fromkeys(table.names + fitted.outputs) if name not in replaced
        ]
        self.fitted_, self.n_features_in_ = fitted, len(table.names)
        if table.has_names:
            self.feature_names_in_ = np.array(table.names, object)
        elif self._has_names:
            del self.feature_names_in_
        return self

    def transform(self, X: Input) -> Output:
        """Apply the fit. The columns come in the order of `get_feature_names_out`."""
        check_is_fitted(self)
        table = self._matched(X, self._names_in_)
        if table.has_names != self._has_names:
            # These are scikit-learn's own words, which users' filters match.
            warnings.warn(
                "X has feature names, but Transformer was fitted without feature names"
                if table.has_names
                else "X does not have valid feature names, but Transformer was fitted with them",
                stacklevel=2,
            )
        result = self.fitted_.transform(table.collect(self.fitted_.inputs))
        return table.with_columns(result[self.fitted_.outputs], self._names_out_, self._kind(table))

    def inverse_transform(self, X: Input) -> Output:
        """Return the input columns, in their original units where those can be recovered.

        A value that no input maps to, such as 1.1 after `quantile`, gives the nearest end of
        the training values. An input that `cyclic` or one-hot bins replaced comes back missing.
        """
        check_is_fitted(self)
        table, fitted = self._matched(X, self._names_out_), self.fitted_
        replaced = set(self._names_in_).difference(self._names_out_)
        frame = table.collect(
            dict.fromkeys(n for n in fitted.inputs + fitted.outputs if n not in replaced)
        )
        frame = frame.with_columns(steps.decoded(fitted, frame, name) for name in replaced)
        result = fitted.inverse(self._reachable(frame))
        written = result[[*replaced, *fitted.outputs]]
        return table.with_columns(written, self._names_in_, self._kind(table))

    def get_feature_names_out(
        self, input_features: Iterable[str] | None = None
    ) -> NDArray[np.object_]:
        """Return the names of the columns that `transform` gives.

        After a fit on an array, `input_features` stand in for `x0`, `x1` and so on.
        """
        check_is_fitted(self)
        given = self._names_in_ if input_features is None else list(input_features)
        if len(given) != self.n_features_in_:
            raise ValueError(
                "input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(given)}"
            )
        if given == self._names_in_:
            return np.array(self._names_out_, object)
        if self._has_names:
            raise ValueError(f"input_features is not equal to feature_names_in_, got {given[:20]}")
        names = dict(zip(self._names_in_, given, strict=True))

        def renamed(found: re.Match[str]) -> str:
            return f"{names.get(found[1], found[1])}{found[2]}"

        return np.array([_NUMBERED.sub(renamed, name) for name in self._names_out_], object)

    def set_output(
        self, *, transform: Literal["default", "pandas", "polars"] | None = None
    ) -> Self:
        """Choose the kind of frame to return. `"default"` is the kind that was given."""
        if transform is not None:
            arguments.choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": transform}
        return self

    @property
    def _has_names(self) -> bool:
        return hasattr(self, "feature_names_in_")

    def _matched(self, X: Input, names: list[str]) -> Table:
        """Find the columns by name if both sides have names, and otherwise by position."""
        table = Table.of(X).collected()
        present = set(table.names)
        missing = [name for name in names if name not in present]
        if table.has_names and (self._has_names or not missing):
            raise_problems(missing, [])
            return table
        if len(table.names) != len(names):
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(names)} features as input"
            )
        return table.renamed(names)

    def _reachable(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Move each value that has no inverse to the nearest end of the training outputs."""
        if self._ends_ is None:
            return frame
        inverted, clipped = self.fitted_.inverse(frame, strict=False), self._ends_.transform(frame)
        return frame.with_columns(
            pl.when(inverted[name].is_null()).then(clipped[name]).otherwise(frame[name]).alias(name)
            for name in self._ends_.outputs
        )

    def _kind(self, table: Table) -> Kind:
        chosen = getattr(self, "_sklearn_output_config", {})
        kind: Kind | Literal["default"] = chosen.get("transform", get_config()["transform_output"])
        return table.kind if kind == "default" else kind


def _aliased(name: str, expr: Exprs) -> pl.Expr:
    if not isinstance(expr, pl.Expr):
        raise TypeError(f"`{name}` is neither an option nor an expression, got {expr!r}")
    return expr.alias(name)


def _fit_ends(fitted: Fitted, frame: pl.DataFrame | pl.LazyFrame) -> Fitted | None:
    """Fit a clip to the training range of each output that cannot invert every number."""
    clips = []
    for name, keys in steps.bounded_outputs(fitted).items():
        clip = wrap(named(name)).scale.winsorize(quantiles=(0, 1))
        clips.append(clip.over([named(key) for key in keys]) if keys else clip)
    if not clips:
        return None
    outputs = (
        fitted.transform(frame.lazy())
        if isinstance(frame, pl.LazyFrame)
        else fitted.transform(frame)
    )
    return fit(outputs, clips, unseen="global", progress=False)
