"""Putting a program's results into the user's frame."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_scale._engines.polars import unstable
from polars_scale._engines.program import Program
from polars_scale._scan.passes import columns_of


def applied[Frame: (pl.DataFrame, pl.LazyFrame)](
    program: Program, frame: Frame, remainder: str = "keep"
) -> Frame:
    """Do as `with_columns` would or, with `remainder="drop"`, as `select`."""
    if isinstance(frame, pl.LazyFrame):
        return program.query.applied(frame, remainder)
    given = columns_of(frame)
    return assembled(
        given if remainder == "keep" else {}, program.columns(frame, given), program.names
    )


def assembled(
    kept: Mapping[str, pl.Series], made: Mapping[str, pl.Series], names: Sequence[str]
) -> pl.DataFrame:
    columns = {**kept, **dict.fromkeys(names), **made}
    return unstable.frame_of([column for column in columns.values() if column is not None])
