"""Integer arithmetic, in 64 bits or in the database's wider type."""

import polars as pl

from polars_scale._core import dtypes
from polars_scale._engines.sql.dialects import DUCKDB, POSTGRES, SQLITE
from polars_scale._engines.sql.fragments import Constant, Fragment, Size, Writer

_OVERFLOW = "integer arithmetic passed 64 bits; cast its operands to Float64"


class Integers:
    """Writes each operation on integers. A narrow one wraps, and a 64-bit overflow raises."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._dialect = writer, writer.dialect

    def _typed(self, x: Fragment, dtype: pl.DataType) -> Fragment:
        # Constants, and choices among them, have only 32 bits.
        return x if self._dialect is SQLITE else self._writer.cast(x, dtype)

    def combined(self, sign: str, a: Fragment, b: Fragment, dtype: pl.DataType) -> Fragment:
        most = a.size.most * b.size.most if sign == "*" else a.size.most + b.size.most
        template, first = f"({{0}} {sign} {{1}})", self._typed(a, dtype)
        result = self._writer.write(template, first, b, dtype=dtype, size=Size(1.0, most))
        return self._wrapped(result, may_be_negative=sign == "-")

    def _wrapped(self, result: Fragment, *, may_be_negative: bool = False) -> Fragment:
        dtype, most = result.dtype, result.size.most
        low, high = dtypes.integer_range(dtype)
        if self._dialect is SQLITE and most >= 2**63:
            # SQLite would carry on in floats.
            self._writer.require(self._writer.test("(TYPEOF({0}) = 'real')", result), _OVERFLOW)
        if most < high and not (may_be_negative and low == 0):
            return result
        if high < 2**32:
            wrapped = f"((({{0}} + {-low}) & {high - low}) - {-low})"
            return self._writer.write(wrapped, result, dtype=dtype)
        if low == 0:
            is_outside = self._writer.test(f"({{0}} NOT BETWEEN 0 AND {high})", result)
            self._writer.require(is_outside, _OVERFLOW)
        return result

    def _divisor(self, b: Fragment) -> Fragment:
        if not b.size.may_be_zero:
            return b
        return self._writer.write("NULLIF({0}, 0)", b, dtype=b.dtype, size=b.size)

    def modulo(self, a: Fragment, b: Fragment, dtype: pl.DataType) -> Fragment:
        """Return the remainder with the divisor's sign. SQL's has the dividend's."""
        template = "CASE WHEN SIGN({0} % {1}) = -SIGN({1}) THEN {0} % {1} + {1} ELSE {0} % {1} END"
        if isinstance(b, Constant) and b.size.most < 2**62:
            template = "(({0} % {1} + {1}) % {1})"
        args = self._typed(a, dtype), self._divisor(b)
        return self._writer.write(template, *args, dtype=dtype, size=Size(1.0, b.size.most))

    def floor_divide(self, a: Fragment, b: Fragment, dtype: pl.DataType) -> Fragment:
        quotient = "{0} // {1}" if self._dialect is DUCKDB else "{0} / {1}"
        if self._dialect is POSTGRES and self._dialect.working_type(dtype) != "BIGINT":
            quotient = "DIV({0}, {1})"
        template = f"({quotient} - CASE WHEN SIGN({{0}} % {{1}}) = -SIGN({{1}}) THEN 1 ELSE 0 END)"
        size = Size(1.0, a.size.most / max(b.size.least, 1) + 1)
        args = self._typed(a, dtype), self._divisor(b)
        return self._wrapped(self._writer.write(template, *args, dtype=dtype, size=size))
