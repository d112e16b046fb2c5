"""Pieces of SQL, as a graph like the formula that they come from."""

import math
import sys
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import BOOLEAN, FLOAT64, INT64, STRING
from polars_scale._engines.sql.dialects import SQLITE, Dialect
from polars_scale._formula.nodes import Node, Scalar

SMALLEST, LARGEST = math.ulp(0.0), sys.float_info.max
LONGEST_RUN = 40
"""The operands of one sum or function. Parsers limit their number, and their depth."""


class Size(NamedTuple):
    """Bounds on the absolute values that are finite and not 0. They make most guards needless."""

    least: float = SMALLEST
    most: float = LARGEST
    may_be_zero: bool = True

    @classmethod
    def of(cls, values: pl.Series) -> Size:
        sizes = values.drop_nulls().to_physical().cast(FLOAT64).abs().to_numpy()
        ordinary = sizes[(sizes > 0) & (sizes < math.inf)]
        least, most = ordinary.min(initial=LARGEST), ordinary.max(initial=SMALLEST)
        return cls(float(least), float(most), bool((sizes == 0).any()))

    @classmethod
    def of_any(cls, sizes: Iterable[Size]) -> Size:
        least, most, may_be_zero = zip(*sizes, strict=True)
        return cls(min(least), max(most), any(may_be_zero))

    @classmethod
    def of_dtype(cls, dtype: pl.DataType) -> Size:
        if dtype.is_integer() or dtypes.is_temporal(dtype):
            low, high = dtypes.integer_range(dtype)
            return cls(1.0, float(max(-low, high)))
        return cls(1.0, 1.0) if isinstance(dtype, pl.Boolean) else cls()


def choice(cases: Iterable[tuple[str, str]], otherwise: str) -> str:
    """Write a CASE from conditions and their results."""
    branches = "".join(f"WHEN {condition} THEN {result} " for condition, result in cases)
    return f"CASE {branches}ELSE {otherwise} END" if branches else otherwise


class Fragment(Node):
    """An expression that raises on no value. Its operands stand at `{0}`, `{1}` and so on.

    It needs no brackets around it. Without operands, its template is plain SQL.
    """

    __slots__ = ("size", "template")
    args: tuple[Fragment, ...]

    def __init__(
        self, template: str, args: tuple[Fragment, ...], dtype: pl.DataType, size: Size
    ) -> None:
        self.template, self.args, self.dtype = template, args, dtype
        least, most = (min(max(bound, SMALLEST), LARGEST) for bound in size[:2])
        self.size = Size(least, most, size.may_be_zero)


class Constant(Fragment):
    """A value that is the same on every row."""

    __slots__ = ("value",)
    value: Scalar


class Source(Fragment):
    """A column of the user's table."""


class Join(Fragment):
    """A left join to a table of ours, on equal keys. `{j}` in its template is its alias."""

    __slots__ = ("table",)
    table: str


class Joined(Fragment):
    """A column of the join that is its operand."""


class Writer:
    """Makes the fragments of one query, each only once, and keeps the checks that it must run."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.checks: dict[Fragment, None] = {}
        """Each raises on a bad row, and is otherwise 0."""
        self._made: dict[object, Fragment] = {}

    def write(
        self, template: str, *args: Fragment, dtype: pl.DataType, size: Size | None = None
    ) -> Fragment:
        key = (template, args, dtype)
        if key not in self._made:
            self._made[key] = Fragment(template, args, dtype, size or Size.of_dtype(dtype))
        return self._made[key]

    def test(self, template: str, *args: Fragment) -> Fragment:
        return self.write(template, *args, dtype=BOOLEAN)

    def constant(self, value: Scalar, dtype: pl.DataType = FLOAT64) -> Fragment:
        key = (repr(value), dtype)
        if key not in self._made:
            size = Size(LARGEST, SMALLEST, may_be_zero=value == 0)
            if isinstance(value, int | float) and 0 < abs(value) < math.inf:
                size = Size(float(abs(value)), float(abs(value)), may_be_zero=False)
            self._made[key] = made = Constant(self.dialect.constant(value, dtype), (), dtype, size)
            made.value = value
        return self._made[key]

    def text(self, value: str) -> Fragment:
        return self.constant(value, STRING)

    def cast(self, value: Fragment, dtype: pl.DataType) -> Fragment:
        """Change the SQL type of values that fit it."""
        template = f"CAST({{0}} AS {self.dialect.working_type(dtype)})"
        return self.write(template, value, dtype=dtype, size=value.size)

    def where(self, condition: Fragment, then: Fragment, otherwise: Fragment) -> Fragment:
        size = Size.of_any([then.size, otherwise.size])
        template = "CASE WHEN {0} THEN {1} ELSE {2} END"
        return self.write(template, condition, then, otherwise, dtype=then.dtype, size=size)

    def folded(self, template: str, separator: str, args: Iterable[Fragment]) -> Fragment:
        """Put any number of operands at `{}`, from the left, in runs that parsers accept."""
        result, *rest = args
        size = Size.of_any(arg.size for arg in (result, *rest))
        for start in range(0, len(rest), LONGEST_RUN):
            run = (result, *rest[start : start + LONGEST_RUN])
            operands = separator.join(f"{{{i}}}" for i in range(len(run)))
            result = self.write(template.format(operands), *run, dtype=result.dtype, size=size)
        return result

    def coalesce(self, *args: Fragment) -> Fragment:
        return self.folded("COALESCE({})", ", ", args)

    def require(self, bad: Fragment, *message: str | Fragment) -> None:
        """Make the query fail on a bad row, with a message that shows some of its values."""
        shown = "COALESCE(CAST({0} AS TEXT), 'null')"
        pieces = [
            self.text(piece) if isinstance(piece, str) else self.write(shown, piece, dtype=STRING)
            for piece in message
        ]
        sentence = self.folded("({})", " || ", pieces)
        if self.dialect is not SQLITE:
            # A constant would fail while the query is planned, whatever the rows.
            sentence = self.write("CASE WHEN {0} THEN {1} END", bad, sentence, dtype=STRING)
        failure = self.dialect.failure.replace("{0}", "{1}")
        template = f"CASE WHEN {{0}} THEN {failure} ELSE 0 END"
        self.checks[self.write(template, bad, sentence, dtype=INT64)] = None
