"""The functions that make a `Fitted`."""

import os
from collections.abc import Iterable
from concurrent.futures import Executor
from functools import partial
from typing import Literal, TypeAlias

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.engine import many_small_objects
from polars_scale._fit import saved
from polars_scale._fit.deferred import deferred
from polars_scale._fit.files import local_path
from polars_scale._fit.fitted import Fitted
from polars_scale._fit.learn import Learner, recipes_of
from polars_scale._fit.parts import Data, Parts
from polars_scale._fit.passes import Reader
from polars_scale._fit.queries import Queries
from polars_scale._fit.query import Frame
from polars_scale._fit.schema import check_frame
from polars_scale._fit.stacking import StackedLearner, unless_refused

Exprs: TypeAlias = pl.Expr | Iterable[pl.Expr]


def fit(
    frame: Data,
    /,
    *exprs: Exprs,
    unseen: Literal["raise", "null", "global"] = "raise",
    executor: Executor | None = None,
    progress: bool = True,
    **named_exprs: pl.Expr,
) -> Fitted:
    """Learn the statistics of `.scale` expressions, and freeze them for later data.

    A lazy frame is streamed in bounded memory, and may be read more than once.

    Parameters
    ----------
    frame
        The training rows: a DataFrame, a LazyFrame, or a list of those as parts.
    *exprs, **named_exprs
        As for `with_columns`. Each is a column or selector and then `.scale` steps, with
        `.over`, `.alias`, `.name.prefix` and `.name.suffix` among them.
    unseen
        What a value gets whose group or column had no usable value in training: an
        error, null, or the statistics of all training rows.
    executor
        Where to run each part's share of a pass, such as Dask's `client.get_executor()`.
    progress
        Show a bar on a terminal or in a notebook, once a pass has taken two seconds.

    Examples
    --------
    >>> fitted = ps.fit(pl.DataFrame({"x": [10, 20, 30]}), pl.col("x").scale.minmax())
    >>> fitted.transform(pl.DataFrame({"x": [5, 25]}))["x"].to_list()
    [-0.25, 0.75]
    """
    arguments.choice("unseen", unseen, saved.UNSEEN)
    recipes, pool, outputs = recipes_of(exprs, named_exprs), unseen == "global", None
    with many_small_objects(frame):
        if executor is None and (stacked := StackedLearner.of(frame, recipes)):
            outputs = unless_refused(stacked.fit, pool)
        if outputs is None:
            parts = Parts(frame, executor)
            reader = Reader(parts, unseen=unseen, progress=progress)
            outputs = Learner(recipes, parts.schema, {}).learn(reader, pool=pool)
    return Fitted(outputs, unseen)


def fit_transform(
    frame: Frame, /, *exprs: Exprs, progress: bool = True, **named_exprs: pl.Expr
) -> Frame:
    """Learn from a frame and transform it: `with_columns`, in bounded memory.

    On a LazyFrame nothing is read until the result is collected or sunk. The statistics
    are then those of all rows, whatever filter or `head` follows. The source is read more
    than once, so it must give the same rows each time. Only a `onehot` that learns its
    categories makes asking for the schema fit as well.

    The parameters are those of `fit`.

    Examples
    --------
    >>> lazy = ps.fit_transform(pl.LazyFrame({"x": [1, 2, 3]}), z=pl.col("x").scale.zscore())
    >>> lazy.filter(pl.col("x") > 1).collect()["z"].to_list()
    [0.0, 1.0]
    """
    check_frame(frame)
    recipes = recipes_of(exprs, named_exprs)
    with many_small_objects(frame):
        if isinstance(frame, pl.DataFrame) and (stacked := StackedLearner.of(frame, recipes)):
            result = unless_refused(stacked.fit_transform)
            if result is not None:
                return result
        parts = Parts(frame)
        learner = Learner(recipes, parts.schema, {})
        if isinstance(frame, pl.DataFrame):
            return _fit_and_transform(learner, frame, progress=progress)
    planned = {name: column.field.dtype for name, column in learner.planned.items()}
    schema = None if learner.outputs_need_data else pl.Schema({**parts.schema, **planned})
    return deferred(frame, partial(_fit_and_transform, learner, progress=progress), schema)


def _fit_and_transform(learner: Learner, frame: Frame, *, progress: bool) -> Frame:
    parts = Parts(frame)
    reader = Reader(parts, progress=progress)
    queries = Queries(learner.learn(reader, pool=False), "raise")
    return queries.build_forward(parts.schema, set(), reader.computed).with_columns(frame)


def load(path: str | os.PathLike[str]) -> Fitted:
    """Read a fit that `Fitted.save` wrote. The file is data only: nothing in it is run.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent or of a newer format.
    """
    return Fitted(*saved.read(local_path(path)))
