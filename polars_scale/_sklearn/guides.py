"""The target, weights and folds that steps name, but that scikit-learn passes beside `X`."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_scale._core import dtypes
from polars_scale._fitted.api import fit
from polars_scale._fitted.fitted import Fitted
from polars_scale._fitted.learn import learn, reading
from polars_scale._format.layout import Remainder, Unseen
from polars_scale._plan.graph import Column, inputs_behind
from polars_scale._plan.planner import Context, Planner
from polars_scale._plan.recipe import Apply
from polars_scale._plan.schema import is_blank, raise_problems
from polars_scale._scan.parts import AnyFrame
from polars_scale._sklearn.tables import column_of
from polars_scale._statistics.base import Role
from polars_scale._statistics.weights import checked_weights

_ARGUMENTS: dict[Role, str] = {"target": "y", "weights": "sample_weight"}


class _Listing(Planner):
    """Notes the columns that the steps name for each role, and that the frame lacks."""

    def __init__(self, present: Collection[str]) -> None:
        super().__init__({})
        self._present = set(present)
        self.absent: dict[str, Role] = {}

    @property
    def has_problems(self) -> bool:
        """Go on as if all columns were missing, which visits each step and plans none."""
        return True

    def selected(self, expr: pl.Expr, context: Context) -> list[Column]:
        return []

    def apply(self, recipe: Apply, context: Context) -> list[Column]:
        for role, expr in recipe.guides.items():
            for name in expr.meta.root_names():
                # Weights may be computed from the target.
                if name not in self._present and self.absent.get(name) != "target":
                    self.absent[name] = role
        return super().apply(recipe, context)


class _Supplied(Planner):
    """Finds the supplied columns by name only, so that no selector makes features of them."""

    supplied: Mapping[str, pl.Series]

    def selected(self, expr: pl.Expr, context: Context) -> list[Column]:
        source = expr.meta.undo_aliases()
        if source.meta.is_column() and (name := source.meta.output_name()) in self.supplied:
            return [Column(expr.meta.output_name(), self.supplied[name].dtype, name)]
        return super().selected(expr, context)


def absent_guides(present: Collection[str], exprs: Sequence[pl.Expr]) -> dict[str, Role]:
    """Return the role of each column that steps learn from, but that the frame lacks."""
    listing = _Listing(present)
    for expr in exprs:
        listing.columns(expr, Context())
    for role, argument in _ARGUMENTS.items():
        if len(names := [name for name in listing.absent if listing.absent[name] == role]) > 1:
            raise ValueError(
                f"the steps name {names} as their `{role}`, and `X` has none of these; "
                f"`{argument}` can stand for only one"
            )
    return listing.absent


def supplied(
    absent: Mapping[str, Role], height: int, given: Mapping[Role, ArrayLike | None]
) -> dict[str, pl.Series]:
    """Return the absent columns. Folds are dealt at random, the same way on every run."""
    columns = {}
    for name, role in absent.items():
        values = np.random.default_rng(0).permutation(height) if role == "fold" else given[role]
        if values is None:
            raise ValueError(
                f"a step names {name!r} as its `{role}`, but `X` has no such column; "
                f"add it, or pass it to fit as `{_ARGUMENTS[role]}`"
            )
        columns[name] = column_of(values, _ARGUMENTS.get(role, role), height).alias(name)
        if role == "weights" and height and not checked_weights(columns[name]).any():
            raise ValueError("`sample_weight` is zero on all rows; give some rows a weight")
    return columns


def fit_beside(
    frame: AnyFrame,
    beside: Mapping[str, pl.Series],
    exprs: Sequence[pl.Expr],
    unseen: Unseen,
    remainder: Remainder,
) -> Fitted:
    """Fit as `ps.fit` does, with further columns that steps may only learn from."""
    if not beside:
        return fit(frame, exprs, remainder=remainder, unseen=unseen, progress=False)
    assert isinstance(frame, pl.DataFrame)
    schema = dtypes.schema_of(frame)
    with reading(frame.hstack(list(beside.values())), None, unseen, progress=False) as reader:
        planner = _Supplied(
            schema, unseen_global=unseen == "global", is_blank=partial(is_blank, frame)
        )
        planner.supplied = beside
        outputs = learn(planner, exprs, reader, remainder)
    fitted = Fitted(outputs, unseen, remainder, list(schema) if remainder == "keep" else None)
    raise_problems([name for name in beside if name in fitted.inputs], [])
    return fitted


def check_weights_are_used(fitted: Fitted, absent: Mapping[str, Role]) -> None:
    read = inputs_behind(fitted._outputs.values(), to_learn=True)
    if not any(role == "weights" and name in read for name, role in absent.items()):
        raise ValueError(
            "no step would use `sample_weight`; name a column that `X` lacks as the weights of "
            "the steps that should, as in zscore(weights='weight')"
        )
