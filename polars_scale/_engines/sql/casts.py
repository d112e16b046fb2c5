"""Casts with Polars' rules: each is the converted value, or null where it does not fit."""

import polars as pl

from polars_scale._core import dtypes
from polars_scale._core.dtypes import FLOAT64, INT64, INT128
from polars_scale._engines.sql.dialects import DUCKDB, POSTGRES, SQLITE, UnsupportedError
from polars_scale._engines.sql.floats import Floats
from polars_scale._engines.sql.fragments import Fragment, Size, Writer
from polars_scale._engines.sql.tables import Tables

_INTEGER = "^[+-]?[0-9]+$"
_FLOAT = "^[+-]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)$"
# PostgreSQL's cast of a float to NUMERIC would keep only 15 digits.
_IN_HALVES = (
    "TRUNC(TRUNC({0}) / 2 ^ 32)::BIGINT * 4294967296::NUMERIC "
    "+ (TRUNC({0}) - TRUNC(TRUNC({0}) / 2 ^ 32) * 2 ^ 32)::BIGINT"
)


class Casts:
    """Writes conversions between dtypes."""

    def __init__(self, writer: Writer, floats: Floats, tables: Tables) -> None:
        self._writer, self._floats, self._tables = writer, floats, tables
        self._dialect = writer.dialect

    def convert(
        self, x: Fragment, source: pl.DataType, dtype: pl.DataType
    ) -> tuple[Fragment, bool]:
        """Return the converted values, and whether some may have become null."""
        if isinstance(source, pl.Null):
            return self._writer.constant(None, dtype), False
        if isinstance(dtype, pl.Float16 | pl.Decimal) or (
            source.is_decimal() and not dtypes.is_float(dtype)
        ):
            raise UnsupportedError(f"a cast from {source} to {dtype}", "cast to Float64 instead")
        if dtypes.is_text(dtype):
            return self._to_text(x, source, dtype)
        if dtypes.is_text(source):
            return self._parsed(x, dtype), True
        if isinstance(dtype, pl.Boolean):
            return self._writer.test("({0} <> 0)", x), False
        if isinstance(source, pl.Boolean):
            x = self._writer.write("CAST({0} AS INTEGER)", x, dtype=INT64, size=Size(1.0, 1.0))
            return self._writer.cast(x, dtype), False
        if dtypes.is_float(dtype):
            return self._to_float(x, source, dtype), False
        return self._to_integer(x, source, dtype)

    def _to_float(self, x: Fragment, source: pl.DataType, dtype: pl.DataType) -> Fragment:
        if self._dialect.working_type(source) != self._dialect.double:
            if self._dialect is DUCKDB and self._dialect.working_type(source) == "HUGEINT":
                # DuckDB would round each half of the integer, and then their sum.
                x = self._writer.write("CAST({0} AS TEXT)", x, dtype=dtypes.STRING, size=x.size)
            x = self._writer.cast(x, FLOAT64)
        return x if dtype == FLOAT64 else self._floats.narrowed(x)

    def _to_integer(
        self, x: Fragment, source: pl.DataType, dtype: pl.DataType
    ) -> tuple[Fragment, bool]:
        dialect, (low, high) = self._dialect, dtypes.integer_range(dtype)
        if dialect is SQLITE:
            low, high = max(low, -(2**63)), min(high, 2**63 - 1)
        target = dialect.working_type(dtype)
        if dtypes.is_float(source):
            value = f"CAST(TRUNC({{0}}) AS {target})"
            if dialect is POSTGRES and target != "BIGINT":
                value, low, high = _IN_HALVES, max(low, -(2**94)), min(high, 2**94)
            bounds = dialect.number(float(low)), dialect.number(high + 1.0)
            fits = f"TRUNC({{0}}) >= {bounds[0]} AND TRUNC({{0}}) < {bounds[1]}"
        else:
            least, most = dtypes.integer_range(source)
            if max(least, -x.size.most) >= low and min(most, x.size.most) <= high:
                is_same = dialect.working_type(source) == target
                return x if is_same else self._writer.cast(x, dtype), False
            value = f"CAST({{0}} AS {target})"
            bounds = dialect.constant(low, INT128), dialect.constant(high, INT128)
            fits = f"{{0}} BETWEEN {bounds[0]} AND {bounds[1]}"
        size = Size(1.0, min(x.size.most, high + 1.0))
        template = f"CASE WHEN {fits} THEN {value} END"
        return self._writer.write(template, x, dtype=dtype, size=size), True

    def _to_text(
        self, x: Fragment, source: pl.DataType, dtype: pl.DataType
    ) -> tuple[Fragment, bool]:
        if isinstance(source, pl.Boolean):
            template = "CASE WHEN {0} THEN 'true' WHEN NOT {0} THEN 'false' END"
            x = self._writer.write(template, x, dtype=dtype)
        elif source.is_integer():
            x = self._writer.cast(x, dtype)
        elif not dtypes.is_text(source):
            raise UnsupportedError(f"a cast from {source} to text", "do it in the database")
        if not isinstance(dtype, pl.Enum):
            return x, False
        row = self._tables.position(dtype.categories.to_frame(), [x])
        template = "CASE WHEN {1} IS NOT NULL THEN {0} END"
        return self._writer.write(template, x, row, dtype=dtype), True

    def _parsed(self, x: Fragment, dtype: pl.DataType) -> Fragment:
        writer, dialect = self._writer, self._dialect
        if not dtype.is_integer() and (dialect is SQLITE or not dtypes.is_float(dtype)):
            raise UnsupportedError(f"a cast from text to {dtype}", "store the column as numbers")
        pattern = _INTEGER if dtype.is_integer() else _FLOAT
        if dtype.is_unsigned_integer():
            pattern = pattern.replace("[+-]", "[+]")
        wide = INT128 if dtype.is_integer() else FLOAT64
        value = f"CAST({{0}} AS {dialect.working_type(wide)})"
        if dialect is SQLITE:
            first = "[+0-9]" if dtype.is_unsigned_integer() else "[-+0-9]"
            matches = (
                f"{{0}} GLOB '{first}*' AND {{0}} GLOB '*[0-9]' AND {{0}} NOT GLOB '?*[^0-9]*' "
                "AND TYPEOF(CAST({0} AS NUMERIC)) = 'integer'"
            )
        elif dialect is DUCKDB:
            matches, value = f"REGEXP_FULL_MATCH({{0}}, '{pattern}', 'i')", f"TRY_{value}"
        else:
            matches = f"{{0}} ~* '{pattern}'"
        number = writer.write(f"CASE WHEN {matches} THEN {value} END", x, dtype=wide)
        return self.convert(number, wide, dtype)[0]
