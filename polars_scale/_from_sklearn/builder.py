"""Adding steps to a fit, and what must be remembered of each column on the way."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator

from polars_scale._core import dtypes
from polars_scale._core.arrays import Array
from polars_scale._core.dtypes import FLOAT64
from polars_scale._format.layout import Unseen
from polars_scale._formula.records import NOTHING, Record
from polars_scale._from_sklearn.steps import FIGURES, Entrance
from polars_scale._plan.graph import Column, Step, steps_behind
from polars_scale._plan.planner import Planner
from polars_scale._transforms.base import AnyTransform

X = pl.col("0")
"""The first column that `Builder.computed` is given."""

FLOAT32_ARITHMETIC = "arithmetic in Float32"
_ARITHMETIC = ("sklearn_scale", "polynomial", "expression")


class Feature(NamedTuple):
    """One column of what scikit-learn passes from one estimator to the next."""

    column: Column
    rounded_by: str | None = None
    """The estimator since which its last bits may differ from scikit-learn's."""
    is_sparse: bool = False
    is_filled: bool = False
    """Whether an imputer has left it no missing value."""

    @property
    def name(self) -> str:
        return self.column.name

    def renamed(self, name: str) -> Feature:
        return self._replace(column=self.column.renamed(name))

    def became(self, column: Column, *, rounded_by: BaseEstimator | None = None) -> Feature:
        cause = self.rounded_by if rounded_by is None else type(rounded_by).__name__
        return self._replace(column=column, rounded_by=cause)


def refusal(estimator: object, what: str, remedy: str) -> ValueError:
    return ValueError(f"from_sklearn cannot match {type(estimator).__name__} {what}; {remedy}")


def check_exact(estimator: BaseEstimator, feature: Feature) -> None:
    """Refuse to compare values that a last bit could put on the other side of an edge."""
    if feature.rounded_by is not None:
        is_narrow = feature.rounded_by == FLOAT32_ARITHMETIC
        raise refusal(
            estimator,
            f"after {feature.rounded_by} on column {feature.name!r}, as rounding would decide "
            "the result for tied values",
            "fit again on Float64" if is_narrow else "give it the raw column, or use ps.fit",
        )


def check_precision(estimator: BaseEstimator, feature: Feature, seen: Array) -> None:
    """Refuse to compare with results of Float32 arithmetic, given some that the estimator saw.

    Most estimators keep no trace of that but the values, which fit Float32 without being round.
    """
    if not any(step.transform.name in _ARITHMETIC for step in steps_behind([feature.column])):
        return
    seen = seen[np.abs(seen) < np.finfo(np.float32).max]
    is_round = np.abs(seen - np.round(seen * 2.0**12) / 2.0**12) < 1e-12
    if (seen.astype(np.float32) == seen).all() and not is_round.all():
        check_exact(estimator, feature._replace(rounded_by=FLOAT32_ARITHMETIC))


class Builder:
    """Makes the steps of one fit, and finds the dtypes of its inputs from their uses."""

    def __init__(self, schema: Mapping[str, pl.DataType]) -> None:
        self.schema = dict(schema)
        self.unseen: Unseen | None = None
        self._transforms: dict[AnyTransform, AnyTransform] = {}

    def typed(self, column: Column, dtype: pl.DataType) -> Column:
        """Give an input its dtype, which is this one unless another is already known."""
        if not isinstance(column.origin, str):
            return column
        return column._replace(dtype=self.schema.setdefault(column.origin, dtype))

    def read_as(self, estimator: BaseEstimator, feature: Feature, dtype: pl.DataType) -> Column:
        column = self.typed(feature.column, dtype)
        if dtypes.family(column.dtype) != dtypes.family(dtype):
            what = f"on column {column.name!r}, which it takes as {dtype} but is {column.dtype}"
            raise refusal(estimator, what, "give the column one dtype throughout, and fit again")
        return column

    def entered(
        self,
        estimator: BaseEstimator,
        feature: Feature,
        dtype: pl.DataType = FLOAT64,
        figures: Record = NOTHING,
    ) -> Column:
        """Return the column as an estimator reads it, behind a step that `updated` refuses."""
        column = self.read_as(estimator, feature, dtype)
        kind = next(name for name, record in FIGURES.items() if record is type(figures))
        return self.one(Entrance(kind, dtype.is_float()), column, figures)

    def step(
        self, transform: AnyTransform, columns: Sequence[Column], stats: Record | None = None
    ) -> Sequence[Column]:
        # Alike steps share one object, by which the NumPy engine runs them together.
        step = Step.of(self._transforms.setdefault(transform, transform), tuple(columns), stats)
        if step.learned is not None and step.statistic is not None:
            step.statistic.validate(step.stats)
            step.learned.is_verbatim = True
        return step.outputs

    def one(self, transform: AnyTransform, column: Column, stats: Record | None = None) -> Column:
        return self.step(transform, [column], stats)[0]

    def computed(self, expr: pl.Expr, *columns: Column) -> Column:
        """Plan a row-wise expression of columns that it calls "0", "1" and so on."""
        planner = Planner({}, {str(i): column for i, column in enumerate(columns)})
        (result,) = planner.plan([expr]).values()
        return result.renamed(columns[0].name) if columns else result


def is_missing(column: Column) -> pl.Expr:
    """Test `X` for null and NaN, which a column of integers in training may have later."""
    return X.cast(FLOAT64).is_nan().fill_null(True) if column.dtype.is_numeric() else X.is_null()
