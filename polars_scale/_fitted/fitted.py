"""The frozen result of a fit."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.display import html_table
from polars_scale._core.engine import many_small_objects
from polars_scale._fit import report, saved, stacking, update
from polars_scale._fit.files import local_path
from polars_scale._fit.graph import Column
from polars_scale._fit.learn import Learner, recipes_of
from polars_scale._fit.parts import Data, Parts
from polars_scale._fit.passes import Reader
from polars_scale._fit.queries import Queries
from polars_scale._fit.query import Frame
from polars_scale._fit.schema import check_frame, check_inputs
from polars_scale._fit.sink import sink_parts

Built = TypeVar("Built")
Option = TypeVar("Option")

_SHOWN_OUTPUTS = 30


class Fitted:
    """Transforms with frozen statistics. It is immutable; `ps.fit` and `ps.load` make it."""

    def __init__(self, outputs: Mapping[str, Column], unseen: str) -> None:
        self._outputs = dict(outputs)
        self._unseen = unseen
        self._queries = Queries(self._outputs, unseen)
        self._latest: dict[str, tuple[object, Any]] = {}

    @property
    def inputs(self) -> list[str]:
        """The names of the columns that `transform` reads, group keys included."""
        return list(self._queries.inputs)

    @property
    def outputs(self) -> list[str]:
        """The names of the columns that `transform` writes."""
        return list(self._outputs)

    @property
    def stats(self) -> pl.DataFrame:
        """All that was learned, one row for each number.

        `output` is the first output that uses the step, `column` the step's input, and `step`
        its place in that output's chain. `group` is null for all rows together. `index` counts
        edges, quantiles and categories. `text` spells out what a float cannot.

        Examples
        --------
        >>> fitted = ps.fit(pl.DataFrame({"x": [0, 10]}), pl.col("x").scale.bin(2))
        >>> fitted.stats.select("statistic", "value").rows()
        [('min', 0.0), ('max', 10.0), ('range', 10.0), ('edges', 5.0)]
        """
        return report.stats_table(self._outputs)

    def transform(self, frame: Frame, *, skip: str | Iterable[str] = ()) -> Frame:
        """Apply the frozen transforms, as `with_columns` would. Each row stands alone.

        Parameters
        ----------
        frame
            Has the input columns, by name. It needs no others.
        skip
            Input columns that are absent here, such as the target. The outputs that depend
            on them are left out.
        """
        check_frame(frame)
        skipped = _as_set(skip)
        if isinstance(frame, pl.DataFrame) and stacking.suits(frame.height, len(self._outputs)):
            stacked = self._kept("stacked", frame, skipped, self._stacked)
            result = stacking.unless_refused(stacked.with_columns, frame) if stacked else None
            if result is not None:
                return result
        query = self._kept("forward", frame, skipped, self._queries.build_forward)
        return query.with_columns(frame)

    def inverse(self, frame: Frame, *, strict: bool = True) -> Frame:
        """Turn each output column that is present back into original units, under its own name.

        Bins and multi-column outputs are left alone. Clipping and imputing are not undone.

        Parameters
        ----------
        frame
            Has some of the outputs, and their group keys.
        strict
            Raise on a value that no input maps to. With `False` it gives null.
        """
        check_frame(frame)
        strict = arguments.flag("strict", strict)
        query = self._kept("backward", frame, strict, self._queries.build_backward)
        return query.with_columns(frame)

    def inverse_expr(self, name: str, expr: str | pl.Expr, *, strict: bool = True) -> pl.Expr:
        """Undo output `name` on any expression, such as a model's predictions.

        Examples
        --------
        >>> fitted = ps.fit(pl.DataFrame({"y": [10, 20]}), pl.col("y").scale.minmax())
        >>> predictions = pl.DataFrame({"guess": [0.5]})
        >>> predictions.select(fitted.inverse_expr("y", pl.col("guess")))["guess"].to_list()
        [15.0]
        """
        return self._queries.inverse_expr(
            name, pl.col(expr) if isinstance(expr, str) else expr, strict=strict
        )

    def exprs(self) -> list[pl.Expr]:
        """Return one native expression for each output, for use in any query."""
        return [self._queries.expr(name) for name in self._outputs]

    def then(
        self,
        frame: Data,
        /,
        *exprs: pl.Expr | Iterable[pl.Expr],
        executor: Executor | None = None,
        progress: bool = True,
        **named_exprs: pl.Expr,
    ) -> "Fitted":
        """Add a stage that reads the output of this one, and fit it.

        `frame` has the original rows, not transformed ones. The other parameters are
        those of `ps.fit`.
        """
        recipes, reader = recipes_of(exprs, named_exprs), self._reader(frame, executor, progress)
        learner = Learner(recipes, reader.parts.schema, self._outputs)
        return Fitted(
            self._outputs | learner.learn(reader, pool=self._unseen == "global"), self._unseen
        )

    def updated(
        self, frame: Data, *, executor: Executor | None = None, progress: bool = True
    ) -> "Fitted":
        """Return a new fit, as if of the old rows and these together.

        Extremes, moments and categories merge. Quantiles, k-means edges, a learned power,
        and any step that learns after another one do not, and are refused.

        Examples
        --------
        >>> fitted = ps.fit(pl.DataFrame({"x": [0, 1]}), pl.col("x").scale.minmax())
        >>> fitted.updated(pl.DataFrame({"x": [4]})).transform(pl.DataFrame({"x": [1]})).item()
        0.25
        """
        return Fitted(
            update.updated(self._outputs, self._reader(frame, executor, progress)), self._unseen
        )

    def sink_parquet(
        self,
        parts: Data,
        folder: str | os.PathLike[str],
        *,
        executor: Executor | None = None,
        skip: str | Iterable[str] = (),
        progress: bool = True,
    ) -> list[Path]:
        """Transform each part into its own Parquet file, and return the paths in order.

        The folder appears whole or not at all, so a failed or killed call can be run again.

        Parameters
        ----------
        parts
            Frames with the same columns, such as one scan for each file.
        folder
            A new or empty local folder, whose parent every worker sees at the same path.
        executor, progress
            As in `ps.fit`.
        skip
            As in `transform`.
        """
        destination = local_path(folder)
        data = Parts(parts, executor)
        query = self._queries.build_forward(data.schema, _as_set(skip))
        return sink_parts(query, data, destination, progress=progress)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON for `ps.load`. If that fails, an older file stays whole."""
        saved.write(local_path(path), self._outputs, self._unseen)

    def _kept(
        self, way: str, frame: Frame, option: Option, build: Callable[[pl.Schema, Option], Built]
    ) -> Built:
        """Reuse the last query if it fits: building takes far longer than transforming a row."""
        if isinstance(frame, pl.DataFrame):
            key = frame.columns, frame.dtypes, option
        else:
            schema = frame.collect_schema()
            key = schema.names(), schema.dtypes(), option
        latest = self._latest.get(way)
        if latest is None or latest[0] != key:
            with many_small_objects(frame):
                latest = self._latest[way] = key, build(frame.collect_schema(), option)
        built: Built = latest[1]
        return built

    def _stacked(self, schema: pl.Schema, skipped: set[str]) -> stacking.StackedQuery | None:
        outputs, _ = self._queries.wanted(schema, skipped)
        return stacking.StackedQuery.of(outputs, schema, self._unseen)

    def _reader(self, frame: Data, executor: Executor | None, progress: bool) -> Reader:
        parts = Parts(frame, executor)
        check_inputs(self._queries.inputs, parts.schema)
        return Reader(parts, unseen=self._unseen, progress=progress)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_document, (saved.encode(self._outputs, self._unseen),)

    def __repr__(self) -> str:
        lines = [f"  {name} = {made}" for name, made in self._shown()]
        hidden = len(self._outputs) - len(lines)
        return "\n".join([self._title(), *lines, *([f"  … and {hidden:,} more"] if hidden else [])])

    def _repr_html_(self) -> str:
        return html_table(self._title(), ("output", "made by"), self._shown(), len(self._outputs))

    def _title(self) -> str:
        return (
            f"Fitted: {len(self.inputs):,} in, {len(self._outputs):,} out, unseen={self._unseen!r}"
        )

    def _shown(self) -> list[tuple[str, str]]:
        return [(n, report.describe(c)) for n, c in list(self._outputs.items())[:_SHOWN_OUTPUTS]]


def _as_set(skip: str | Iterable[str]) -> set[str]:
    return {skip} if isinstance(skip, str) else set(skip)


def _from_document(document: dict[str, Any]) -> Fitted:
    return Fitted(*saved.decode(document))
