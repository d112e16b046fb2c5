"""`.scale` expressions as a step of a scikit-learn pipeline."""

import re
import warnings
from collections.abc import Collection, Iterable
from copy import copy
from typing import Literal, Self, get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from polars_scale._core import arguments
from polars_scale._core.errors import DataError
from polars_scale._core.extras import require_extra
from polars_scale._fitted.fitted import Fitted
from polars_scale._fitted.learn import Exprs, aliased, checked_exprs
from polars_scale._format.layout import Remainder, Unseen
from polars_scale._plan.recipe import as_exprs
from polars_scale._plan.schema import raise_problems
from polars_scale._scan.parts import AnyFrame
from polars_scale._scan.passes import columns_of

require_extra("sklearn", "sklearn", "polars_scale.sklearn")

from sklearn import get_config  # noqa: E402
from sklearn.base import BaseEstimator, TransformerMixin  # noqa: E402
from sklearn.utils import Tags  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402

from polars_scale._sklearn import guides, steps  # noqa: E402
from polars_scale._sklearn.ends import Ends  # noqa: E402
from polars_scale._sklearn.tables import Input, Kind, Output, Table  # noqa: E402

__all__ = ["Transformer"]

# An array's column within an output's name. What follows "_" may be a category that looks like one.
_NUMBERED = re.compile(r"(?<![^\W_])(x\d+)(_[^*]*|\b)")


class Transformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """Fits `.scale` expressions on each training set, and applies them as `with_columns` does.

    It takes a Polars or pandas frame or an array, and returns the same kind unless `set_output`
    says otherwise. `onehot`, `cyclic` and `spline` replace their input, and a column that is only
    a target, weights or fold is left out. Other columns that no expression writes pass through
    as they are. Columns without names are called `x0`, `x1` and so on.

    Parameters
    ----------
    *exprs, **named_exprs
        As in `ps.fit`. A grid search sets them as the parameter `exprs`.
    remainder, unseen
        As in `ps.fit`.

    Attributes
    ----------
    fitted_
        The `Fitted`, with its `stats`. It keeps the inputs that an encoder replaces here, so to
        serve exactly this step's columns, save `ps.from_sklearn(step)`.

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
        remainder: Remainder = "keep",
        unseen: Unseen = "raise",
        **named_exprs: Exprs,
    ) -> None:
        # scikit-learn rebuilds an estimator from `get_params`, which has them all as `exprs`.
        given = named_exprs.pop("exprs", [])
        more = [*as_exprs(exprs), *(aliased(*pair) for pair in named_exprs.items())]
        self.exprs = [*as_exprs([given]), *more] if more else given
        self.remainder, self.unseen = remainder, unseen

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return ["exprs", "remainder", "unseen"]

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

    def fit(
        self, X: Input, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the statistics from `X`.

        `y` is the `target`, and `sample_weight` the `weights`, that steps name and `X` lacks.
        Weights that no step would use are an error. A `fold` that `X` lacks is dealt at random.
        """
        self._fit(Table.of(X), y, sample_weight)
        return self

    def fit_transform(
        self, X: Input, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Output:
        """Fit, and transform the same rows. With dealt folds too, none sees its own target."""
        table = Table.of(X).collected()
        frame = self._fit(table, y, sample_weight)
        assert isinstance(frame, pl.DataFrame)
        return self._transformed(table, frame)

    def transform(self, X: Input) -> Output:
        """Apply the fit. The columns come in the order of `get_feature_names_out`."""
        check_is_fitted(self)
        table = self._matched(X, self._names_in_, self._unneeded_)
        if table.has_names != self._has_names:
            # These are scikit-learn's own words, which users' filters match.
            warnings.warn(
                "X has feature names, but Transformer was fitted without feature names"
                if table.has_names
                else "X does not have valid feature names, but Transformer was fitted with them",
                stacklevel=2,
            )
        folds = [name for name in self._folds_ if name in table.names]
        return self._transformed(table, table.collect(dict.fromkeys(self.fitted_.inputs + folds)))

    def inverse_transform(self, X: Input) -> Output:
        """Return the input columns, in their original units where those can be recovered.

        A value that no input maps to, such as 1.1 after `quantile`, gives the nearest end of
        the training values. An input that was left out comes back missing, unless it is the
        category of a `onehot`.
        """
        check_is_fitted(self)
        table, fitted = self._matched(X, self._names_out_), self.fitted_
        kept = set(self._names_out_)
        frame = table.collect(dict.fromkeys(n for n in fitted.inputs + fitted.outputs if n in kept))
        replaced = steps.encoded_inputs(fitted) - kept
        frame = frame.with_columns(steps.decoded(fitted, frame, replaced))
        try:
            result = fitted.inverse(self._ends_.reachable(fitted, frame) if self._ends_ else frame)
        except DataError as error:
            if "strict=False" in str(error):
                error.add_note("`strict` is an option of fitted_.inverse, not of inverse_transform")
            raise
        lost = [name for name in self._names_in_ if name not in kept and name not in replaced]
        written = result[[*replaced, *fitted.outputs]].with_columns(
            pl.lit(None, pl.Float64).alias(name) for name in lost
        )
        return table.with_columns(columns_of(written), self._names_in_, self._kind(table))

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

    def _fit(self, table: Table, y: ArrayLike | None, sample_weight: ArrayLike | None) -> AnyFrame:
        """Learn, and return the rows in Polars with any dealt folds."""
        arguments.choice("unseen", self.unseen, get_args(Unseen))
        arguments.choice("remainder", self.remainder, get_args(Remainder))
        exprs, frame, beside = checked_exprs([self.exprs], {}), table.read(table.names), {}
        if absent := guides.absent_guides(table.names, exprs):
            frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
            beside = guides.supplied(absent, frame.height, {"target": y, "weights": sample_weight})
        fitted = guides.fit_beside(frame, beside, exprs, self.unseen, self.remainder)
        if sample_weight is not None:
            guides.check_weights_are_used(fitted, absent)
        if dealt := [beside[name] for name, role in absent.items() if role == "fold"]:
            frame = frame.with_columns(dealt)
        self._ends_ = Ends.of(fitted, frame)
        by_role = steps.guide_inputs(fitted)
        self._folds_ = sorted(by_role["fold"].difference(absent))
        self._name_columns(fitted, table.names, set().union(*by_role.values()))
        self.fitted_, self.n_features_in_ = fitted, len(table.names)
        if table.has_names:
            self.feature_names_in_ = np.array(table.names, object)
        elif self._has_names:
            del self.feature_names_in_
        return frame

    def _name_columns(self, fitted: Fitted, names: list[str], guiding: set[str]) -> None:
        if self.remainder == "drop":
            left_out = set(names)
        else:
            only_guides = guiding.difference(fitted.inputs)
            left_out = (steps.encoded_inputs(fitted) | only_guides).difference(fitted.outputs)
        passing = [name for name in names if name not in left_out]
        self._names_in_, self._names_out_ = names, list(dict.fromkeys(passing + fitted.outputs))
        self._unneeded_ = left_out.difference(fitted.inputs)

    def _transformed(self, table: Table, frame: pl.DataFrame) -> Output:
        result = columns_of(self.fitted_.transform(frame))
        written = {name: result[name] for name in self.fitted_.outputs}
        return table.with_columns(written, self._names_out_, self._kind(table))

    def _matched(self, X: Input, names: list[str], unneeded: Collection[str] = ()) -> Table:
        """Find the columns by name if both sides have names, and otherwise by position."""
        table = Table.of(X).collected()
        present = set(table.names)
        missing = [name for name in names if name not in present and name not in unneeded]
        if table.has_names and (self._has_names or not missing):
            raise_problems(missing, [])
            return table
        if len(table.names) != len(names):
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(names)} features as input"
            )
        return table.renamed(names)

    def _kind(self, table: Table) -> Kind:
        chosen = getattr(self, "_sklearn_output_config", {})
        kind: Kind | Literal["default"] = chosen.get("transform", get_config()["transform_output"])
        return table.kind if kind == "default" else kind
