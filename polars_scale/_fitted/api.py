"""The functions that make a `Fitted`."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import get_args

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.files import local_path
from polars_scale._engines.program import Forward
from polars_scale._fitted.apply import applied, assembled
from polars_scale._fitted.deferred import Transformed, deferred
from polars_scale._fitted.fitted import Fitted
from polars_scale._fitted.learn import Exprs, checked_exprs, learn, plan_on, reading
from polars_scale._format import document
from polars_scale._format.layout import Remainder, Unseen
from polars_scale._plan.schema import check_frame, check_overwrites
from polars_scale._scan.parts import Data, Parts
from polars_scale._scan.passes import Reader


def fit(
    frame: Data,
    /,
    *exprs: Exprs,
    remainder: Remainder = "keep",
    unseen: Unseen = "raise",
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
        As for `with_columns`: `.scale` steps, with row-wise Polars expressions before, between
        and after them, and `.over` for groups.
    remainder
        Whether `transform` keeps the other columns, or returns only the outputs.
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
    arguments.choice("unseen", unseen, get_args(Unseen))
    arguments.choice("remainder", remainder, get_args(Remainder))
    given = checked_exprs(exprs, named_exprs)
    with reading(frame, executor, unseen, progress) as reader:
        outputs = learn(plan_on(reader.parts, unseen=unseen), given, reader, remainder)
    return Fitted(
        outputs, unseen, remainder, list(reader.parts.schema) if remainder == "keep" else None
    )


def fit_transform[Frame: (pl.DataFrame, pl.LazyFrame)](
    frame: Frame,
    /,
    *exprs: Exprs,
    remainder: Remainder = "keep",
    progress: bool = True,
    **named_exprs: pl.Expr,
) -> Frame:
    """Learn from a frame and transform it: `with_columns`, in bounded memory.

    On a LazyFrame nothing is read until the result is collected or sunk. The statistics
    are then those of all rows, whatever filter or `head` follows. The source is read more
    than once, and one that gives other rows then is an error. Only a `onehot` that learns its
    categories makes asking for the schema fit as well.

    The parameters are those of `fit`.

    Examples
    --------
    >>> lazy = ps.fit_transform(pl.LazyFrame({"x": [1, 2, 3]}), z=pl.col("x").scale.zscore())
    >>> lazy.filter(pl.col("x") > 1).collect()["z"].to_list()
    [0.0, 1.0]
    """
    check_frame(frame)
    arguments.choice("remainder", remainder, get_args(Remainder))
    given, parts = checked_exprs(exprs, named_exprs), Parts(frame)
    planner = plan_on(parts)
    if isinstance(frame, pl.DataFrame):
        reader = Reader(parts)
        outputs = learn(planner, given, reader, remainder)
        kept = reader.sources if remainder == "keep" else {}
        return assembled(kept, reader.computed(outputs), list(outputs))
    outputs, others = planner.plan(given), parts.schema if remainder == "keep" else {}
    check_overwrites(outputs, others.__contains__)
    schema = pl.Schema({**others, **{name: column.dtype for name, column in outputs.items()}})
    transform = partial(_fit_and_transform, given, remainder, progress)
    return deferred(frame, transform, None if planner.waiting else schema)


def _fit_and_transform(
    exprs: Sequence[pl.Expr], remainder: Remainder, progress: bool, frame: pl.LazyFrame
) -> Transformed:
    parts = Parts(frame)
    outputs = learn(plan_on(parts), exprs, Reader(parts, progress=progress), remainder)
    program = Forward(outputs, parts.schema, "raise")
    return Transformed(applied(program, frame, remainder), partial(program.query.explaining, frame))


def load(path: str | os.PathLike[str]) -> Fitted:
    """Read a fit that `Fitted.save` wrote. The file is data only: nothing in it is run.

    Raises
    ------
    ValueError
        If the file is truncated, inconsistent or of a newer format.
    """
    return Fitted(*document.read(local_path(path)))
