"""The frozen result of a fit."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from polars_scale._core import arguments
from polars_scale._core.display import html_table
from polars_scale._core.files import local_path
from polars_scale._engines.program import Backward, Forward, Program
from polars_scale._fitted import expressions, report, update
from polars_scale._fitted.apply import applied
from polars_scale._fitted.learn import Exprs, checked_exprs, learn, plan_on, reading
from polars_scale._format import document
from polars_scale._format.layout import Remainder, Unseen
from polars_scale._plan.graph import Column, inputs_behind
from polars_scale._plan.schema import check_frame, check_inputs, check_overwrites
from polars_scale._scan.parts import AnyFrame, Data, Parts
from polars_scale._scan.sink import sink_parts

_SHOWN_OUTPUTS = 30
_SKIP_HINT = "; name those that are meant to be absent in skip="
_RENAME_HINT = "; columns are found by name, so rename them to match"
# What scikit-learn calls our members.
_FOREIGN = {
    "inverse_transform": "inverse(frame)",
    "partial_fit": "updated(frame)",
    "get_feature_names_out": "outputs",
    "feature_names_in_": "inputs",
    **dict.fromkeys(("mean_", "scale_", "bin_edges_", "lambdas_", "categories_"), "stats"),
    **dict.fromkeys(("fit", "fit_transform"), "a function, as in ps.fit(frame, ...)"),
}


class Fitted:
    """Transforms with frozen statistics. It is immutable; `ps.fit` and `ps.load` make it."""

    def __init__(
        self,
        outputs: Mapping[str, Column],
        unseen: Unseen,
        remainder: Remainder,
        columns: list[str] | None,
    ) -> None:
        self._outputs, self._unseen, self._remainder = dict(outputs), unseen, remainder
        self._columns = columns
        """Those of the training frame, for SQL that must list what it keeps."""
        self._latest: dict[str, tuple[object, Program]] = {}

    @cached_property
    def _inputs(self) -> dict[str, pl.DataType]:
        return inputs_behind(self._outputs.values())

    @property
    def inputs(self) -> list[str]:
        """The names of the columns that `transform` reads, group keys included."""
        return list(self._inputs)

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

    def transform[Frame: (pl.DataFrame, pl.LazyFrame)](
        self, frame: Frame, *, skip: str | Iterable[str] = ()
    ) -> Frame:
        """Apply the frozen transforms, as `with_columns` would. Each row stands alone.

        Parameters
        ----------
        frame
            Has the input columns, by name. It needs no others.
        skip
            Input columns that are absent here, such as the target. The outputs that depend
            on them are left out.
        """
        skipped = _as_set(skip)
        program = self._kept("forward", frame, skipped, lambda: self._forward(frame, skipped))
        return applied(program, frame, self._remainder)

    def transform_record(
        self, record: Mapping[str, object], *, skip: str | Iterable[str] = ()
    ) -> dict[str, object]:
        """Transform one row, in microseconds and with no frame. Returns only the outputs.

        Parameters
        ----------
        record
            The inputs as JSON gives them, with ISO text for dates and times. `None` is null,
            and an absent key is an error.
        skip
            As in `transform`.
        """
        return self._records(record, skip)

    def to_sql(
        self,
        table: str | Sequence[str],
        *,
        dialect: Literal["duckdb", "postgres", "sqlite"] = "duckdb",
        schema: Mapping[str, pl.DataType] | None = None,
    ) -> str:
        """Return one `SELECT` with the result of `transform`. This needs the `sql` extra.

        Parameters
        ----------
        table
            The table or view that has the input columns. Dots separate a schema and a catalog,
            and a tuple gives the parts as they are.
        dialect
            The database. What it cannot compute exactly enough is refused by name.
        schema
            The table's columns and dtypes. By default the inputs have their training dtypes.
        """
        from polars_scale._fitted.sql import to_sql

        return to_sql(self, table, dialect, schema)

    def check(self, frame: Data) -> pl.DataFrame:
        """Compare new rows with what was learned, streaming. Their values never make it raise.

        Returns a row for each output, with `ok`, the `reason` if not, and the figures behind it.
        """
        from polars_scale._fitted.check import check

        return check(self, frame)

    def bins(
        self, name: str, frame: Data | None = None, *, target: str | None = None
    ) -> pl.DataFrame:
        """Return a table of output `name`'s bins: each one's index and interval.

        With a frame it has their counts and shares too, a row for missing values, and the mean
        of `target` if that is given.
        """
        from polars_scale._fitted.bins import bin_table

        return bin_table(self, name, frame, target)

    def inverse[Frame: (pl.DataFrame, pl.LazyFrame)](
        self, frame: Frame, *, strict: bool = True
    ) -> Frame:
        """Turn each output column that is present back into original units, under its own name.

        Outputs that lose the original, such as bins, are left alone.
        Clipping and imputing are not undone.

        Parameters
        ----------
        frame
            Has some of the outputs, and their group keys.
        strict
            Raise on a value that no input maps to. With `False` it gives null.
        """
        strict = arguments.flag("strict", strict)
        program = self._kept("backward", frame, strict, lambda: self._backward(frame, strict))
        return applied(program, frame)

    def inverse_expr(self, name: str, expr: str | pl.Expr, *, strict: bool = True) -> pl.Expr:
        """Undo output `name` on any expression, such as a model's predictions.

        Examples
        --------
        >>> fitted = ps.fit(pl.DataFrame({"y": [10, 20]}), pl.col("y").scale.minmax())
        >>> predictions = pl.DataFrame({"guess": [0.5]})
        >>> predictions.select(fitted.inverse_expr("y", pl.col("guess")))["guess"].to_list()
        [15.0]
        """
        values = pl.col(expr) if isinstance(expr, str) else expr
        return expressions.inverse_expr(self._outputs, self._unseen, name, values, strict=strict)

    def transform_expr(self, name: str, expr: str | pl.Expr) -> pl.Expr:
        """Apply output `name`'s steps to any expression, such as a lag of its input.

        Examples
        --------
        >>> fitted = ps.fit(pl.DataFrame({"y": [10, 20]}), pl.col("y").scale.minmax())
        >>> pl.DataFrame({"lag": [15]}).select(fitted.transform_expr("y", "lag")).item()
        0.5
        """
        values = pl.col(expr) if isinstance(expr, str) else expr
        return expressions.transform_expr(self._outputs, self._unseen, name, values)

    def exprs(self) -> list[pl.Expr]:
        """Return one native expression for each output, for use in any query."""
        return expressions.output_exprs(self._outputs, self._unseen)

    def then(
        self,
        frame: Data,
        /,
        *exprs: Exprs,
        executor: Executor | None = None,
        progress: bool = True,
        **named_exprs: pl.Expr,
    ) -> Fitted:
        """Add a stage that reads the output of this one, and fit it.

        `frame` has the original rows, not transformed ones. The other parameters are
        those of `ps.fit`.
        """
        given = checked_exprs(exprs, named_exprs)
        with reading(frame, executor, self._unseen, progress) as reader:
            check_inputs(self._inputs, _checkable(frame, reader.parts))
            planner = plan_on(reader.parts, self._outputs, self._unseen)
            added = learn(planner, given, reader, self._remainder)
        return Fitted(self._outputs | added, self._unseen, self._remainder, self._columns)

    def updated(
        self, frame: Data, *, executor: Executor | None = None, progress: bool = True
    ) -> Fitted:
        """Return a new fit, as if of the old rows and these together.

        Extremes, moments and categories merge. Quantiles, k-means edges, a learned power,
        and any step that learns after another one do not, and are refused.

        Examples
        --------
        >>> fitted = ps.fit(pl.DataFrame({"x": [0, 1]}), pl.col("x").scale.minmax())
        >>> fitted.updated(pl.DataFrame({"x": [4]})).transform(pl.DataFrame({"x": [1]})).item()
        0.25
        """
        with reading(frame, executor, self._unseen, progress) as reader:
            needed = inputs_behind(self._outputs.values(), to_learn=True)
            check_inputs(needed, _checkable(frame, reader.parts))
            outputs = update.updated(self._outputs, reader)
        if self._remainder == "keep":
            check_overwrites(outputs, reader.parts.schema.__contains__)
        return Fitted(outputs, self._unseen, self._remainder, self._columns)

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
        query = self._forward(pl.LazyFrame(schema=data.schema), _as_set(skip)).query
        return sink_parts(query, data, destination, self._remainder, progress=progress)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON for `ps.load`. If that fails, an older file stays whole."""
        document.write(local_path(path), self._contents)

    @property
    def _contents(self) -> document.Contents:
        return document.Contents(self._outputs, self._unseen, self._remainder, self._columns)

    @cached_property
    def _records(self) -> Callable[[Mapping[str, object], str | Iterable[str]], dict[str, object]]:
        from polars_scale._fitted.records import RecordTransformer

        return RecordTransformer(self)

    def _kept(
        self, way: str, frame: AnyFrame, option: object, build: Callable[[], Program]
    ) -> Program:
        """Reuse the last program if it fits: building takes far longer than transforming a row."""
        check_frame(frame)
        # A DataFrame's columns are checked further, so it may not reuse a LazyFrame's program.
        if isinstance(frame, pl.DataFrame):
            key = frame.columns, frame.dtypes, option, "eager"
        else:
            schema = frame.collect_schema()
            key = schema.names(), schema.dtypes(), option, "lazy"
        latest = self._latest.get(way)
        if latest is None or latest[0] != key:
            latest = self._latest[way] = key, build()
        return latest[1]

    def _wanted(self, skipped: Collection[str]) -> dict[str, Column]:
        """Return the outputs that depend on none of these inputs."""
        if not skipped:
            return self._outputs
        if unknown := set(skipped) - inputs_behind(self._outputs.values(), to_learn=True).keys():
            raise ValueError(
                f"`skip` must name inputs of the fit {self.inputs}, got {sorted(unknown)}"
            )
        outputs = self._outputs.items()
        return {name: c for name, c in outputs if inputs_behind([c]).keys().isdisjoint(skipped)}

    def _forward(self, frame: AnyFrame, skipped: Collection[str]) -> Program:
        outputs, schema = self._wanted(skipped), frame.collect_schema()
        needed = inputs_behind(outputs.values()) if skipped else self._inputs
        hint = _RENAME_HINT if schema.keys().isdisjoint(needed) else _SKIP_HINT
        check_inputs(needed, frame if isinstance(frame, pl.DataFrame) else schema, hint)
        if self._remainder == "keep":
            check_overwrites(outputs, schema.__contains__)
        return Forward(outputs, schema, self._unseen)

    def _backward(self, frame: AnyFrame, strict: bool) -> Program:
        schema = frame.collect_schema()
        if self._outputs and schema.keys().isdisjoint(self._outputs):
            raise pl.exceptions.ColumnNotFoundError(
                f"the frame has none of the fit's outputs {self.outputs[:20]}; "
                "use inverse_expr(name, expr) for a column with another name"
            )
        program = Backward(self._outputs, schema, self._unseen, strict)
        hint = "; undoing a grouped step needs its keys, so add them back"
        check_inputs(program.needs, frame if isinstance(frame, pl.DataFrame) else schema, hint)
        return program

    def __reduce__(self) -> tuple[Callable[[object], Fitted], tuple[object]]:
        return _from_document, (document.encode(self._contents),)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            hint = f"; here that is {_FOREIGN[name]}" if name in _FOREIGN else ""
            raise AttributeError(f"'Fitted' object has no attribute {name!r}{hint}")

    def __repr__(self) -> str:
        lines = [f"  {name} = {made}  {learned}".rstrip() for name, made, learned in self._shown()]
        hidden = len(self._outputs) - len(lines)
        return "\n".join([self._title(), *lines, *([f"  … and {hidden:,} more"] if hidden else [])])

    def _repr_html_(self) -> str:
        header = ("output", "made by", "learned")
        return html_table(self._title(), header, self._shown(), len(self._outputs))

    def _title(self) -> str:
        dropping = ", remainder='drop'" if self._remainder == "drop" else ""
        sizes = f"{len(self._inputs):,} in, {len(self._outputs):,} out"
        return f"Fitted: {sizes}, unseen={self._unseen!r}{dropping}"

    def _shown(self) -> list[tuple[str, str, str]]:
        shown = list(self._outputs.items())[:_SHOWN_OUTPUTS]
        return [(name, report.describe(c), report.main_statistics(c)) for name, c in shown]


def _as_set(skip: str | Iterable[str]) -> set[str]:
    return {skip} if isinstance(skip, str) else set(skip)


def _checkable(frame: Data, parts: Parts) -> pl.DataFrame | pl.Schema:
    return frame if isinstance(frame, pl.DataFrame) else parts.schema


def _from_document(data: object) -> Fitted:
    return Fitted(*document.decode(data))
