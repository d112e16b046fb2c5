"""Polars' private and unstable features. tests/test_assumptions.py checks what we assume.

The lazy `fit_transform` has its own in `_fitted/deferred.py`.
"""

import traceback
from collections.abc import Callable, Iterator, Sequence
from itertools import dropwhile, groupby
from types import FrameType

import polars as pl
from polars._plr import PyDataFrame, PySeries
from polars.expr.name import ExprNameNameSpace

from polars_scale._core.arrays import Array

type Typed = tuple[pl.Expr, pl.DataType]

NameMethods = ExprNameNameSpace
"""The class of `Expr.name`."""

_CONSTRUCTORS = {"d": PySeries.new_f64, "f": PySeries.new_f32}
_ANY_FIELD = pl.struct(any=0).struct.field("any")


def with_dtypes(exprs: Sequence[pl.Expr], build: Callable[[list[Typed]], pl.Expr]) -> pl.Expr:
    """Choose an expression at plan time. Nothing of Python stays in the plan."""
    return pl.pipe_with_dtype(exprs, build)


def is_eager_query() -> bool:
    """Tell whether a DataFrame's method called the running hook, so that nothing will stream.

    A `group_by` does not count, as it computes every branch, like a stream.
    """
    frames = dropwhile(_is_outside_polars, (frame for frame, _ in traceback.walk_stack(None)))
    # Only the nearest of Polars' calls count, as a callback may run a lazy query of its own.
    _, nearest = next(groupby(frames, _is_outside_polars), (None, ()))
    calls = {frame.f_code.co_qualname for frame in nearest}
    return "LazyFrame._collect_eager" in calls and "GroupBy.agg" not in calls


def _is_outside_polars(frame: FrameType) -> bool:
    return not frame.f_globals.get("__name__", "").startswith("polars.")


def sharing(expr: pl.Expr) -> pl.Expr:
    """Have an eager query compute its repeated parts once, as it does if it reads any field."""
    return with_dtypes([_ANY_FIELD], lambda _: expr)


def recast[E: pl.Expr](expr: pl.Expr, kind: type[E]) -> E:
    """Return the same native expression as an instance of another class."""
    result = kind.__new__(kind)
    result._pyexpr = expr._pyexpr
    return result


def struct_inputs(struct: pl.Expr) -> list[pl.Expr]:
    """Return the expressions that `pl.struct` was given, in order."""
    return struct.meta.pop()[::-1]


def is_elementwise(expr: pl.Expr, schema: pl.Schema | None = None) -> bool:
    """Tell whether each row's result is sure to depend on that row alone."""
    questions = ("is_row_separable", "is_length_preserving")
    return expr.meta.is_column() or all(_asked(expr, each, schema) for each in questions)


def is_scalar(expr: pl.Expr) -> bool:
    return not expr.meta.is_column() and _asked(expr, "is_scalar")


def is_field(expr: pl.Expr) -> bool:
    """Tell whether an expression may read a struct's field in place of a column."""
    if expr.meta.is_column() or "field(" not in str(expr):
        return False
    # An expression over columns may also have a struct of its own, as our formulas do.
    return not (has_scope(expr) and expr.meta.root_names())


def has_scope(expr: pl.Expr) -> bool:
    """Tell whether an expression names parts in a struct, which makes it slow to plan."""
    return not expr.meta.is_column() and "with_fields(" in str(expr)


def has_hook(expr: pl.Expr) -> bool:
    """Tell whether any part of an expression is chosen at plan time."""
    return ".pipe_with_dtype()" in str(recast(expr, pl.Expr))


def _asked(expr: pl.Expr, question: str, schema: pl.Schema | None = None) -> bool:
    """Put a question to Polars. Where it would need a frame to tell, the answer is no."""
    try:
        return bool(getattr(expr.meta, question)(schema=schema))
    except pl.exceptions.PolarsError:
        return False


def count_at_or_below(values: pl.Expr, distinct: pl.Series) -> pl.Expr:
    """Count strictly ascending edges, row by row. `search_sorted` is far slower in a stream."""
    return values.bin_intervals(distinct, labels=False)


def to_label(codes: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    return codes.cat.to(dtype)


def collect_plainly(query: pl.LazyFrame) -> pl.DataFrame:
    """Collect in memory without optimising, which takes longer than a small query itself."""
    return query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


def batches(query: pl.LazyFrame, rows: int | None = None) -> Iterator[pl.DataFrame]:
    return iter(query.collect_batches(chunk_size=rows))


def series_of(name: str, values: Array) -> pl.Series:
    """Wrap an array. The public constructor takes ten times as long, which wide frames feel."""
    if (constructor := _CONSTRUCTORS.get(values.dtype.char)) is None:
        return pl.Series(name, values)
    return pl.Series._from_pyseries(constructor(name, values, False))


def frame_of(columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Put named columns of one length side by side, without the constructor's inference."""
    return pl.DataFrame._from_pydf(PyDataFrame([column._s for column in columns]))
