"""Errors about a frame's columns, which list every problem at once."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_scale._core import dtypes

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


def check_frame(frame: Any) -> None:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
        kind = kind.removeprefix("builtins.")
        raise TypeError(
            f"expected a Polars DataFrame or LazyFrame, got {kind}; convert it first, "
            "as with pl.from_pandas, pl.from_arrow or pl.scan_parquet"
        )


def expand(selection: pl.Expr, frame: pl.DataFrame) -> list[tuple[str, str]]:
    """Return the source and the name of each selected column, those that are missing too."""
    if selection.meta.is_column():
        name = selection.meta.output_name()
        return [(name, name)]
    blank = frame.lazy()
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
    fitted: Mapping[str, pl.DataType], schema: Mapping[str, pl.DataType], hint: str = ""
) -> None:
    """Check that new data has the fitted columns, in dtypes that compare with theirs."""
    mistyped = [
        f"column {name!r} is {schema[name]}, but was fitted as {dtype}; cast it first"
        for name, dtype in fitted.items()
        if name in schema and not _comparable(schema[name], dtype)
    ]
    raise_problems([name for name in fitted if name not in schema], mistyped, hint)


def _comparable(have: pl.DataType, want: pl.DataType) -> bool:
    return have == want or isinstance(have, pl.Null) or dtypes.family(have) == dtypes.family(want)
