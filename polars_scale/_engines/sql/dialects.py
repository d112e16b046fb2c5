"""What each database calls things, and how it writes names and constants."""

import math
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from polars_scale._core import dtypes
from polars_scale._formula.nodes import Scalar

_LONGEST_POSTGRES_NAME = 63
_BEYOND_64_BITS = (pl.UInt64, pl.Int128, pl.UInt128)


class UnsupportedError(Exception):
    """What a dialect cannot do exactly enough, and the remedy."""

    def __init__(self, what: str, remedy: str) -> None:
        super().__init__(what, remedy)
        self.what, self.remedy = what, remedy


@dataclass(frozen=True)
class Dialect:
    """One database's words and limits. In a template, `{0}` stands for an operand."""

    name: str
    """As sqlglot has it."""
    double: str
    wide_integer: str
    integers: dict[type[pl.DataType], str]
    """The types of integer outputs, where they are not the type that we compute in."""
    by_code_point: str
    """The collation under which text compares as it does in Polars."""
    failure: str
    """A template that raises with the text `{0}`, which must depend on the row."""
    fence: str
    """What keeps the planner from pasting a stage's expressions into their every reader."""
    table_hint: str
    """Whether a table of ours is stored first, which decides how well joins to it are planned."""
    most_columns: int | None

    def working_type(self, dtype: pl.DataType) -> str:
        """Return the type that values are computed in. A temporal one is its ticks."""
        if dtypes.is_float(dtype) or dtype.is_decimal():
            return self.double
        if isinstance(dtype, _BEYOND_64_BITS):
            return self.wide_integer
        if dtype.is_integer() or dtypes.is_temporal(dtype):
            return "BIGINT"
        if isinstance(dtype, pl.Array):
            return f"{self.working_type(dtypes.item_dtype(dtype))}[]"
        if isinstance(dtype, pl.Boolean):
            return "BOOLEAN"
        if dtypes.is_text(dtype) or isinstance(dtype, pl.Null):
            return "TEXT"
        raise UnsupportedError(f"values of {dtype}", "use a field or a cast of them")

    def identifier(self, name: str) -> exp.Identifier:
        if "\0" in name or (not name and self is not SQLITE):
            raise UnsupportedError(f"the name {name!r}", "rename it")
        if self is POSTGRES and len(name.encode()) > _LONGEST_POSTGRES_NAME:
            remedy = f"PostgreSQL would cut it at {_LONGEST_POSTGRES_NAME} bytes, so shorten it"
            raise UnsupportedError(f"the name {name!r}", remedy)
        return exp.to_identifier(name, quoted=True)

    def quoted(self, name: str) -> str:
        return self.identifier(name).sql(self.name)

    def text(self, value: str) -> str:
        if "\0" in value:
            raise UnsupportedError(f"the text {value!r}", "take the NUL character out of it")
        if self is POSTGRES and "\\" in value:
            # A server's settings decide whether a backslash in a plain string is an escape.
            return "E" + exp.Literal.string(value.replace("\\", "\\\\")).sql(self.name)
        return exp.Literal.string(value).sql(self.name)

    def number(self, value: float) -> str:
        """Write a Float64 so that the database reads the same bits."""
        if self is not SQLITE:
            if self is DUCKDB and math.isfinite(value):
                return _signed(repr(value) if "e" in repr(value) else f"{value!r}e0")
            return f"'{value!r}'::FLOAT8"
        if not math.isfinite(value):
            return "NULL" if math.isnan(value) else _signed("9e999" if value > 0 else "-9e999")
        # SQLite misreads the last bit of some decimals, but not of whole numbers.
        numerator, denominator = value.as_integer_ratio()
        if abs(numerator) < 2**53 and denominator < 2**63:
            return (
                _signed(f"{value:.1f}") if denominator == 1 else f"({numerator}.0 / {denominator})"
            )
        return "({} * POWER(2, {}))".format(*binary_parts(value))

    def constant(self, value: Scalar, dtype: pl.DataType) -> str:
        if value is None:
            return f"CAST(NULL AS {self.working_type(dtype)})"
        if isinstance(value, str):
            return self.text(value)
        if isinstance(dtype, pl.Boolean):
            # In SQLite, TRUE would mean a column of that name.
            return str(int(value)) if self is SQLITE else str(bool(value)).upper()
        if dtypes.is_float(dtype) or dtype.is_decimal():
            return self.number(float(value))
        if -(2**63) <= value < 2**63:
            return _signed(str(int(value)))
        if self is SQLITE:
            raise UnsupportedError(f"the integer {value}", "cast the column to Float64")
        return f"CAST('{value}' AS {self.wide_integer})"


def _signed(number: str) -> str:
    return f"({number})" if number.startswith("-") else number


def binary_parts(value: float) -> tuple[int, int]:
    """Split a number into a whole one and a power of two, which is too large for infinity."""
    if math.isinf(value):
        return int(math.copysign(1, value)), 1024
    exponent = max(math.frexp(value)[1] - 53, -1074)
    return int(math.ldexp(value, -exponent)), exponent


DUCKDB = Dialect(
    name="duckdb",
    double="DOUBLE",
    wide_integer="HUGEINT",
    integers={
        pl.Int8: "TINYINT",
        pl.Int16: "SMALLINT",
        pl.Int32: "INTEGER",
        pl.UInt8: "UTINYINT",
        pl.UInt16: "USMALLINT",
        pl.UInt32: "UINTEGER",
        pl.UInt64: "UBIGINT",
    },
    by_code_point='"binary"',
    failure="ERROR({0})",
    fence="",
    table_hint="",
    most_columns=None,
)
POSTGRES = Dialect(
    name="postgres",
    double="FLOAT8",
    wide_integer="NUMERIC",
    integers={
        pl.Int8: "SMALLINT",
        pl.Int16: "SMALLINT",
        pl.Int32: "INTEGER",
        pl.UInt8: "SMALLINT",
        pl.UInt16: "INTEGER",
    },
    by_code_point='"C"',
    failure="CAST({0} AS INTEGER)",
    fence=" OFFSET 0",
    table_hint="NOT MATERIALIZED ",
    most_columns=1_600,
)
SQLITE = Dialect(
    name="sqlite",
    double="REAL",
    wide_integer="BIGINT",
    integers={},
    by_code_point="BINARY",
    failure="JSON_EXTRACT('0', {0})",
    fence=" LIMIT -1 OFFSET 0",
    table_hint="MATERIALIZED ",
    most_columns=2_000,
)
DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, POSTGRES, SQLITE)}
