"""Errors about a frame's columns, which list every problem at once."""

import json
import re
from collections.abc import Callable, Mapping, Sequence

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.errors import Problem
from polars_scale._plan.graph import Column, Step
from polars_scale._transforms.base import OneToOne
from polars_scale._transforms.rowwise import RowWise

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def check_frame(frame: object) -> None:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
        kind = kind.removeprefix("builtins.")
        remedy = "convert it first, as with pl.from_pandas, pl.from_arrow or pl.scan_parquet"
        if isinstance(frame, Mapping):
            remedy = "convert it with pl.DataFrame, or give one row to Fitted.transform_record"
        elif isinstance(frame, pl.Expr):
            remedy = "give the frame first, as in ps.fit(frame, expr)"
        raise TypeError(f"expected a Polars DataFrame or LazyFrame, got {kind}; {remedy}")


def expand(selection: pl.Expr, columns: Callable[[], pl.LazyFrame]) -> list[tuple[str, str]]:
    """Return the source and the name of each selected column, those that are missing too."""
    if selection.meta.is_column():
        name = selection.meta.output_name()
        return [(name, name)]
    blank = columns()
    while True:
        try:
            names = sources = blank.select(selection).collect_schema().names()
            if not selection.meta.is_column_selection():
                sources = blank.select(selection.meta.undo_aliases()).collect_schema().names()
            return list(zip(sources, names, strict=True))
        except pl.exceptions.ColumnNotFoundError as error:
            # Polars names one missing column at a time.
            absent = _QUOTED.search(str(error))
            if absent is None or json.loads(absent[0]) in blank.collect_schema():
                raise
            blank = blank.with_columns(pl.lit(None).alias(json.loads(absent[0])))


def raise_problems(missing: Sequence[str], mistyped: Sequence[str], hint: str = "") -> None:
    problems = list(dict.fromkeys(mistyped))
    if missing:
        names = ", ".join(map(repr, dict.fromkeys(missing)))
        problems.insert(0, f"columns are missing from the frame: {names}{hint}")
    if problems:
        error = pl.exceptions.ColumnNotFoundError if missing else TypeError
        raise error("\n".join(problems))


def check_inputs(
    fitted: Mapping[str, pl.DataType], frame: pl.DataFrame | pl.Schema, hint: str = ""
) -> None:
    """Check that new data has the fitted columns, in dtypes that compare with theirs.

    A column with no value may have any dtype. Where only a schema is given, the formulas
    check that as the rows pass.
    """
    schema = frame.schema if isinstance(frame, pl.DataFrame) else frame
    missing = [name for name in fitted if name not in schema]
    if missing or isinstance(frame, pl.DataFrame):
        problems = [
            mistyped(name, schema[name], dtype).sentence()
            for name, dtype in fitted.items()
            if name in schema and not is_comparable(schema[name], dtype)
            if not (isinstance(frame, pl.DataFrame) and is_blank(frame, name))
        ]
        raise_problems(missing, problems, hint)


def is_blank(frame: pl.DataFrame, name: str) -> bool:
    column = frame.get_column(name).alias("")
    return (column.drop_nans() if column.dtype.is_float() else column).count() == 0


def is_comparable(have: pl.DataType, want: pl.DataType) -> bool:
    return have == want or isinstance(have, pl.Null) or dtypes.family(have) == dtypes.family(want)


def mistyped(name: str, have: pl.DataType, want: pl.DataType) -> Problem:
    return Problem(name, f"is {have}, but was fitted as {want}", "cast it first")


def check_overwrites(outputs: Mapping[str, Column], taken: Callable[[str], bool]) -> None:
    """Refuse an output whose name we made up, if another column has that name."""
    for name, column in outputs.items():
        if taken(name) and (step := namer_of(name, column)):
            sources = ", ".join(repr(source.name) for source in step.inputs[:4])
            raise ValueError(
                f"{step.transform.name} of {sources} makes a column {name!r}, and the frame "
                "already has one; rename or drop that, or add .name.prefix or .name.suffix"
            )


def namer_of(name: str, column: Column) -> Step | None:
    """Return the step that made up an output's name, unless the user chose it."""
    while (step := column.step) is not None and step.inputs:
        if isinstance(step.transform, OneToOne):
            column = step.inputs[0]
        elif isinstance(step.transform, RowWise):
            column = next((c for c in step.inputs if c.name in name), step.inputs[0])
        else:
            break
    if step is None or isinstance(column.origin, str) or not step.transform.makes_names:
        return None
    return step if step.outputs[column.origin[1]].name in name else None
